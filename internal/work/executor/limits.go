package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/units"
)

const (
	// rejoinWithin is how long slots may stand empty so that a first-release coordinator can learn of new limits.
	rejoinWithin = 10 * time.Second
	// overlapFor is how long such a coordinator's old stream outlasts its session.
	overlapFor = 3 * task.Heartbeat

	changingLimits = "its owner has changed its limits"
)

var errLimits = errors.New("given back: " + changingLimits)

// limits are the owner's at one moment. A change makes a new one, so pointers tell what is out of date.
type limits struct {
	slots int
	// maxMemory is [Config.MaxMemory], and memory is [Executor.memory].
	maxMemory, memory int64
}

// publishLimits needs the lock.
func (e *Executor) publishLimits() {
	if e.memory = e.config.MaxMemory; e.memory == 0 && e.hasRunner.Load() {
		e.memory, _ = e.machineMemory()
	}
	e.limits.Store(&limits{e.config.Slots, e.config.MaxMemory, e.memory})
	e.updateCapacity()
}

// PrepareSlots finds a sandbox, if none has been looked for. It must precede the first
// [Executor.SetLimits] that gives slots, and the two are called one at a time.
func (e *Executor) PrepareSlots() error {
	if e.hasRunner.Load() || e.config.NoCommands {
		return nil
	}
	return e.startRunner()
}

// Limits returns what [Executor.SetLimits] last set.
func (e *Executor) Limits() (slots int, maxMemory int64) {
	l := e.limits.Load()
	return l.slots, l.maxMemory
}

// SetLimits replaces [Config.Slots] and [Config.MaxMemory], and has every need judged again.
// Running tasks go on with what they started with. Those that wait for a slot go back.
func (e *Executor) SetLimits(slots int, maxMemory int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.config.Slots, e.config.MaxMemory = slots, maxMemory
	e.publishLimits()
	e.giveBack(errLimits, func(r *run) bool { return r.state == queued || r.state != running && e.outgrown(r.need) })
	for len(e.idle) > 2*slots {
		e.closeSlot(e.idle[0])
		e.idle = slices.Delete(e.idle, 0, 1)
	}
	e.dispatch()
}

// outgrown reports whether the limits have changed so that a need's tasks no longer fit, or get other memory.
func (e *Executor) outgrown(n *need) bool {
	l := e.limits.Load()
	if n.limits == l || !isMet(n.verdict) {
		return false
	}
	now := need{Need: n.Need, limits: l}
	return e.checkSize(&now) != "" || now.reserved != n.reserved || now.limit != n.limit
}

// AfterRunning takes what ends an earlier limit on disk, and calls it once the tasks that are running now have ended.
func (e *Executor) AfterRunning(enforce func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var tasks []context.Context
	for _, r := range e.running {
		tasks = append(tasks, r.ctx)
	}
	if len(tasks) == 0 || e.leaving {
		enforce()
		return
	}
	e.earlierDisks.Add(1)
	e.work.Go(func() {
		defer e.earlierDisks.Add(-1)
		for _, ctx := range tasks {
			<-ctx.Done()
		}
		enforce()
	})
}

// checkNewDisk holds new tasks and copies to the present limit, while the store still allows an earlier one.
func (e *Executor) checkNewDisk(files []task.File) error {
	if e.earlierDisks.Load() == 0 {
		return nil
	}
	store, lacking := e.config.Store, int64(0)
	for _, file := range files {
		if !file.Inline() && !store.Has(file.Entry) {
			lacking = min(lacking+min(file.Entry.Size, unlimited), unlimited)
		}
	}
	if usage := store.Usage(); usage.Limit > 0 && lacking > max(usage.Limit-usage.Pinned-usage.Reserved, 0) {
		return fmt.Errorf("%w: this peer's limit is now %s", blocks.ErrNoSpace, units.FormatSize(usage.Limit))
	}
	return nil
}

// revise judges a session's needs by the present limits, and tells its coordinator.
// The session's reader calls it, at the next message or heartbeat after a change.
func (e *Executor) revise(s *session) {
	offer, before, withdrawn := e.draftOffer(s), s.needs, false
	s.needs = nil
	for _, old := range before {
		n := e.judged(s, old.Need)
		n.copies.Store(old.copies.Load())
		if n.withdrawn = !isMet(n.verdict) && (isMet(old.verdict) || old.withdrawn); n.withdrawn {
			// Receipts of running tasks are yet to be compared with these.
			n.verdict.Tools, n.verdict.Builds, withdrawn = old.verdict.Tools, old.verdict.Builds, true
		}
		s.needs, offer.Verdicts = append(s.needs, n), append(offer.Verdicts, n.verdict)
	}
	e.takeZone(s)

	e.mu.Lock()
	defer e.mu.Unlock()
	s.helps = slices.ContainsFunc(offer.Verdicts, isMet)
	e.lineUp(s, 0)
	if s.features.Has(task.FeatureRevision) {
		s.send(task.Up{Revised: &offer})
		return
	}
	s.outdated, s.mayBeSentUnfit = time.Now(), withdrawn
	e.giveBack(errLimits, func(r *run) bool { return r.state == queued && s.runs[r.key] == r })
	e.rejoinIfIdle(s)
}

// rejoinIfIdle makes a new offer to a coordinator that knows no revisions. It would cancel some
// kinds of running task, so the session waits until it has none, and for a while takes no more.
func (e *Executor) rejoinIfIdle(s *session) {
	if s.outdated.IsZero() || s.over || e.leaving {
		return
	}
	if len(s.runs) > 0 {
		if hold := s.mayBeSentUnfit || time.Since(s.outdated) < rejoinWithin; hold != s.onHold {
			s.onHold = hold
			e.tellBusy(s)
		}
		return
	}
	next, announcement := e.newSession(s.job, s.sessionKey), s.announcement
	announcement.Spread, announcement.Everyone = 0, true
	s.replaced.Store(true)
	e.lose(s)
	e.work.Go(func() { e.answer(next, announcement) })
}

// overlap keeps a replaced session's stream open until the next has had time to take its
// place. In a gap between the two, the coordinator would take the outputs here for lost.
func (e *Executor) overlap(s *session) {
	if s.replaced.Load() {
		select {
		case <-time.After(overlapFor):
		case <-e.closing:
		}
	}
}
