package coordinator

import (
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

// number gives a task of "submit each" its number and, if its step has a cap, a slot that no other task under way has.
func (c *Coordinator) number(t *taskState, a *task.Assign) {
	if a.Number = c.plan.Sequence(t.id); a.Number == 0 || c.stepOf(t).AtOnce == 0 {
		return
	}
	at := slices.Index(c.slots, t)
	if at < 0 {
		at = slices.IndexFunc(c.slots, func(holder *taskState) bool {
			phase := c.scheduler.Phase(holder.id)
			return phase != scheduler.Sent && phase != scheduler.Running
		})
	}
	if at < 0 {
		at, c.slots = len(c.slots), append(c.slots, nil)
	}
	c.slots[at], a.Slot = t, at+1
}

// wakeFor has the loop look at the clock often enough for a delay between starts that is short beside a tick.
func (c *Coordinator) wakeFor(delay time.Duration) {
	if every := max(delay/20, 2*time.Millisecond); delay > 0 && every < tickEvery {
		c.running.Go(func() {
			for c.post(func() {}) && c.ctx.Err() == nil {
				time.Sleep(every)
			}
		})
	}
}
