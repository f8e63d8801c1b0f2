package registry

import (
	"context"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// CarryOrder sends a peer an order that another has signed, with none of the checks that a sender makes.
func (r *Registry) CarryOrder(ctx context.Context, signer, to *Registry, signedFor, sentFor string) error {
	signed, err := wire.Sign(signer.Key, order{Job: signedFor})
	if err == nil {
		_, err = r.sendOrder(ctx, to.self, sentFor, &signed)
	}
	return err
}

// ShortenRounds has a session begin a new job after so many calls, until undo is called.
func ShortenRounds(calls int64) (undo func()) {
	roundWeight = calls * callWeight
	return func() { roundWeight = maxWeight }
}
