package registry

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	// mostWitnesses is how many members are told of a closure that a keeper has missed.
	mostWitnesses = 32
	// mostClosures is how many a peer stores for one submitter.
	mostClosures = 1000
)

// closure is a submitter's word that it has collected or cancelled a job. Any member
// can pass it on, so a keeper that was off learns it though the submitter is off too.
type closure struct {
	Job string `cbor:"1,keyasint"`
}

// Domain implements wire.Statement.
func (closure) Domain() string { return "moyai closure 1" }

type storedClosure struct {
	Signed wire.Signed[closure] `cbor:"1,keyasint"`
	At     time.Time            `cbor:"2,keyasint"`
}

// closures is keyed by submitter and job.
func (r *Registry) closures() journal.Table[storedClosure] {
	return journal.TableOf[storedClosure](r.Journal, journal.Shared, "closures")
}

func (r *Registry) closureOf(submitter peer.ID, job string) *wire.Signed[closure] {
	found, _ := r.closures().Get(string(submitter) + job)
	if stored, ok := found[string(submitter)+job]; ok {
		return &stored.Signed
	}
	return nil
}

// witness stores a closure, and ends this peer's part in its job.
func (r *Registry) witness(signed wire.Signed[closure]) error {
	c, err := signed.Open()
	if err != nil || !jobID.MatchString(c.Job) || !r.Network.MaySubmit(signed.Signer) {
		return errors.New("the closure is malformed")
	}
	count, oldest, oldestAt := 0, "", time.Now()
	if err := r.closures().Scan(string(signed.Signer), func(key string, stored storedClosure) {
		if count++; !stored.At.After(oldestAt) {
			oldest, oldestAt = key, stored.At
		}
	}); err != nil {
		return err
	}
	if count >= mostClosures {
		r.closures().Delete(oldest)
	}
	r.closures().Put(string(signed.Signer)+c.Job, storedClosure{signed, time.Now()})
	if j := r.get(c.Job); j != nil && !j.own && j.submitter == signed.Signer {
		j.close()
	}
	return r.Journal.Flush()
}

func (j *job) close() { j.update(j.machine.Close) }

func (j *job) noteClosure(signed *wire.Signed[closure]) {
	if signed != nil && !j.own && signed.Signer == j.submitter {
		j.warn("note that a job is closed", j.r.witness(*signed))
	}
}

// askIfClosed asks a member that need not hold the job.
func (j *job) askIfClosed(ctx context.Context, member peer.ID) {
	ctx, stop := context.WithTimeout(ctx, askWithin)
	defer stop()
	answer, _ := j.r.ask(ctx, member, request{Job: j.id, Submitter: j.submitter})
	j.noteClosure(answer.Closure)
}

// closeEverywhere tells the line and, if any of it is away, other members.
func (j *job) closeEverywhere() {
	line := holdersOf(j.snapshot())[1:]
	if len(line) == 0 {
		return
	}
	signed, err := wire.Sign(j.r.Key, closure{Job: j.id})
	if err != nil {
		j.warn("close a job", err)
		return
	}
	var told atomic.Int64
	tell := func(members []peer.ID) {
		ctx, stop := context.WithTimeout(context.WithoutCancel(j.r.ctx), askWithin)
		defer stop()
		var asking sync.WaitGroup
		for _, id := range members {
			asking.Go(func() {
				if _, err := j.r.ask(ctx, id, request{Job: j.id, Release: true, Closure: &signed}); err == nil || errors.Is(err, errNotHeld) {
					told.Add(1)
				}
			})
		}
		asking.Wait()
	}
	var inLine, others []peer.ID
	for _, id := range j.r.Network.Connected() {
		if slices.Contains(line, id) {
			inLine = append(inLine, id)
		} else if len(others) < mostWitnesses {
			others = append(others, id)
		}
	}
	if tell(inLine); int(told.Load()) < len(line) {
		tell(others)
	}
}
