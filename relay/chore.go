package relay

import (
	"context"
	"time"
)

// chore is recurring background work, of which one instance runs at a time.
type chore struct {
	running  bool
	due      time.Time
	failures int
	// outdated is set if the chore was reset while it ran.
	outdated bool
}

// pace says when a chore runs again: rest after a success, and after failures
// retry, doubled each time up to maxRetry.
type pace struct {
	rest, retry, maxRetry time.Duration
}

func (c *chore) reset() {
	*c = chore{running: c.running, outdated: c.running}
}

func (c *chore) finish(pace pace, ok bool) {
	switch {
	case c.outdated:
		*c = chore{}
	case ok:
		*c = chore{due: time.Now().Add(pace.rest)}
	default:
		const maxDoublings = 16
		wait := min(pace.retry<<min(c.failures, maxDoublings), pace.maxRetry)
		*c = chore{due: time.Now().Add(wait), failures: c.failures + 1}
	}
}

// attempt starts work if its chore is due. It needs the lock, which work does
// not hold.
func (p *Paths) attempt(c *chore, pace pace, work func(context.Context) bool) {
	if c.running || p.resting(c) {
		return
	}
	c.running = true
	p.spawn(func() {
		ok := work(p.ctx)
		p.locked(func() { c.finish(pace, ok) })
		p.wake()
	})
}

// resting reports whether a chore is not due yet, and arranges a review for when it is.
func (p *Paths) resting(c *chore) bool {
	if !time.Now().Before(c.due) {
		return false
	}
	if c.due.Before(p.nextChore) {
		p.nextChore = c.due
	}
	return true
}

func (p *Paths) locked(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
