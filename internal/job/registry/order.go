package registry

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	// mostOrders is how many a peer stores from one admin, and mostOrdersInAll from all.
	mostOrders, mostOrdersInAll = 1000, 10_000
	// obeyWithin is how long a holder may take to save a job's finished results before its executors let go of them.
	obeyWithin = 5 * time.Second
	// remindEvery paces the orders that go to those who still announce a job.
	remindEvery = 2 * time.Second
)

// order is the word of the founder or an admin that a job must stop, whoever's it is. Each member
// stores it, and passes it on to whoever announces that job, so it reaches a holder that was off.
type order struct {
	Job string `cbor:"1,keyasint"`
	// At is by its signer's clock, and is only shown.
	At time.Time `cbor:"2,keyasint,omitzero"`
}

// Domain implements wire.Statement.
func (order) Domain() string { return "moyai cancel order 1" }

type storedOrder struct {
	Signed wire.Signed[order] `cbor:"1,keyasint"`
	At     time.Time          `cbor:"2,keyasint"`
}

// orders has the stored ones by job, since every announcement is looked up in it.
type orders struct {
	table journal.Table[storedOrder]

	mu       sync.Mutex
	byJob    map[string]storedOrder
	reminded map[string]time.Time
}

func loadOrders(j *journal.Journal) (*orders, error) {
	o := &orders{table: journal.TableOf[storedOrder](j, journal.Shared, "orders"), byJob: map[string]storedOrder{}, reminded: map[string]time.Time{}}
	return o, o.table.Scan("", func(job string, stored storedOrder) { o.byJob[job] = stored })
}

// put makes room by dropping the oldest order: its signer's own, if that one has too many.
func (o *orders) put(job string, signed wire.Signed[order]) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.byJob[job] = storedOrder{signed, time.Now()}
	o.table.Put(job, o.byJob[job])
	crowd := slices.Collect(maps.Keys(o.byJob))
	own := slices.DeleteFunc(slices.Clone(crowd), func(job string) bool { return o.byJob[job].Signed.Signer != signed.Signer })
	if len(own) > mostOrders {
		crowd = own
	} else if len(crowd) <= mostOrdersInAll {
		return
	}
	oldest := slices.MinFunc(crowd, func(a, b string) int { return o.byJob[a].At.Compare(o.byJob[b].At) })
	delete(o.byJob, oldest)
	delete(o.reminded, oldest)
	o.table.Delete(oldest)
}

func (o *orders) dueReminder(job string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	due := time.Since(o.reminded[job]) >= remindEvery
	if due {
		o.reminded[job] = time.Now()
	}
	return due
}

// adminName is empty unless the peer is the founder or an admin just now.
func (r *Registry) adminName(id peer.ID) string {
	if member, known := r.Network.Member(id); known && member.Role.MayInvite() {
		return member.Name
	}
	return ""
}

// orderFor returns the order that stands against a job, if any. It falls with its signer's role.
func (r *Registry) orderFor(job string) *wire.Signed[order] {
	r.orders.mu.Lock()
	stored, found := r.orders.byJob[job]
	r.orders.mu.Unlock()
	if !found || r.adminName(stored.Signed.Signer) == "" {
		return nil
	}
	return &stored.Signed
}

// accept checks and stores an order for a job, and has this peer stop the job if it holds it.
func (r *Registry) accept(job string, signed wire.Signed[order]) error {
	o, err := signed.Open()
	if err != nil || o.Job != job || !jobID().MatchString(job) {
		return errMalformed
	}
	by := r.adminName(signed.Signer)
	if by == "" {
		return errors.New("only the founder and admins may cancel another member's job")
	}
	if r.orderFor(job) == nil {
		r.orders.put(job, signed)
	}
	if j := r.get(job); j != nil && j.live() {
		r.Logger.Info("a job has been cancelled by an admin", "job", job, "by", by)
		j.amend(func(h *journal.Header) {
			if h.Summary.Ended.IsZero() && !h.Cancelled {
				h.Cancelled, h.Summary.CancelledBy = true, by
			}
		})
	}
	return r.Journal.Flush()
}

// live reports whether the job may still run tasks.
func (j *job) live() bool {
	h := j.snapshot()
	return h.Summary.Ended.IsZero() && !h.Finished && !h.Cancelled
}

// obey acts on an order. It says what this peer had to do with the job, and is done with it by then.
func (r *Registry) obey(ctx context.Context, job string, signed wire.Signed[order]) (did obeyed, err error) {
	if err := r.accept(job, signed); err != nil {
		return did, err
	}
	if j := r.get(job); j != nil {
		ctx, stop := context.WithTimeout(ctx, obeyWithin)
		defer stop()
		_ = j.await(ctx, func() bool { return !j.header.Cancelled || !j.header.Summary.Ended.IsZero() || j.retired }) // it stops all the same
		h := j.snapshot()
		// It may have ended in another way before the order came.
		if h.Summary.CancelledBy != "" && !h.Finished {
			did.Submitter, did.Keeper = j.own, !j.own
		} else {
			did.Late = j.own || h.Finished
		}
	}
	did.Executor = r.DropTasks(job, "")
	return did, nil
}

// obeyed answers an order.
type obeyed struct {
	Submitter bool `cbor:"1,keyasint,omitzero"`
	Keeper    bool `cbor:"2,keyasint,omitzero"`
	Executor  bool `cbor:"3,keyasint,omitzero"`
	// Late means that the job had ended.
	Late bool `cbor:"4,keyasint,omitzero"`
}

func (o obeyed) or(other obeyed) obeyed {
	return obeyed{cmp.Or(o.Submitter, other.Submitter), cmp.Or(o.Keeper, other.Keeper), cmp.Or(o.Executor, other.Executor), cmp.Or(o.Late, other.Late)}
}

// Overruled reports whether an order stands against a job that a member has announced, and then tells that member. It does not block.
func (r *Registry) Overruled(from peer.ID, job string) bool {
	signed := r.orderFor(job)
	if signed != nil && from != r.self && r.orders.dueReminder(job) {
		r.spawn(func() { _, _ = r.sendOrder(r.ctx, from, job, signed) }) // its next announcement tries again
	}
	return signed != nil
}

func (r *Registry) sendOrder(ctx context.Context, to peer.ID, job string, signed *wire.Signed[order]) (obeyed, error) {
	if to == r.self {
		return r.obey(ctx, job, *signed)
	}
	ctx, stop := context.WithTimeout(ctx, askWithin+obeyWithin)
	defer stop()
	answer, err := r.ask(ctx, to, request{Job: job, Order: signed})
	if answer.Obeyed == nil {
		return obeyed{}, cmp.Or(err, errNotHeld)
	}
	return *answer.Obeyed, nil
}
