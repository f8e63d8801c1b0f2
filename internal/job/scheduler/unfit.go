package scheduler

import "slices"

// refusal is a peer's word that a task does not fit. It holds until the peer makes another offer.
type refusal struct {
	by    *peer
	offer int
}

// TooSmall says that a peer could never hold a task's files. The task waits for another, however long.
func (s *Scheduler) TooSmall(id PeerID, taskID TaskID) {
	t, p := s.tasks[taskID], s.peer(id)
	r := t.runOn(p)
	if r == nil {
		return
	}
	s.endRun(r)
	t.attempts--
	t.shun(p)
	t.trouble.refusals = append(slices.DeleteFunc(t.trouble.refusals, func(old refusal) bool { return old.by == p }), refusal{p, p.offers})
	s.requeue(t)
}

// IsTooSmall reports whether a peer's [Scheduler.TooSmall] still holds.
func (s *Scheduler) IsTooSmall(id PeerID, taskID TaskID) bool {
	return s.tasks[taskID].tooLargeFor(s.peer(id))
}

func (t *task) tooLargeFor(p *peer) bool {
	return t.trouble != nil && slices.Contains(t.trouble.refusals, refusal{p, p.offers})
}
