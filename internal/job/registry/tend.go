package registry

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/job/failover"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/jobs"
)

// pinAfter spares short jobs the cost of syncing their blocks.
const pinAfter = time.Second

// tender is the goroutine that does for one job what its machine says.
type tender struct {
	*job
	ctx     context.Context
	helpers sync.WaitGroup
	merger  *merger
	// running is the duty of the coordinator here.
	running failover.Duty
	// restarted is set once a coordinator here has followed another.
	restarted bool
	// pinned counts the entries of the definition that are pinned on disk.
	pinned     int
	recruiting atomic.Bool
}

// tend looks after the job until this peer's part in it ends, or the peer stops.
func (j *job) tend() {
	ctx, stop := context.WithCancel(j.r.ctx)
	t := &tender{job: j, ctx: ctx, merger: newMerger(j)}
	if j.leader() != nil {
		t.running = failover.Coordinate
	}
	retired := t.run()
	// Nobody is left to want a program's calls.
	t.stopCoordinator(retired || j.snapshot().Calls)
	stop()
	t.helpers.Wait()
	t.merger.close()
	switch {
	case j.own && j.ended():
		j.closeEverywhere()
		if h := j.snapshot(); t.restarted && h.Cancelled && h.Summary.CancelledBy == "" {
			j.abandonEverywhere()
		}
		j.pin.Release()
	case retired:
		j.r.forget(j)
	case !j.ended():
		t.pinInputs()
	}
	j.update(func() { j.retired, j.definition = true, nil })
}

func (t *tender) run() (retired bool) {
	ticker := time.NewTicker(pinAfter)
	defer ticker.Stop()
	for t.ctx.Err() == nil {
		t.followOthers()
		t.mu.Lock()
		duty, recruit, changed, c := t.machine.Duty(), t.machine.Recruit(), t.changed, t.coordinator
		t.mu.Unlock()
		if recruit && t.recruiting.CompareAndSwap(false, true) {
			t.helpers.Go(func() {
				defer t.recruiting.Store(false)
				t.recruit()
			})
		}
		switch {
		case duty == failover.Retire:
			return true
		case duty == failover.Cancel && c == nil:
			// The journal is replayed even so, for the finished results, and while the keepers are known to have them.
			t.startCoordinator(failover.Coordinate)
			t.closeEverywhere()
		case duty == failover.Cancel:
			c.Cancel()
		case duty != t.running && c != nil:
			t.stopCoordinator(false)
		case duty != t.running:
			t.startCoordinator(duty)
		}
		var stopped <-chan struct{}
		if c := t.leader(); c != nil {
			stopped = c.Done()
		}
		select {
		case <-changed:
		case <-stopped:
			t.stopCoordinator(false)
		case <-ticker.C:
			t.tick()
		case <-t.ctx.Done():
		}
	}
	return false
}

func (t *tender) tick() {
	if !t.ended() {
		t.pinInputs()
	}
	err := t.merger.account()
	t.update(func() {
		if err != nil {
			t.machine.Full()
		}
	})
}

func (t *tender) pinInputs() {
	entries := locked(t.job, t.definitionEntries)
	if len(entries) > t.pinned {
		t.pinned = len(entries)
		t.warn("pin a job's inputs", t.pinOnDisk(entries))
	}
}

func (t *tender) startCoordinator(duty failover.Duty) {
	t.running, t.restarted = duty, true
	t.update(func() { t.machine.Started(duty) })
	c, err := t.restart(duty)
	if err == nil {
		t.r.Logger.Info("taking a job up from its journal", "job", t.id, "to", duty)
		t.update(func() { t.coordinator, t.feed = c, c.Feed() })
		c.Start()
		t.steerLeader() // it may have changed since the header was read
		return
	}
	t.stopped(err)
	if t.own {
		t.conclude(&journal.Outcome{State: jobs.Failed, Coordinator: t.r.Network.Self().Name, Totals: &journal.Totals{},
			Reason: "cannot take the job up again: " + err.Error() + "\n  run it again with --resume"})
	}
}

func (t *tender) restart(duty failover.Duty) (*coordinator.Coordinator, error) {
	release, _ := t.adding.take(context.Background())
	defer release()
	var err error
	p, header := locked(t.job, func() *definition { return t.definition }), t.snapshot()
	if p == nil {
		if p, err = t.r.readDefinition(header); err != nil {
			return nil, err
		}
		t.pin.Add(p.entries...)
		t.update(func() { t.definition = p })
	}
	plan, nodes, err := p.plan(header.Open)
	if err != nil {
		return nil, err
	}
	run, err := t.runOf(p)
	if err != nil {
		return nil, err
	}
	run.Warrant, run.Patient, run.Continued, run.Finished = header.Warrant, true, true, duty == failover.Collect
	// One that has just fallen silent still looks connected, and every fetch would wait for it.
	run.Keepers = slices.DeleteFunc(holdersOf(header), func(id peer.ID) bool { return id == t.r.self || !t.holds(id) })
	if err := errors.Join(run.Log.Scan(0, run.Receipts.AddOwn), run.Results.Recover()); err != nil {
		return nil, err
	}
	return coordinator.New(t.r.Services, run, plan, nodes), nil
}

func (j *job) runOf(p *definition) (coordinator.Job, error) {
	log, err := j.log()
	return coordinator.Job{ID: j.id, Name: publicName(&p.bundle.Job), CID: p.entries[0].CID, Submitter: j.submitter, Secret: p.entries[1].CID.Bytes(),
		Scorer: p.bundle.Job.Scorer, Zone: p.bundle.Zone, KeepAll: p.charter.KeepAll, Unsigned: p.bundle.Open, Log: log, Receipts: &coordinator.Receipts{},
		Steering: j.snapshot().Steering(), Refers: j.refer, Pin: j.pin, Results: j.folder().Collect(j.r.Exchange, j.pin, j.r.Home)}, err
}

// stopCoordinator records the outcome, if there is one. Unless it cancels, running tasks go on for the next coordinator.
func (t *tender) stopCoordinator(cancel bool) {
	c := t.leader()
	if c == nil {
		return
	}
	if cancel {
		c.Cancel()
	} else if t.running == failover.Coordinate && locked(t.job, t.machine.Standing).Finished {
		c.Dismiss()
	}
	c.Stop()
	if outcome := c.Feed().Outcome(); outcome != nil {
		t.conclude(outcome)
		// A watcher that is writing the results at this moment usually makes pinning them needless.
		patience, stop := context.WithTimeout(t.ctx, pinAfter)
		defer stop()
		_ = t.await(patience, func() bool { return t.watchers == 0 })
		t.warn("pin a job's results", t.pinOnDisk(c.Yield()))
	}
	t.stopped(c.Err())
}

func (t *tender) stopped(err error) {
	why := failover.Told
	if errors.Is(err, coordinator.ErrIncomplete) {
		why = failover.Incomplete
		t.r.Logger.Info("a job has finished elsewhere, and cannot be collected yet", "job", t.id, "error", err)
	} else if err != nil && !t.own {
		why = failover.NoRoom
		t.warn("coordinate a job, and leaves it to its other holders", err)
	}
	t.running = failover.Standby
	t.update(func() {
		t.machine.Stopped(why)
		if t.coordinator = nil; t.watchers == 0 {
			t.feed = nil
		}
	})
}

// admit returns the coordinator for an executor that has made an offer, or nil.
func (j *job) admit(ctx context.Context) (c *coordinator.Coordinator) {
	if j.leader() == nil {
		return nil
	}
	var round failover.Round
	j.update(func() { round = j.machine.Ask() })
	j.poke("")
	_ = j.await(ctx, func() bool {
		if j.machine.Admits(round) {
			c = j.coordinator
		}
		return j.machine.Answered(round) || j.coordinator == nil
	})
	return c
}
