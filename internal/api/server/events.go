package server

import (
	"net/http"
	"slices"

	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

// chunkSize bounds the memory that a task's stdout or stderr takes on its way.
const chunkSize = 192 << 10

// Event is a line of a stream, and has exactly one field set.
type Event struct {
	// Stdout and Stderr are pieces of what the next Task printed.
	Stdout   []byte              `json:"stdout,omitempty"`
	Stderr   []byte              `json:"stderr,omitempty"`
	Task     *jobs.TaskReport    `json:"task,omitempty"`
	Live     *Live               `json:"live,omitempty"`
	Progress []jobs.StepProgress `json:"progress,omitempty"`
	Notice   string              `json:"notice,omitempty"`
	Cursor   string              `json:"cursor,omitempty"`
	Ran      *registry.Ran       `json:"ran,omitempty"`
	End      *End                `json:"end,omitempty"`
}

// Live is a [jobs.Output].
type Live struct {
	Step    string `json:"step"`
	Item    string `json:"item"`
	Peer    string `json:"peer"`
	Number  int    `json:"number"`
	Stderr  bool   `json:"stderr"`
	Skipped int64  `json:"skipped"`
	Data    []byte `json:"data,omitempty"`
}

// End is the last event. A job that has failed has both fields.
type End struct {
	Status *registry.Status `json:"status,omitempty"`
	Error  *Error           `json:"error,omitempty"`
}

// eventWriter sends no header before the first event, so that a refusal still gets its status.
type eventWriter struct {
	w       http.ResponseWriter
	started bool
	// prompt sends each event at once.
	prompt bool
	// upgrade is the protocol that the client asks for, and hijacked says that it has got the connection.
	upgrade  string
	hijacked bool
}

func (w *eventWriter) start() {
	if !w.started {
		w.w.Header().Set("Content-Type", "application/jsonl")
		w.started = true
	}
}

func (w *eventWriter) send(e Event) {
	w.start()
	writeLine(w.w, e)
	if flusher, ok := w.w.(http.Flusher); ok && w.prompt {
		flusher.Flush()
	}
}

// progress sends only the steps that have changed, since an open job may have thousands.
func (w *eventWriter) progress() func([]jobs.StepProgress) {
	sent := map[string]jobs.StepProgress{}
	return func(steps []jobs.StepProgress) {
		var changed []jobs.StepProgress
		for _, step := range steps {
			if sent[step.Name] != step {
				sent[step.Name], changed = step, append(changed, step)
			}
		}
		if changed != nil {
			w.send(Event{Progress: changed})
		}
	}
}

// chunks is a writer that passes on what it gets in pieces.
type chunks func([]byte)

func (send chunks) Write(p []byte) (int, error) {
	for chunk := range slices.Chunk(p, chunkSize) {
		send(chunk)
	}
	return len(p), nil
}

// end makes the answer of a route that sends events.
func (c Call) end(status *registry.Status, err error) (Event, error) {
	if err != nil && status == nil && !c.events.started {
		return Event{}, err
	}
	c.events.start()
	end := &End{Status: status}
	if err != nil {
		end.Error, _ = describe(c.daemon.explain(err))
	}
	return Event{End: end}, nil
}
