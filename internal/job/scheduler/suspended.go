package scheduler

import (
	"cmp"
	"slices"
	"time"
)

// sleeper is a run that its peer keeps suspended while the owner is there. It does not count among the task's runs.
type sleeper struct {
	*run
	ran time.Duration
}

// Suspended says that a busy peer keeps a started task until it is busy no longer. The task is queued again meanwhile.
func (s *Scheduler) Suspended(id PeerID, taskID TaskID) {
	t, p := s.tasks[taskID], s.peer(id)
	r := t.runOn(p)
	switch {
	case r == nil || !p.busy:
	case r.replica:
		s.callForSpareReplica(t)
	case !s.stepOf(t).takesCopies() || t.hungry() || r.nests:
		// It may not run twice at once, and must not wait for as long as the owner stays.
		s.emit(Cancel, t, p, 0)
		s.Returned(id, taskID)
	default:
		s.endRun(r)
		s.sleepers = append(s.sleepers, sleeper{r, s.now - r.since})
		s.requeue(t)
	}
}

// wake takes a peer's suspended runs back. A race goes on only if it keeps no other task waiting.
func (s *Scheduler) wake(p *peer) {
	for _, old := range s.takeSleepers(func(r *run) bool { return r.peer == p }) {
		t := old.task
		if !s.Adopt(p.id, t.id) {
			s.emit(Cancel, t, p, 0)
			continue
		}
		r := t.runOn(p)
		r.since, r.spared = s.now-old.ran, old.spared
		t.attempts--
		if s.poolOf(t).queued > 0 || slices.ContainsFunc(t.runs, func(r *run) bool { return !r.started }) {
			s.cancelAllBut(s.leader(t))
		}
	}
}

func (s *Scheduler) takeSleepers(match func(*run) bool) (taken []sleeper) {
	s.sleepers = slices.DeleteFunc(s.sleepers, func(old sleeper) bool {
		matches := match(old.run)
		if matches {
			taken = append(taken, old)
		}
		return matches
	})
	return taken
}

// leader returns the run of a task that should end first.
func (s *Scheduler) leader(t *task) *run {
	var whole float64
	for _, r := range t.runs {
		_, estimate := s.workSoFar(r)
		whole = max(whole, estimate)
	}
	left := func(r *run) float64 {
		done, _ := s.workSoFar(r)
		if r.started {
			return (whole - done) / r.peer.pace()
		}
		return (whole-done)/r.peer.pace() + max(s.transfer(t, r.peer), s.slotWait(r))
	}
	return slices.MinFunc(t.runs, func(a, b *run) int { return cmp.Compare(left(a), left(b)) })
}

func (s *Scheduler) cancelAllBut(winner *run) {
	for _, r := range slices.Clone(winner.task.runs) {
		if r != winner {
			if s.emit(Cancel, r.task, r.peer, 0); !r.started {
				r.task.attempts--
			}
			s.endRun(r)
		}
	}
}
