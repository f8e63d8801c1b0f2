package client

import (
	"context"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/cli/config"
)

func (c *Client) Settings(ctx context.Context) ([]config.Setting, error) {
	return call(ctx, c, server.Settings, server.None{})
}

// Set returns all the settings as they then stand.
func (c *Client) Set(ctx context.Context, changes []config.Change) ([]config.Setting, error) {
	return call(ctx, c, server.Set, server.Changing{Set: config.Pairs(changes)})
}

// Drain starts a drain, and does not wait for it.
func (c *Client) Drain(ctx context.Context) (server.Drainage, error) {
	return call(ctx, c, server.Drain, server.None{})
}

func (c *Client) Drainage(ctx context.Context) (server.Drainage, error) {
	return call(ctx, c, server.Drained, server.None{})
}
