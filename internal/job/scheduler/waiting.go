package scheduler

import "slices"

// A Go function that waits for calls of its own lends its slots to other tasks.
// Its run then adds nothing to its peer's load, and the time is not its work.

// spareWaiting is how many of a step's runs may wait beyond one for each slot of the job's
// peers. Further tasks of the step are held, or they would all start, only to wait. That is
// no deadlock: the calls that they wait for are nested deeper, and so belong to other steps.
const spareWaiting = 256

// Waiting says that a task has started, and has given up its slots until [Scheduler.Resumed].
func (s *Scheduler) Waiting(id PeerID, taskID TaskID) {
	r := s.tasks[taskID].runOn(s.peer(id))
	if r == nil || r.waiting {
		return
	}
	s.Started(id, taskID)
	s.setWaiting(r, true)
	r.nests, r.waitingSince = true, s.now
	s.touchPeer(r.peer)
}

// Resumed says that a task that waited has its slots again.
func (s *Scheduler) Resumed(id PeerID, taskID TaskID) {
	if r := s.tasks[taskID].runOn(s.peer(id)); r != nil && r.waiting {
		s.setWaiting(r, false)
	}
}

// Final says that if a run fails, it only passes on the failure of a call that it made.
// The task then fails for good, and its peer is not to blame.
func (s *Scheduler) Final(id PeerID, taskID TaskID) {
	if r := s.tasks[taskID].runOn(s.peer(id)); r != nil {
		r.final = true
	}
}

func (s *Scheduler) setWaiting(r *run, waiting bool) {
	by, pl := 1, s.poolOf(r.task)
	if r.waiting = waiting; !waiting {
		by, r.waited = -1, r.waited+s.now-r.waitingSince
	}
	s.stepOf(r.task).waiting += by
	pl.waiting += by
	if r.peer.load -= by * pl.width; r.seat != nil {
		r.seat.runs -= by
	}
}

// slotsOf is what a run adds to its peer's load.
func (s *Scheduler) slotsOf(r *run) int {
	if r.waiting {
		return 0
	}
	return s.poolOf(r.task).width
}

// nests reports whether a run of the task has made calls, which a copy would all make again.
func (t *task) nests() bool { return slices.ContainsFunc(t.runs, func(r *run) bool { return r.nests }) }

// crowdOut holds a queued task if too many of its step wait, and reports whether it did.
func (s *Scheduler) crowdOut(t *task) bool {
	st := s.stepOf(t)
	if st.waiting < spareWaiting+s.slots {
		return false
	}
	if !st.crowded {
		st.crowded, s.limited = true, with(s.limited, st)
	}
	s.setState(t, held)
	st.held.push(entry{task: t, ticket: t.ticket})
	return true
}
