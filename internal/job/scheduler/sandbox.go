package scheduler

// A task that fails in a strict sandbox may only have been refused something. If a peer has the
// full sandbox, the failure costs no retry, and the task's next run is there.

// Hindered is [Scheduler.Failed] for a command that ran in a strict sandbox.
func (s *Scheduler) Hindered(id PeerID, taskID TaskID) { s.failed(id, taskID, true) }

// excuseHindrance looks at a task's last failure.
func (s *Scheduler) excuseHindrance(t *task) {
	tr := t.trouble
	if tr.hindered && len(tr.excused) < maxExcused+s.stepOf(t).Retries && s.poolOf(t).has(t.canMoveTo) {
		tr.excused = append(tr.excused, len(tr.failedOn)-1)
		tr.hindered, tr.wantsFullSandbox = false, true
	}
}

// canMoveTo leaves out a peer whose owner is using it, since that may last for hours.
func (t *task) canMoveTo(p *peer) bool {
	return p.FullSandbox && p.willing() && !p.busy && !t.tooLargeFor(p) && (t.ballot == nil || !t.heardFrom(p.Invite))
}

// triedOn notes a run that went wrong.
func (t *task) triedOn(p *peer) {
	if p.FullSandbox {
		t.trouble.wantsFullSandbox = false
	}
}

// awaitsFullSandbox reports whether a task is to go only to a peer with the full sandbox.
func (s *Scheduler) awaitsFullSandbox(t *task) bool {
	return t.trouble != nil && t.trouble.wantsFullSandbox && s.poolOf(t).has(t.canMoveTo)
}
