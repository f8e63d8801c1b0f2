package executor

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// virtual runs a test of Go functions in virtual time.
func virtual(t *testing.T, adjust func(*rig, *Config), test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newGoRig(t, adjust)) })
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

var fill = jobs.Function{Name: "fill"}

const fillSize = 64 << 10

// offerFill adds a function that writes a file too large to ride in a receipt.
func (r *rig) offerFill() task.Spec {
	r.register(fill, func(_ context.Context, in *Invocation) error {
		return os.WriteFile(filepath.Join(in.Dir, "big"), make([]byte, fillSize), 0o600)
	})
	return task.Spec{Outputs: []task.Output{{Path: "big"}}}
}

func TestSilentCoordinatorIsGivenUpAfterTheLease(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		sleep(10 * task.Lease)
		c.sync()
		c.silent.Store(true)
		began := time.Now()
		c.awaitHangUp()
		if took := time.Since(began); took < task.Lease || took > task.Lease+2*task.Heartbeat {
			t.Errorf("hung up after %v", took)
		}
		r.coordinate(alice, c.announcement).succeed(napFor(0, ""))
	})
}

func TestSlowLinkIsNotDeath(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		r.heardElsewhere.Store(true)
		c := r.open(alice, "j", needOf(nap))
		c.silent.Store(true)
		began := time.Now()
		c.awaitHangUp()
		equal(t, "the stream's life", time.Since(began), maxStall+task.Heartbeat)
	})
}

func TestLeaseEndsWhenThePeerHasSlept(t *testing.T) {
	equal(t, "awake", leaseOver(0, 0, task.Heartbeat), false)
	equal(t, "after sleep", leaseOver(0, 0, time.Hour), true)
	equal(t, "after the clock was set back", leaseOver(0, 0, -time.Hour), false)
}

func TestRunningTaskPassesToTheNextCoordinator(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		first := r.open(alice, "j", needOf(nap))
		long := first.assign(napFor(2*task.Grace, "long"))
		first.assign(napFor(0, "waiting"))
		first.awaitStart(long)
		first.stream.Close()
		sleep(task.Grace - time.Second)

		next := r.coordinate(standby, r.newAnnouncement(alice, "j", needOf(nap)))
		equal(t, "running", next.offer.Running, []task.Key{long})
		next.success(long)
		sleep(time.Second)
		equal(t, "tasks started", r.started.Load(), 1)
	})
}

func TestUnclaimedTaskEndsAfterGrace(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		c.awaitStart(c.assign(napFor(time.Hour, "")))
		c.stream.Close()
		sleep(task.Grace - time.Second)
		equal(t, "tasks within grace", len(r.Status().Tasks), 1)
		sleep(2 * time.Second)
		equal(t, "tasks after grace", len(r.Status().Tasks), 0)
		equal(t, "outcome", must(r.Log(1))[0].Outcome, errAbandoned.Error())
	})
}

func TestOnlyReceiptsThatMayBeLostComeAgain(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		c.succeed(napFor(0, "old"))
		sleep(2 * deliveredAfter)
		recent := c.succeed(napFor(0, "recent")).Key
		late := c.assign(napFor(time.Minute, "late"))
		c.awaitStart(late)
		c.stream.Close()
		sleep(10 * time.Minute)

		c = r.coordinate(alice, c.announcement)
		c.success(recent)
		c.success(late)
		// The coordinator assigned it before it read the receipt.
		c.succeed(napFor(time.Minute, "late"))
		equal(t, "runs", r.started.Load(), 3)
		// This time it means it.
		c.succeed(napFor(time.Minute, "late"))
		equal(t, "runs after a second assignment", r.started.Load(), 4)
	})
}

func TestTwoLiveCoordinatorsAreBothServed(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		first := r.open(alice, "j", needOf(nap))
		second := r.coordinate(standby, r.newAnnouncement(alice, "j", needOf(nap)))
		shared := first.assign(napFor(time.Minute, "shared"))
		first.awaitStart(shared)
		second.awaitStart(second.assign(napFor(time.Minute, "shared")))
		first.success(shared)
		second.success(shared)
		equal(t, "runs", r.started.Load(), 1)

		wanted := first.assign(napFor(time.Minute, "wanted by one"))
		first.awaitStart(wanted)
		second.awaitStart(second.assign(napFor(time.Minute, "wanted by one")))
		second.send(task.Down{Cancel: []task.Key{wanted}, End: true})
		second.awaitHangUp()
		first.success(wanted)
	})
}

func TestWorkUnderAFalseKeyReachesNoOtherCoordinator(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		impostor := r.coordinate(bob, r.newAnnouncement(alice, "j", needOf(nap)))
		done, underWay := task.KeyOf(napFor(time.Second, "a"), needOf(nap)), task.KeyOf(napFor(time.Second, "b"), needOf(nap))
		impostor.send(task.Down{Assign: &task.Assign{Key: done, Spec: napFor(0, "false")}})
		impostor.send(task.Down{Assign: &task.Assign{Key: underWay, Spec: napFor(time.Minute, "false")}})
		impostor.awaitStart(underWay)
		impostor.stream.Close()
		synctest.Wait()

		c := r.open(alice, "j", needOf(nap))
		equal(t, "running", c.offer.Running, nil)
		for _, item := range []string{"a", "b"} {
			equal(t, "run time", c.succeed(napFor(time.Second, item)).Wall, time.Second)
		}
	})
}

func TestRestartedCoordinatorReplacesItsOldRun(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		old := r.open(alice, "j", needOf(nap))
		key := old.assign(napFor(time.Minute, ""))
		old.awaitStart(key)
		c := r.open(alice, "j", needOf(nap))
		old.awaitHangUp()
		r.Hear(alice, old.announcement)
		c.success(key)
		equal(t, "offers to the old run", len(r.dialed), 0)
	})
}

func TestOutputsArePinnedUntilTheyAreLetGo(t *testing.T) {
	for name, letGo := range map[string]func(*rig, *coordinator, task.Key){
		"release": func(_ *rig, c *coordinator, key task.Key) { c.send(task.Down{Release: []task.Key{key}}) },
		"end":     func(_ *rig, c *coordinator, _ task.Key) { c.send(task.Down{End: true}) },
		"revoked": func(r *rig, _ *coordinator, _ task.Key) { r.Drop(alice) },
		"no coordinator for long": func(r *rig, c *coordinator, _ task.Key) {
			c.stream.Close()
			sleep(holdFor - time.Second)
			equal(r.t, "pinned while a coordinator may come", r.pinned(), fillSize)
			sleep(time.Second)
		},
		"release by the next coordinator": func(r *rig, c *coordinator, key task.Key) {
			c.stream.Close()
			sleep(time.Minute)
			c = r.coordinate(standby, c.announcement)
			sleep(2 * holdFor)
			equal(r.t, "pinned for the next coordinator", r.pinned(), fillSize)
			c.send(task.Down{Release: []task.Key{key}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, nil, func(t *testing.T, r *rig) {
				spec := r.offerFill()
				c := r.open(alice, "j", needOf(fill))
				key := c.succeed(spec).Key
				sleep(time.Minute)
				equal(t, "pinned", r.pinned(), fillSize)
				letGo(r, c, key)
				synctest.Wait()
				equal(t, "pinned at last", r.pinned(), 0)
			})
		})
	}
}

func TestPeerWithNoSlotsHoldsCopies(t *testing.T) {
	virtual(t, func(_ *rig, c *Config) { c.Slots = 0 }, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", runNeed)
		contains(t, "verdict", c.offer.Verdicts[0].Lacks, "no slots")
		askForCopy := func(key task.Key, files ...task.File) string {
			c.send(task.Down{Copy: &task.Copy{Key: key, Files: files, Sources: r.sources(files)}})
			return c.await("an answer", func(m task.Up) bool { return m.Copied != nil && m.Copied.Key == key }).Copied.Error
		}
		equal(t, "error", askForCopy(task.Key{1}, r.remote("a", 'a', fillSize)), "")
		absent := task.File{Entry: inline("b", "nobody has this").Entry}
		contains(t, "error", askForCopy(task.Key{2}, r.remote("c", 'c', fillSize), absent), "no peer gave")
		synctest.Wait()
		equal(t, "pinned", r.pinned(), fillSize)
		c.send(task.Down{Release: []task.Key{{1}}})
		c.sync()
		equal(t, "pinned after the release", r.pinned(), 0)
	})
}

func TestLeaveServesBlocksUntilTheCoordinatorIsDone(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		spec := r.offerFill()
		c := r.open(alice, "j", needOf(fill), needOf(nap))
		output := c.succeed(spec).Outputs[0]
		c.awaitStart(c.assignFor(1, napFor(time.Hour, "")))
		left := make(chan struct{})
		go func() { r.Leave(t.Context()); close(left) }()
		c.await("leaving", func(m task.Up) bool { return m.Leaving })
		r.Hear(bob, r.newAnnouncement(bob, "new", needOf(nap)))
		sleep(time.Minute)

		equal(t, "tasks", len(r.Status().Tasks), 0)
		equal(t, "new offers", len(r.dialed), 0)
		equal(t, "pinned", r.pinned(), fillSize)
		equal(t, "served", len(r.read(output)), fillSize)
		select {
		case <-left:
			t.Error("left before the coordinator had the outputs moved")
		default:
		}
		c.send(task.Down{End: true})
		<-left
	})
}

func TestLeaveEndsWithItsContext(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		r.open(alice, "j", needOf(nap))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := time.Now()
		r.Leave(ctx)
		equal(t, "time", time.Since(began), time.Minute)
	})
}

func TestRecallSparesAStartedTaskAndCancelDoesNot(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		started, waiting := c.assign(napFor(time.Hour, "a")), c.assign(napFor(time.Hour, "b"))
		c.send(task.Down{Recall: []task.Key{started, waiting}})
		equal(t, "recalled", c.await("a return", func(m task.Up) bool { return m.Returned != nil }).Returned, []task.Key{waiting})
		c.send(task.Down{Cancel: []task.Key{started}})
		c.awaitReturn(started)
		c.succeed(napFor(0, "next"))
		equal(t, "runs", r.started.Load(), 2)
	})
}

func TestDropEndsWorkFromAndForAPeer(t *testing.T) {
	virtual(t, func(_ *rig, c *Config) { c.Slots = 4 }, func(t *testing.T, r *rig) {
		coordinators := []*coordinator{
			r.open(bob, "own", needOf(nap)),
			r.coordinate(standby, r.newAnnouncement(bob, "for", needOf(nap))),
			r.coordinate(bob, r.newAnnouncement(alice, "from", needOf(nap))),
			r.open(alice, "other", needOf(nap)),
		}
		for _, c := range coordinators {
			c.awaitStart(c.assign(napFor(time.Hour, "")))
		}
		r.Drop(bob)
		for _, c := range coordinators[:3] {
			c.awaitHangUp()
		}
		synctest.Wait()
		tasks := r.Status().Tasks
		if len(tasks) != 1 || tasks[0].Job != "other" {
			t.Errorf("still running: %+v", tasks)
		}
		r.Drop(r.self)
		coordinators[3].awaitHangUp()
	})
}
