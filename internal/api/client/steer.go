package client

import (
	"context"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/job/registry"
)

func (c *Client) Hold(ctx context.Context, job string) (registry.Steered, error) {
	return call(ctx, c, server.Hold, server.Ref{ID: job})
}

func (c *Client) Release(ctx context.Context, job string) (registry.Steered, error) {
	return call(ctx, c, server.Release, server.Ref{ID: job})
}

func (c *Client) SetPriority(ctx context.Context, job string, priority int) (registry.Steered, error) {
	return call(ctx, c, server.Priority, server.Prioritizing{Ref: server.Ref{ID: job}, Priority: &priority})
}
