package scheduler

import (
	"slices"
	"time"
)

// A step that halts at once on failures must learn soon whether a task has failed for good. So a
// task that is to be tried again does not wait for its siblings, which the halt would end anyway.

// cheapTry is how short a failed run must be for its task to get a second opinion that it has no retry for.
// Broken peers mostly fail that fast, and the halt is hardly later for it.
const cheapTry = 500 * time.Millisecond

func (st *step) hurried() bool { return st.Halt.Now && st.Halt.Failed+st.Halt.Ended > 0 }

// makeRoomFor frees a slot for a queued task, by putting back the sibling that started
// last. That may lose up to twice the time that the task's failures have taken.
func (s *Scheduler) makeRoomFor(t *task) {
	pl := s.poolOf(t)
	var last *run
	for _, st := range pl.seats {
		if st.vacated || !st.peer.takes() || !s.suits(t, st.peer) {
			continue
		}
		if st.fits(freeSlot) {
			return
		}
		for _, r := range st.peer.runs {
			if r.started && r.task.step == t.step && r.task.trouble == nil && !r.replica && !r.nests && (last == nil || r.since > last.since) {
				last = r
			}
		}
	}
	if last == nil || s.now-last.since > max(minStraggle, 2*t.trouble.spent) {
		return
	}
	p := last.peer
	for _, r := range p.runs { // or one of these would take the slot
		if r.recallable() {
			s.recall(r)
		}
	}
	s.emit(Cancel, last.task, p, 0)
	s.endRun(last)
	s.requeue(last.task)
	if s.lostInput(t) == nil {
		s.assign(t, p)
	}
}

// failedOnlyOn returns the peer that all of a task's failures were on, or nil.
func (t *task) failedOnlyOn() *peer {
	if first := t.trouble.failedOn[0]; !slices.ContainsFunc(t.trouble.failedOn, func(p *peer) bool { return p != first }) {
		return first
	}
	return nil
}
