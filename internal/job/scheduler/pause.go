package scheduler

import "slices"

// Pause stops or restarts the starting of tasks. Those that wait on a peer are taken back, and those that run go on.
func (s *Scheduler) Pause(paused bool) {
	if s.paused == paused {
		return
	}
	s.paused = paused
	for _, p := range s.live {
		if s.touchPeer(p); paused {
			s.takeBackFrom(p)
		}
	}
	for _, pl := range s.pools {
		if s.touchPool(pl); paused {
			s.setWanting(pl, false)
		}
	}
}

func (s *Scheduler) takeBackFrom(p *peer) {
	for _, r := range slices.Clone(p.runs) {
		if r.recallable() {
			s.recall(r)
		} else if r.replica && !r.started {
			s.emit(Cancel, r.task, p, 0)
			s.Returned(p.id, r.task.id)
		}
	}
}
