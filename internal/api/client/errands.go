package client

import (
	"context"
	"io"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

// RunErrand runs one command of an open job, and writes what it printed.
func (c *Client) RunErrand(ctx context.Context, job string, spec *jobs.Job, how registry.Errand, stdout, stderr io.Writer) (ran registry.Ran, err error) {
	errand := server.Errand{Ref: server.Ref{ID: job}, Posted: server.Posted{Job: spec}, Errand: how}
	_, err = stream(ctx, c, server.RunErrand, errand, func(e server.Event) (err error) {
		switch {
		case e.Stdout != nil:
			_, err = stdout.Write(e.Stdout)
		case e.Stderr != nil:
			_, err = stderr.Write(e.Stderr)
		case e.Ran != nil:
			ran = *e.Ran
		}
		return err
	})
	return ran, err
}

// Finish lets an open job end once its tasks have.
func (c *Client) Finish(ctx context.Context, job string) error {
	return errorOf(call(ctx, c, server.Finish, server.Ref{ID: job}))
}
