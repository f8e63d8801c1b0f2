package server

import (
	"context"
	"slices"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

// The arguments and answers of the routes for attached jobs.
type (
	Feeding struct {
		Ref
		Raw
	}
	Fed struct {
		// Open is false once the command takes no more.
		Open bool `json:"open"`
	}
	Closing struct {
		Ref
		Pipe string `json:"pipe"`
	}
	Signalling struct {
		Ref
		Signal string `json:"signal"`
	}
	Signalled struct {
		// Sent is false if the command is not running just now.
		Sent bool `json:"sent"`
	}
)

var pipes = map[string]task.Pipes{"stdin": task.Stdin, "stdout": task.Stdout, "stderr": task.Stderr}

// The routes that reach an attached job's command.
var (
	Feed = route("POST /v1/jobs/{id}/stdin", Owner, func(ctx context.Context, c Call, f Feeding) (fed Fed, err error) {
		fed.Open, err = c.Registry().Feed(ctx, f.ID, f.Data)
		return fed, err
	})
	ClosePipe = route("POST /v1/jobs/{id}/close", Owner, func(ctx context.Context, c Call, closing Closing) (None, error) {
		if pipes[closing.Pipe] == 0 {
			return None{}, badRequest("pipe is stdin, stdout or stderr, not %q", closing.Pipe)
		}
		return None{}, c.Registry().ClosePipes(ctx, closing.ID, pipes[closing.Pipe])
	})
	Signal = route("POST /v1/jobs/{id}/signal", Owner, func(ctx context.Context, c Call, s Signalling) (signalled Signalled, err error) {
		if !slices.Contains(task.Signals, s.Signal) {
			return signalled, badRequest("signal is one of %v, not %q", task.Signals, s.Signal)
		}
		signalled.Sent, err = c.Registry().Signal(ctx, s.ID, s.Signal)
		return signalled, err
	})
)
