package runner

import "time"

// CPU is the time that the running task has used so far. It may be called from any goroutine.
func (s *Slot) CPU() (used time.Duration) {
	s.mu.Lock()
	helpers := []*helper{s.commands, s.modules}
	if r := s.resident; r != nil {
		r.mu.Lock()
		used = -r.credited
		r.mu.Unlock()
	}
	s.mu.Unlock()
	for _, h := range helpers {
		if h != nil {
			used += h.taskCPU()
		}
	}
	return max(used, 0)
}
