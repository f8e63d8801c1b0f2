package executor

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// waiter is nap with its slot given up.
var waiter = jobs.Function{Name: "waiter", Params: nap.Params}

func (r *rig) openWaiters() *coordinator {
	r.register(waiter, func(ctx context.Context, in *Invocation) error {
		resume, err := in.Yield()
		if err != nil {
			return err
		}
		defer resume()
		d, err := time.ParseDuration(in.Values["for"])
		pause(ctx, d)
		return err
	})
	return r.open(alice, "job", needOf(nap), needOf(waiter))
}

func (c *coordinator) awaitWaiting(key task.Key) {
	c.r.t.Helper()
	c.await("the wait", func(m task.Up) bool { return slices.Contains(m.Waiting, key) })
}

func TestAWaitingFunctionLendsItsSlotAndGetsItBackFirst(t *testing.T) {
	virtual(t, func(_ *rig, c *Config) { c.MaxMemory = 1 << 30 }, func(t *testing.T, r *rig) {
		c, began := r.openWaiters(), time.Now()
		parent, first, second := c.assignFor(1, napFor(time.Second, "")), c.assign(napFor(3*time.Second, "1")), c.assign(napFor(time.Second, "2"))
		c.awaitWaiting(parent)
		c.await("the resumption", func(m task.Up) bool { return slices.Contains(m.Resumed, parent) })
		equal(t, "the time until it had its slot again", time.Since(began), 3*time.Second)
		c.success(first)
		c.success(parent)
		c.success(second)
	})
}

func TestAFunctionThatWantsItsSlotBackCanBeCancelled(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.openWaiters()
		parent, other := c.assignFor(1, napFor(time.Second, "")), c.assign(napFor(3*time.Second, ""))
		time.Sleep(2 * time.Second)
		c.send(task.Down{Cancel: []task.Key{parent}})
		time.Sleep(time.Millisecond)
		equal(t, "tasks", len(r.Status().Tasks), 1)
		c.success(other)
		c.send(task.Down{End: true})
		c.awaitHangUp()
		time.Sleep(time.Second)
		r.checkAtRest()
	})
}

func TestTheNextCoordinatorLearnsWhoWaits(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.openWaiters()
		parent := c.assignFor(1, napFor(5*time.Second, ""))
		c.awaitWaiting(parent)
		c.stream.Close()
		time.Sleep(time.Second)
		next := r.open(alice, "job", c.announcement.Needs...)
		next.awaitWaiting(parent)
		next.success(parent)
	})
}

func TestWaitingFunctionsAreBounded(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.openWaiters()
		const room = 2 * task.MaxQueued // those that wait do not count as queued
		r.mu.Lock()
		r.waiting = maxWaiting - room
		r.mu.Unlock()
		for i := range time.Duration(room) {
			c.awaitWaiting(c.assignFor(1, napFor(time.Minute+i, "")))
		}
		c.assignFor(1, napFor(time.Second, ""))
		failed(t, c.receipt(), task.TaskFault, "10000 functions on this peer already wait")
	})
}
