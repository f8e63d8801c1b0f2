package executor

// Cores returns how many the started tasks hold, and whether those are suspended.
func (e *Executor) Cores() (held int, suspended bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.queue.Used().Slots, e.busy != ""
}
