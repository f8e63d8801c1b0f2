package client

import (
	"context"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/jobs"
)

// Add appends the steps of addition to an open job.
func (c *Client) Add(ctx context.Context, job string, addition *jobs.Job) error {
	return errorOf(call(ctx, c, server.Add, server.Addition{Ref: server.Ref{ID: job}, Posted: server.Posted{Job: addition}}))
}
