// Package control lets the commands drive a node: the daemon's, over a socket
// that only its own user can open, or one in their own process.
//
// A call takes one connection. The client sends a request; the server sends
// events, the last of which holds the outcome. Anything more from the client,
// or its hanging up, cancels the call.
package control

import (
	"context"
	"errors"
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// version changes when a command could misread a daemon of another release.
const version = 1

const (
	// maxRequest is checked before the client has shown its secret.
	maxRequest = 1 << 10
	// maxFrame has room for a job or a report with millions of items.
	maxFrame = math.MaxInt32
	// stdoutChunk bounds the memory that a task's stdout takes on its way.
	stdoutChunk = 256 << 10
)

// request is followed by a frame that holds the method's arguments.
type request struct {
	Secret string `cbor:"1,keyasint"`
	Method string `cbor:"2,keyasint"`
	// EveryTask and Output ask for events that cost something to send.
	EveryTask bool `cbor:"3,keyasint,omitzero"`
	Output    bool `cbor:"4,keyasint,omitzero"`
}

// event has exactly one field set.
type event struct {
	Stdout   []byte              `cbor:"1,keyasint,omitempty"`
	Task     *jobs.TaskReport    `cbor:"2,keyasint,omitzero"`
	Progress []jobs.StepProgress `cbor:"3,keyasint,omitempty"`
	Notice   string              `cbor:"4,keyasint,omitzero"`
	Outcome  *outcome            `cbor:"5,keyasint,omitzero"`
	Output   *jobs.Output        `cbor:"6,keyasint,omitzero"`
}

// outcome may hold both a result and a failure: a failed job has a report.
type outcome struct {
	Result  cbor.RawMessage `cbor:"1,keyasint,omitempty"`
	Failure *failure        `cbor:"2,keyasint,omitzero"`
}

// sentinels are the errors that [errors.Is] still finds after the trip. They
// travel as their index, so add new ones at the end.
var sentinels = []error{
	jobs.ErrTaskFailed, jobs.ErrNoPeer, jobs.ErrCancelled, node.ErrUnknownJob, context.Canceled, ErrDaemonStopped,
	node.ErrClosed,
}

// failure is an error from the other side.
type failure struct {
	Message   string      `cbor:"1,keyasint"`
	Sentinels []int       `cbor:"2,keyasint,omitempty"`
	Mistake   *jobs.Error `cbor:"3,keyasint,omitzero"`
}

func newFailure(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Message: err.Error()}
	f.Mistake, _ = errors.AsType[*jobs.Error](err)
	for i, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			f.Sentinels = append(f.Sentinels, i)
		}
	}
	return f
}

func (f *failure) Error() string { return f.Message }

func (f *failure) Unwrap() []error {
	var causes []error
	if f.Mistake != nil {
		causes = append(causes, f.Mistake)
	}
	for _, i := range f.Sentinels {
		if i >= 0 && i < len(sentinels) {
			causes = append(causes, sentinels[i])
		}
	}
	return causes
}
