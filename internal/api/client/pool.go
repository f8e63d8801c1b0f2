package client

import (
	"context"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/node"
)

// Pool asks every member that may be on for its load and its jobs.
func (c *Client) Pool(ctx context.Context) (server.PoolView, error) {
	return call(ctx, c, server.Pool, server.PoolQuery{Fresh: true})
}

// Overrule cancels another member's job.
func (c *Client) Overrule(ctx context.Context, job string) (registry.Overruling, error) {
	return call(ctx, c, server.Overrule, server.Ref{ID: job})
}

func (c *Client) Invites(ctx context.Context) ([]node.IssuedInvite, error) {
	return call(ctx, c, server.Invites, server.None{})
}

func (c *Client) Withdraw(ctx context.Context, idOrToken string) (node.IssuedInvite, error) {
	return call(ctx, c, server.Withdraw, server.Withdrawing{Invite: idOrToken})
}
