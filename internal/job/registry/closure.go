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
	if err != nil || !jobID().MatchString(c.Job) || !r.Network.MaySubmit(signed.Signer) {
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

// closure returns the submitter's own, if it can sign.
func (j *job) closure() *wire.Signed[closure] {
	signed, err := wire.Sign(j.r.Key, closure{Job: j.id})
	if err != nil {
		j.warn("close a job", err)
		return nil
	}
	return &signed
}

// witnesses are the connected members to tell of a closure, or to ask for one. All peers prefer the same ones.
func (j *job) witnesses() []peer.ID {
	members := slices.DeleteFunc(j.r.Network.Connected(), func(id peer.ID) bool { return id == j.submitter })
	slices.Sort(members)
	return members[:min(len(members), mostWitnesses)]
}

// askAll puts a request to members at once, notes any closure that they have, and counts those that answered.
func (j *job) askAll(ctx context.Context, members []peer.ID, req request) int {
	ctx, stop := context.WithTimeout(ctx, askWithin)
	defer stop()
	var answered atomic.Int64
	var asking sync.WaitGroup
	for _, id := range members {
		asking.Go(func() {
			answer, err := j.r.ask(ctx, id, req)
			if j.noteClosure(answer.Closure); err == nil || errors.Is(err, errNotHeld) {
				answered.Add(1)
			}
		})
	}
	asking.Wait()
	return int(answered.Load())
}

// closeEverywhere tells the line and, if any of it is away, the witnesses.
func (j *job) closeEverywhere() {
	line := holdersOf(j.snapshot())[1:]
	if len(line) == 0 || !j.own {
		return
	}
	// Otherwise a crash could leave this peer running a job that its keepers have let go of.
	j.warn("write the journal", j.r.Journal.Flush())
	ctx, req := context.WithoutCancel(j.r.ctx), request{Job: j.id, Release: true, Closure: j.closure()}
	there := slices.DeleteFunc(j.r.Network.Connected(), func(id peer.ID) bool { return !slices.Contains(line, id) })
	if j.askAll(ctx, there, req) < len(line) {
		j.askAll(ctx, slices.DeleteFunc(j.witnesses(), func(id peer.ID) bool { return slices.Contains(there, id) }), req)
	}
}

// abandonEverywhere ends the tasks that an earlier coordinator left running. A cancel alone reaches
// only the executors that have found its successor by then.
func (j *job) abandonEverywhere() {
	j.r.DropTasks(j.id, j.submitter)
	j.askAll(context.WithoutCancel(j.r.ctx), j.r.Network.Callable(), request{Job: j.id, Abandon: true})
}
