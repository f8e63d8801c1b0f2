package scheduler

import "slices"

// Halt stops the job once so many of a step's tasks have failed, succeeded, or
// done either. A count of 0 is never reached.
type Halt struct {
	// Now ends the running tasks, which otherwise may finish.
	Now                      bool
	Failed, Succeeded, Ended int
}

func (h Halt) reached(counts *[states]int) bool {
	by := func(limit, count int) bool { return limit > 0 && count >= limit }
	return by(h.Failed, counts[failed]) || by(h.Succeeded, counts[done]) || by(h.Ended, counts[failed]+counts[done])
}

// Halted returns the rule that has stopped the job, or the zero value.
func (s *Scheduler) Halted() Halt { return s.halted }

// barred reports whether a halt keeps a task from running. One whose outputs were lost still runs again.
func (s *Scheduler) barred(t *task) bool { return s.halted != Halt{} && t.result == nil }

func (st *step) underWay() int { return st.counts[queued] + st.counts[running] }

// hasRoom reports whether one of a step's held tasks may be queued.
func (s *Scheduler) hasRoom(st *step) bool {
	return st.starting == nil && s.now >= st.nextStart && (st.AtOnce == 0 || st.underWay() < st.AtOnce) && (!st.crowded || st.waiting+st.counts[queued] < spareWaiting+s.slots)
}

// hold sets a task aside if it may not be queued yet. One that is tried again keeps its place.
func (s *Scheduler) hold(t *task) bool {
	st := s.stepOf(t)
	if s.barred(t) {
		s.setState(t, held)
	} else if t.state != queued && t.state != running && (st.Delay > 0 || st.AtOnce > 0 && (st.underWay() >= st.AtOnce || st.held.len() > 0)) {
		s.setState(t, held)
		st.held.push(entry{task: t, ticket: t.ticket})
	}
	return t.state == held
}

// admit applies the steps' halts and caps, and reports whether that changed anything.
func (s *Scheduler) admit() (changed bool) {
	for _, st := range s.limited {
		if s.halted == (Halt{}) && st.Halt.reached(&st.counts) {
			s.halt(st.Halt)
			return true
		}
		if t := st.starting; t != nil && (t.state != queued && t.state != running || s.Phase(t.id) == Running) {
			st.starting, st.nextStart = nil, s.now+st.Delay
		}
		for st.held.len() > 0 && s.hasRoom(st) {
			if e, _ := st.held.pop(); !e.stale() {
				s.setState(e.task, queued)
				s.enqueue(e.task)
				if changed = true; st.Delay > 0 {
					st.starting = e.task
				}
			}
		}
	}
	return changed
}

func (s *Scheduler) halt(rule Halt) {
	s.halted = rule
	for _, t := range s.tasks {
		if !t.active() || !s.barred(t) {
			continue
		}
		if rule.Now {
			s.cancelRuns(t)
		}
		for _, r := range t.runs {
			if r.recallable() {
				s.recall(r)
			}
		}
		if len(t.runs) == 0 && t.state != doubted {
			s.hold(t)
		}
	}
}

// drained reports whether a halted job has nothing more to wait for.
func (s *Scheduler) drained() bool {
	return s.halted != Halt{} && !slices.ContainsFunc(s.steps, func(st *step) bool { return st.underWay()+st.counts[copying] > 0 })
}
