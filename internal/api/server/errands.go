package server

import (
	"context"
	"io"

	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

// Errand holds the arguments of [RunErrand].
type Errand struct {
	Ref
	Posted
	registry.Errand
}

// RunErrand sends what the command printed, and then how it ended.
var RunErrand = route("POST /v1/jobs/{id}/errands", Owner, func(ctx context.Context, c Call, e Errand) (Event, error) {
	if err := absolute("dir", e.Dir); err != nil {
		return Event{}, err
	}
	ran, err := c.Registry().RunErrand(ctx, e.ID, e.Job, e.Errand, func(_ jobs.TaskReport, stdout, stderr io.Reader) error {
		return c.sendPrinted(stdout, stderr)
	})
	if err == nil {
		c.events.send(Event{Ran: &ran})
	}
	return c.end(nil, err)
})

func (c Call) sendPrinted(stdout, stderr io.Reader) error {
	_, err := io.Copy(chunks(func(p []byte) { c.events.send(Event{Stdout: p}) }), stdout)
	if err == nil {
		_, err = io.Copy(chunks(func(p []byte) { c.events.send(Event{Stderr: p}) }), stderr)
	}
	return err
}
