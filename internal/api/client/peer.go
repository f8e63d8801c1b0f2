package client

import (
	"context"
	"time"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/node"
)

// Ready returns once the node has tried its known peers.
func (c *Client) Ready(ctx context.Context) error {
	return errorOf(call(ctx, c, server.Ready, server.None{}))
}

// Self is [node.Node.Status].
func (c *Client) Self(ctx context.Context) (node.Status, error) {
	return call(ctx, c, server.Status, server.None{})
}

func (c *Client) Peers(ctx context.Context) ([]node.Peer, error) {
	return call(ctx, c, server.Peers, server.None{})
}

func (c *Client) Invite(ctx context.Context, o node.InviteOptions) (node.Invitation, error) {
	return call(ctx, c, server.Invite, server.Inviting{Role: o.Role, Uses: o.Uses, Seconds: server.Seconds(o.Expires.Seconds())})
}

func (c *Client) Join(ctx context.Context, token string) error {
	return errorOf(call(ctx, c, server.Join, server.Joining{Token: token}))
}

func (c *Client) Revoke(ctx context.Context, nameOrID string) (invitees []node.Peer, err error) {
	return call(ctx, c, server.Revoke, server.Named{Name: nameOrID})
}

func (c *Client) Leave(ctx context.Context) error {
	return errorOf(call(ctx, c, server.Leave, server.None{}))
}

func (c *Client) Pause(ctx context.Context, d time.Duration) error {
	return errorOf(call(ctx, c, server.Pause, server.Pausing{Seconds: server.Seconds(d.Seconds())}))
}

func (c *Client) Resume(ctx context.Context) error {
	return errorOf(call(ctx, c, server.Resume, server.None{}))
}

func (c *Client) Log(ctx context.Context, limit int) ([]node.LogEntry, error) {
	return call(ctx, c, server.Log, server.LogQuery{Limit: limit})
}

func (c *Client) Doctor(ctx context.Context) ([]node.Finding, error) {
	return call(ctx, c, server.Doctor, server.None{})
}

// OpenPage has the daemon serve its web page.
func (c *Client) OpenPage(ctx context.Context, o server.Opening) (server.Links, error) {
	return call(ctx, c, server.OpenPage, o)
}

func (c *Client) Functions(ctx context.Context, name string) ([]node.Offered, error) {
	return call(ctx, c, server.Functions, server.Named{Name: name})
}

func (c *Client) Clean(ctx context.Context) (freed int64, err error) {
	cleaned, err := call(ctx, c, server.Clean, server.None{})
	return cleaned.FreedBytes, err
}

func (c *Client) Put(ctx context.Context, path string) (cid string, err error) {
	stored, err := call(ctx, c, server.Put, server.Place{Path: path})
	return stored.CID, err
}

func (c *Client) Get(ctx context.Context, cid, path string) error {
	return errorOf(call(ctx, c, server.Get, server.Fetching{Ref: server.Ref{ID: cid}, Place: server.Place{Path: path}}))
}

func (c *Client) Unpin(ctx context.Context, cid string) error {
	return errorOf(call(ctx, c, server.Unpin, server.Ref{ID: cid}))
}
