package executor

import (
	"slices"
	"strings"
	"time"
)

// Age makes the suspended tasks with a word in their script seem to have run for longer, on a machine with memory to spare.
func (e *Executor) Age(by time.Duration, word string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for slices.ContainsFunc(e.running, func(r *run) bool { return r.suspension.worked == 0 }) {
		e.mu.Unlock()
		time.Sleep(5 * time.Millisecond)
		e.mu.Lock()
	}
	e.machineMemory = func() (int64, int64) { return 1 << 40, 1 << 40 }
	for _, r := range e.running {
		if strings.Contains(r.spec.Command.Script, word) {
			r.suspension.worked += by
		}
	}
}
