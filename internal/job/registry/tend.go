package registry

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/jobs"
)

const (
	// secureAfter spares short jobs the cost of syncing their blocks.
	secureAfter = time.Second
	// handoverWithin is how long a holder of lower rank gets to stop leading.
	handoverWithin = 5 * time.Second
)

// duty is what a holder should do about its job now.
type duty uint8

const (
	// stand does not lead, and neither does claim until a lower holder has stopped.
	stand duty = iota
	claim
	lead
	cancel
	// adopt takes over the outcome of the other keeper.
	adopt
	// retire ends this peer's part.
	retire
)

// tender is the state of the goroutine that looks after one job.
type tender struct {
	*job
	ctx       context.Context
	following sync.WaitGroup
	merger    *merger
	papers    *papers

	secureAt, handoverBy <-chan time.Time
	overdue              bool
	// adopted is set once taking over another's outcome has been tried.
	adopted bool
}

func (j *job) tend() { j.tendWith(nil) }

// tendWith looks after the job until this peer's part in it ends, or the peer stops.
func (j *job) tendWith(p *papers) {
	ctx, stop := context.WithCancel(j.d.ctx)
	t := &tender{job: j, ctx: ctx, merger: newMerger(j), papers: p}
	if p != nil {
		t.secureAt = time.After(secureAfter)
	}
	retired := t.run()
	t.stopLeading()
	stop()
	t.following.Wait()
	t.wrapUp(retired)
	j.update(func() { j.finished = true })
}

func (t *tender) run() (retired bool) {
	for t.ctx.Err() == nil {
		t.followOthers()
		t.mu.Lock()
		todo, from := t.duty()
		changed := t.changed
		t.mu.Unlock()
		if todo != claim {
			t.handoverBy, t.overdue = nil, false
		}
		switch todo {
		case stand:
			t.stopLeading()
		case claim:
			if t.handoverBy == nil {
				t.handoverBy = time.After(handoverWithin)
			}
		case lead:
			t.startLeading()
		case cancel:
			t.cancelEverywhere()
		case adopt:
			t.stopLeading()
			t.adoptOutcome(from)
		case retire:
			return true
		}
		t.rest(changed)
	}
	return false
}

func (t *tender) rest(changed <-chan struct{}) {
	var stopped <-chan struct{}
	if c := t.leader(); c != nil {
		stopped = c.Done()
	}
	select {
	case <-changed:
	case <-stopped:
		t.stopLeading()
	case <-t.handoverBy:
		t.overdue = true
	case <-t.secureAt:
		t.secureAt = nil
		t.warn("pin a job's inputs", t.secure(t.papers.entries))
	case <-t.ctx.Done():
	}
}

// willing reports whether this peer would lead the job. The lock must be held.
func (j *job) willing() bool {
	wanted := j.fresh || j.watchers > 0 || j.header.Unattended && !j.d.Visitor
	return wanted && j.header.Summary.Ended.IsZero()
}

// duty is called with the lock held. For adopt, it also names the other keeper.
func (t *tender) duty() (duty, peer.ID) {
	ended := !t.header.Summary.Ended.IsZero()
	switch {
	case t.released, t.own && ended:
		return retire, ""
	case ended:
		return stand, ""
	}
	ranks := holders(t.header)
	outranked, contested := false, false
	for id, other := range t.others {
		if !t.own && !t.adopted && other.standing.Ended != "" {
			return adopt, id
		}
		outranked = outranked || other.standing.Willing && slices.Index(ranks, id) < slices.Index(ranks, t.d.self)
		contested = contested || other.standing.Leading
	}
	leading := t.coordinator != nil
	switch {
	case !leading && !t.settled():
		return stand, ""
	case t.cancelled:
		return cancel, ""
	case outranked || !t.willing():
		return stand, ""
	case contested && !leading && !t.overdue:
		return claim, ""
	}
	return lead, ""
}

func (t *tender) startLeading() {
	if t.leader() != nil {
		return
	}
	c, err := t.restart()
	if err != nil {
		t.conclude(&journal.Outcome{State: jobs.Failed, Coordinator: t.d.Network.Self().Name,
			Reason: "cannot take the job up again: " + err.Error() + "\n  run it again with --resume"})
		return
	}
	t.d.Logger.Info("coordinating a job from its journal", "job", t.id)
	t.update(func() { t.coordinator, t.feed = c, c.Feed() })
	c.Start()
}

func (t *tender) restart() (_ *coordinator.Coordinator, err error) {
	header := t.snapshot()
	if t.papers == nil {
		if t.papers, err = t.d.readPapers(header); err != nil {
			return nil, err
		}
		t.pin.Add(t.papers.entries...)
		t.secureAt = time.After(secureAfter)
	}
	records, err := t.d.Journal.Records(t.id, 0, math.MaxInt)
	if err != nil {
		return nil, err
	}
	run := t.runOf(t.papers)
	run.Records, run.Warrant, run.Patient, run.Continued = records, header.Warrant, true, true
	run.Keepers = slices.DeleteFunc(holders(header), func(id peer.ID) bool { return id == t.d.self })
	if err := run.Results.Recover(); err != nil {
		return nil, err
	}
	plan, nodes, err := planner.New(run.Bundle)
	if err != nil {
		return nil, err
	}
	return coordinator.New(t.d.Services, run, plan, nodes), nil
}

func (j *job) runOf(p *papers) coordinator.Job {
	j.collector = j.folder().Collect(j.d.Exchange, j.pin, j.d.Home)
	return coordinator.Job{Results: j.collector, ID: j.id, CID: p.entries[0].CID, Submitter: j.submitter, Bundle: p.bundle,
		Scorer: p.bundle.Job.Scorer, KeepAll: p.charter.KeepAll, Pin: j.pin}
}

// stopLeading stops the coordinator, and records its outcome if it has one.
func (t *tender) stopLeading() {
	c := t.leader()
	if c == nil {
		return
	}
	t.mu.Lock()
	released := t.released
	t.mu.Unlock()
	if released {
		c.Cancel()
	}
	c.Stop()
	if outcome := c.Feed().Outcome(); outcome != nil {
		t.conclude(outcome)
		t.secureYield(outcome, t.collector.Stored(outcome.Results))
	}
	t.update(func() {
		if t.coordinator = nil; t.watchers == 0 {
			t.feed = nil
		}
	})
}

// secureYield keeps the results of a job until they are fetched. A watcher
// that is writing them at this moment usually makes that needless.
func (t *tender) secureYield(outcome *journal.Outcome, stored []blocks.Entry) {
	t.secureAt = nil
	patience, stop := context.WithTimeout(t.ctx, secureAfter)
	defer stop()
	_ = t.await(patience, func() bool { return t.watchers == 0 })
	t.warn("pin a job's results", t.secure(append(printedBy(outcome), stored...)))
}

// cancelEverywhere has whichever peer leads send the workers home. The journal
// is replayed here even so, since that says which results are finished.
func (t *tender) cancelEverywhere() {
	if t.leader() == nil {
		t.releaseKeepers()
		t.startLeading()
	}
	if c := t.leader(); c != nil {
		c.Cancel()
	}
}

func (t *tender) wrapUp(retired bool) {
	switch {
	case t.own && t.ended():
		t.releaseKeepers()
		t.pin.Release()
	case retired:
		t.d.forget(t.job)
	case t.secureAt != nil:
		t.warn("pin a job's inputs", t.secure(t.papers.entries))
	}
}
