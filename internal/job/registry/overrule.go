package registry

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/p2p/pool"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// shortestPrefix keeps a slip of the finger from cancelling another member's job.
const shortestPrefix = 4

// Overruling is what came of cancelling another member's job.
type Overruling struct {
	ID string `json:"id"`
	// Submitter is its name, and empty if no member listed the job.
	Submitter string `json:"submitter"`
	// Told is true once the submitter has stopped the job, and Kept once a keeper has.
	Told bool `json:"told"`
	Kept bool `json:"kept"`
	// Late means that the job had ended by itself.
	Late bool `json:"late"`
	// FirstRelease means that its coordinator knows no orders, so that only executors of later releases have dropped it.
	FirstRelease bool `json:"first_release"`
}

// Overrule cancels another member's job, if this peer is the founder or an admin. The name is the
// start of the ID of one of the listed jobs, or the whole ID of one whose holders may all be off.
func (r *Registry) Overrule(ctx context.Context, name string, listed []pool.Job) (result Overruling, err error) {
	ctx, done, err := r.during(ctx)
	if err != nil {
		return result, err
	}
	defer done()
	target, err := r.findListed(name, listed)
	if err != nil {
		return result, err
	}
	signed, err := wire.Sign(r.Key, order{Job: target.ID, At: time.Now()})
	if err != nil {
		return result, err
	}
	// The holders go first, to fetch the finished results before the executors let go of them.
	others := slices.DeleteFunc(append(r.Network.Callable(), r.self), func(id peer.ID) bool { return slices.Contains(target.Holders, id) })
	did := r.orderAll(ctx, target.Holders, target.ID, &signed).or(r.orderAll(ctx, others, target.ID, &signed))
	switch {
	case ctx.Err() != nil:
		return result, context.Cause(ctx)
	case did == obeyed{} && target.Submitter == "":
		return result, fmt.Errorf("%w: no member that is on knows of %s\n  if its submitter is off, the job is cancelled when that comes back", ErrUnknownJob, name)
	}
	return Overruling{ID: target.ID, Submitter: target.Submitter, Told: did.Submitter, Kept: did.Keeper,
		Late: did.Late && !did.Submitter, FirstRelease: target.Partial && !did.Submitter}, nil
}

func (r *Registry) findListed(name string, listed []pool.Job) (target pool.Job, err error) {
	if name == "last" || slices.ContainsFunc(r.submitted(), func(j *job) bool { return strings.HasPrefix(j.id, name) }) {
		_, err := r.find(name)
		return target, cmp.Or(err, fmt.Errorf("%s is this peer's own job", name))
	}
	for _, j := range listed {
		switch {
		case !strings.HasPrefix(j.ID, name):
		case target.ID == "":
			target = j
		case target.ID == j.ID: // one of them lies about whose it is
			target.Holders = slices.Concat(target.Holders, j.Holders)
		default:
			return target, fmt.Errorf("%w: several jobs start with %q; give more of the ID", ErrUnknownJob, name)
		}
	}
	self := r.Network.Self()
	switch {
	case target.ID == "" && self.Role.MayInvite() && jobID().MatchString(name) && len(r.Network.Connected()) > 0:
		target.ID = name
	case target.ID == "":
		err = fmt.Errorf("%w: %q\n  list them with: submit jobs --all", ErrUnknownJob, name)
	case !self.Role.MayInvite():
		err = fmt.Errorf("job %s is %s's, and this peer is a %s: only the founder and admins may cancel another member's job", target.ID, target.Submitter, self.Role)
	case len(name) < shortestPrefix:
		err = fmt.Errorf("%w: %q\n  for another member's job, give at least %d digits of its ID", ErrUnknownJob, name, shortestPrefix)
	}
	return target, err
}

func (r *Registry) orderAll(ctx context.Context, members []peer.ID, job string, signed *wire.Signed[order]) (all obeyed) {
	var mu sync.Mutex
	var sending sync.WaitGroup
	for _, id := range members {
		sending.Go(func() {
			did, err := r.sendOrder(ctx, id, job, signed)
			if err != nil {
				r.Logger.Debug("a member did not take an order", "peer", id, "job", job, "error", err)
			}
			mu.Lock()
			defer mu.Unlock()
			all = all.or(did)
		})
	}
	sending.Wait()
	return all
}
