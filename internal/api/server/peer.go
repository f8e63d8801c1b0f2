package server

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/node"
)

// The arguments and answers of the routes for the peer and its files.
type (
	None     struct{}
	Inviting struct {
		Role    string  `json:"role,omitempty"`
		Uses    int     `json:"uses,omitempty"`
		Seconds Seconds `json:"seconds,omitempty"`
	}
	Joining struct {
		Token string `json:"token"`
	}
	// Named names a peer or a function.
	Named struct {
		Name string `json:"name"`
	}
	Pausing struct {
		Seconds Seconds `json:"seconds,omitempty"`
	}
	LogQuery struct {
		Limit int `json:"limit"`
	}
	Cleaned struct {
		FreedBytes int64 `json:"freed_bytes"`
	}
	Opening struct {
		Port int `json:"port,omitempty"`
		// NewKey ends all earlier links.
		NewKey bool `json:"new_key,omitempty"`
	}
	// Links lead to the web page. Their secret is in the fragment, which a browser sends to no server.
	Links struct {
		// Lasting works until the daemon stops, and with the setting lasting-link also after that.
		Lasting string `json:"lasting"`
		// Once is for a browser's command line, which other users of the machine can read.
		Once string `json:"once"`
	}
	Place struct {
		Path string `json:"path"`
	}
	Stored struct {
		CID string `json:"cid"`
	}
	Fetching struct {
		Ref
		Place
	}
)

// Seconds is a length of time.
type Seconds float64

func (s Seconds) duration() (time.Duration, error) {
	if s < 0 || s > math.MaxInt64/1e9-1 {
		return 0, badRequest("seconds cannot be %v", s)
	}
	return time.Duration(math.Ceil(float64(s) * 1e9)), nil
}

var errNotADaemon = errors.New("only a daemon can do that")

// The routes for the peer and its files.
var (
	Status = route("GET /v1/peer", Page, func(_ context.Context, c Call, _ None) (node.Status, error) { return c.Status(), nil })
	Ready  = route("GET /v1/peer/ready", Owner, func(ctx context.Context, c Call, _ None) (None, error) {
		select {
		case <-c.Ready():
			return None{}, nil
		case <-ctx.Done():
			return None{}, ctx.Err()
		}
	})
	Log = route("GET /v1/peer/log", Owner, func(_ context.Context, c Call, q LogQuery) ([]node.LogEntry, error) {
		if q.Limit < 0 {
			return nil, badRequest("limit cannot be %d", q.Limit)
		}
		return c.Log(q.Limit)
	})
	Doctor = route("GET /v1/peer/doctor", Owner, func(ctx context.Context, c Call, _ None) ([]node.Finding, error) {
		return c.Doctor(ctx), ctx.Err()
	})
	Pause = route("POST /v1/peer/pause", Page, func(_ context.Context, c Call, p Pausing) (None, error) {
		length, err := p.Seconds.duration()
		if err != nil {
			return None{}, err
		}
		return None{}, c.Pause(length)
	})
	Resume = route("POST /v1/peer/resume", Page, func(_ context.Context, c Call, _ None) (None, error) { return None{}, c.Resume() })
	Clean  = route("POST /v1/peer/clean", Owner, func(_ context.Context, c Call, _ None) (Cleaned, error) { return Cleaned{c.Clean()}, nil })
	Invite = route("POST /v1/peer/invite", Page, func(_ context.Context, c Call, i Inviting) (node.Invitation, error) {
		lasts, err := i.Seconds.duration()
		if err != nil {
			return node.Invitation{}, err
		}
		return c.Invite(node.InviteOptions{Role: i.Role, Uses: i.Uses, Expires: lasts})
	})
	Join   = route("POST /v1/peer/join", Owner, func(ctx context.Context, c Call, j Joining) (None, error) { return None{}, c.Join(ctx, j.Token) })
	Revoke = route("POST /v1/peer/revoke", Owner, func(ctx context.Context, c Call, p Named) ([]node.Peer, error) { return c.Revoke(ctx, p.Name) })
	Leave  = route("POST /v1/peer/leave", Owner, func(ctx context.Context, c Call, _ None) (None, error) { return None{}, c.Leave(ctx) })

	OpenPage = route("POST /v1/peer/page", Owner, func(_ context.Context, c Call, o Opening) (Links, error) {
		if c.daemon == nil {
			return Links{}, errNotADaemon
		}
		return c.daemon.openPage(o)
	})
	Stop = route("POST /v1/peer/stop", Owner, func(_ context.Context, c Call, _ None) (None, error) {
		if c.daemon == nil {
			return None{}, errNotADaemon
		}
		c.daemon.stop()
		return None{}, nil
	})

	Peers     = route("GET /v1/peers", Page, func(_ context.Context, c Call, _ None) ([]node.Peer, error) { return c.Peers(), nil })
	Functions = route("GET /v1/functions", Page, func(ctx context.Context, c Call, f Named) ([]node.Offered, error) {
		return c.Functions(ctx, f.Name)
	})

	Put = route("POST /v1/files", Owner, func(ctx context.Context, c Call, p Place) (Stored, error) {
		if err := absolute("path", p.Path); err != nil {
			return Stored{}, err
		}
		id, err := c.Put(ctx, p.Path)
		return Stored{id.String()}, err
	})
	Get = route("POST /v1/files/{id}/get", Owner, func(ctx context.Context, c Call, f Fetching) (None, error) {
		id, err := f.cid()
		if err := cmp.Or(err, absolute("path", f.Path)); err != nil {
			return None{}, err
		}
		return None{}, c.Get(ctx, id, f.Path)
	})
	Unpin = route("DELETE /v1/files/{id}", Owner, func(_ context.Context, c Call, file Ref) (None, error) {
		id, err := file.cid()
		if err != nil {
			return None{}, err
		}
		return None{}, c.Unpin(id)
	})
)

func (r *Ref) cid() (cid.Cid, error) {
	id, err := cid.Decode(r.ID)
	if err != nil {
		return id, badRequest("%q is not a CID", r.ID)
	}
	return id, nil
}
