package executor

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

// flood assigns n tasks of a need.
func (c *coordinator) flood(need, n int, each time.Duration) {
	for i := range n {
		c.assignFor(need, napFor(each, strconv.Itoa(i)))
	}
	c.sync()
}

func (r *rig) slotsByJob() map[string]int {
	slots := map[string]int{}
	for _, running := range r.Status().Tasks {
		slots[running.Job]++
	}
	return slots
}

func TestSlotsAreSharedBySubmitterAndThenByJob(t *testing.T) {
	virtual(t, func(_ *rig, c *Config) { c.Slots = 4 }, func(t *testing.T, r *rig) {
		r.open(alice, "a1", needOf(nap)).flood(0, 60, time.Second)
		r.open(alice, "a2", needOf(nap)).flood(0, 60, time.Second)
		r.open(bob, "b", needOf(nap)).flood(0, 60, time.Second)
		sleep(time.Second / 2)
		for range 10 {
			sleep(time.Second)
			equal(t, "slots", r.slotsByJob(), map[string]int{"a1": 1, "a2": 1, "b": 2})
		}
	})
}

func TestShortTasksGetAsMuchTimeAsLongOnes(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		r.open(alice, "large", needOf(nap)).flood(0, 60, time.Minute)
		sleep(10*time.Minute + time.Second)
		small, began := r.open(alice, "small", needOf(nap)), time.Now()
		small.flood(0, 50, time.Second)
		for range 50 {
			small.receipt()
		}
		equal(t, "the small job's time", time.Since(began), (59+50)*time.Second)
	})
}

func TestNewcomerEarnsNoCreditForThePast(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		r.open(alice, "early", needOf(nap)).flood(0, 60, time.Second)
		sleep(30*time.Second + time.Second/2)
		r.open(bob, "late", needOf(nap)).flood(0, 60, time.Second)
		turns := 0
		for range 20 {
			sleep(time.Second)
			turns += r.slotsByJob()["early"]
		}
		if turns < 9 || turns > 11 {
			t.Errorf("the earlier job had %d of 20 turns", turns)
		}
	})
}

func TestWideTaskDoesNotStarve(t *testing.T) {
	virtual(t, func(_ *rig, c *Config) { c.Slots = 3 }, func(t *testing.T, r *rig) {
		narrow := r.open(alice, "narrow", needOf(nap))
		for i := range 3 { // so that no two slots fall free together
			narrow.assign(napFor(time.Duration(i+1)*time.Second, "first"))
		}
		narrow.flood(0, 100, 3*time.Second)
		wide := needOf(nap)
		wide.CPUs = 3
		c, began := r.open(bob, "wide", wide), time.Now()
		c.awaitStart(c.assign(napFor(time.Second, "")))
		equal(t, "slots", r.slotsByJob(), map[string]int{"wide": 1})
		equal(t, "the wait", time.Since(began).Truncate(time.Second), 3*time.Second)
	})
}

func TestMemoryIsNeverOvercommitted(t *testing.T) {
	virtual(t, func(_ *rig, c *Config) { c.Slots, c.MaxMemory = 4, 8<<30 }, func(t *testing.T, r *rig) {
		hungry := needOf(nap)
		hungry.Memory = 3 << 30
		c := r.open(alice, "j", hungry, needOf(nap))
		c.flood(0, 3, time.Second)
		equal(t, "tasks of 3 GiB", len(r.Status().Tasks), 2)
		c.flood(1, 8, time.Minute)
		sleep(time.Second + time.Second/2)
		equal(t, "one of 3 GiB beside those that get a quarter each", len(r.Status().Tasks), 3)
	})
}

func TestOwnerTakesThePeerBack(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		busy := func() string { return *c.await("a change", func(m task.Up) bool { return m.Busy != nil }).Busy }
		started, waiting := c.assign(napFor(time.Hour, "a")), c.assign(napFor(time.Hour, "b"))
		c.awaitStart(started)

		r.Suspend("its owner is typing")
		equal(t, "busy", busy(), "its owner is typing")
		c.awaitReturn(waiting)
		c.awaitReturn(c.assign(napFor(0, "on its way")))
		equal(t, "tasks", len(r.Status().Tasks), 1)
		equal(t, "busy in a new offer", r.open(bob, "k", needOf(nap)).offer.Busy, "its owner is typing")

		r.Evict("its owner is at work")
		equal(t, "busy", busy(), "its owner is at work")
		c.awaitReturn(started)
		synctest.Wait()
		equal(t, "status", r.Status(), Status{Busy: "its owner is at work", Functions: []string{"nap"},
			Gifts: []Gift{{ID: alice, Name: "alice", Tasks: 1}}})

		r.Resume()
		equal(t, "busy", busy(), "")
		c.succeed(napFor(0, "c"))
	})
}

func TestInputsAreFetchedWhileAnotherTaskRuns(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		next := napFor(0, "next")
		next.Inputs = []task.File{r.remote("in", 'a', 100_000)}
		first, second := c.assign(napFor(time.Minute, "first")), c.assign(next)
		sleep(time.Second)
		equal(t, "fetched ahead", r.config.Store.Has(next.Inputs[0].Entry), true)
		c.success(first)
		c.success(second)
		synctest.Wait()
		usage := r.config.Store.Usage()
		equal(t, "pinned and reserved afterwards", usage.Pinned+usage.Reserved, 0)
	})
}

func TestLostInputIsNamed(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		spec, lost := napFor(0, ""), inline("lost", "nobody has this").Entry
		spec.Inputs = []task.File{r.remote("held", 'a', 10_000), {Entry: lost}}
		receipt := r.open(alice, "j", needOf(nap)).run(spec)
		failed(t, receipt, task.InputFault, "could not get its inputs")
		if missing := receipt.Failure.Missing; len(missing) != 1 || missing[0] != lost.CID {
			t.Errorf("missing: %v", missing)
		}
	})
}

func TestTasksTakeTurnsOnASmallDisk(t *testing.T) {
	virtual(t, func(r *rig, _ *Config) { r.maxDisk = 500_000 }, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		read := func(fill byte, size int) task.Spec {
			spec := napFor(time.Minute, "")
			spec.Inputs = []task.File{r.remote("in", fill, size)}
			return spec
		}
		first := c.assign(read('a', 200_000))
		c.awaitStart(first)
		second := c.assign(read('b', 200_000))
		failed(t, c.run(read('c', 600_000)), task.UnfitFault, "too little disk")
		c.success(first)
		c.success(second)
		// It fits in the store, but not together with its copy.
		failed(t, c.run(read('d', 300_000)), task.UnfitFault, "too little disk")
	})
}
