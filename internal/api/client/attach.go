package client

import (
	"context"

	"github.com/moyai-net/moyai/internal/api/server"
)

func (c *Client) Feed(ctx context.Context, job string, data []byte) (open bool, err error) {
	fed, err := call(ctx, c, server.Feed, server.Feeding{Ref: server.Ref{ID: job}, Raw: server.Raw{Data: data}})
	return fed.Open, err
}

// ClosePipe takes "stdin", "stdout" or "stderr".
func (c *Client) ClosePipe(ctx context.Context, job, pipe string) error {
	return errorOf(call(ctx, c, server.ClosePipe, server.Closing{Ref: server.Ref{ID: job}, Pipe: pipe}))
}

func (c *Client) Signal(ctx context.Context, job, signal string) (sent bool, err error) {
	signalled, err := call(ctx, c, server.Signal, server.Signalling{Ref: server.Ref{ID: job}, Signal: signal})
	return signalled.Sent, err
}
