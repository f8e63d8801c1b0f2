package server

import (
	"context"

	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/internal/p2p/pool"
	"github.com/moyai-net/moyai/node"
)

// The arguments and answers of the routes for the pool and for invites.
type (
	PoolQuery struct {
		Fresh bool `json:"fresh"`
	}
	PoolView struct {
		Peers []PoolPeer `json:"peers"`
		Jobs  []pool.Job `json:"jobs"`
	}
	PoolPeer struct {
		node.Peer
		pool.Load
	}
	Withdrawing struct {
		Invite string `json:"invite"`
	}
)

// The routes for the pool and for invites.
var (
	Pool = route("GET /v1/pool", Page, func(ctx context.Context, c Call, q PoolQuery) (PoolView, error) {
		view, err := pool.Of(c.Node).Look(ctx, q.Fresh)
		answer := PoolView{Jobs: view.Jobs}
		for _, p := range c.Peers() {
			if load, seen := view.Loads[p.ID]; seen {
				answer.Peers = append(answer.Peers, PoolPeer{p, load})
			}
		}
		return answer, err
	})
	Overrule = route("POST /v1/pool/jobs/{id}/cancel", Page, func(ctx context.Context, c Call, job Ref) (registry.Overruling, error) {
		view, err := pool.Of(c.Node).Look(ctx, true)
		if err != nil {
			return registry.Overruling{}, err
		}
		return c.Registry().Overrule(ctx, job.ID, view.Jobs)
	})

	Invites  = route("GET /v1/peer/invites", Page, func(_ context.Context, c Call, _ None) ([]node.IssuedInvite, error) { return c.Invites() })
	Withdraw = route("POST /v1/peer/withdraw", Page, func(_ context.Context, c Call, w Withdrawing) (node.IssuedInvite, error) {
		return c.Withdraw(w.Invite)
	})
)
