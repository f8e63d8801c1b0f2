package executor

import "time"

// LastWorked returns when a task last ran here, which is now if one is running.
func (e *Executor) LastWorked() time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.running) > 0 {
		return time.Now()
	}
	return e.handedOver
}
