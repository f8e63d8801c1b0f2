package executor

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/home"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

func TestLowerLimitsEndNoRunningTask(t *testing.T) {
	virtual(t, func(_ *rig, c *Config) { c.Slots = 2 }, func(t *testing.T, r *rig) {
		wide := needOf(nap)
		wide.CPUs = 2
		announcement := r.newAnnouncement(alice, "j", wide, needOf(nap))
		announcement.Features = task.Features{task.FeatureRevision}
		c := r.coordinate(alice, announcement)
		started := c.assign(napFor(time.Minute, "a"))
		c.awaitStart(started)
		waiting := c.assign(napFor(0, "b"))
		c.sync()

		r.SetLimits(1, 0)
		c.awaitReturn(waiting)
		offer := c.await("a revision", func(m task.Up) bool { return m.Revised != nil }).Revised
		equal(t, "slots", offer.Slots, 1)
		equal(t, "verdicts", []string{offer.Verdicts[0].Lacks, offer.Verdicts[1].Lacks}, []string{"has too few slots: 1, for a task of 2 cpus", ""})
		c.awaitReturn(c.assign(napFor(0, "on its way")))
		c.success(started)
		c.success(c.assignFor(1, napFor(0, "narrow")))
	})
}

func TestFirstReleaseGetsANewOfferOnceNothingRuns(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		busy := func() string { return *c.await("busy", func(m task.Up) bool { return m.Busy != nil }).Busy }
		started := c.assign(napFor(time.Hour, "a"))
		c.awaitStart(started)
		r.SetLimits(4, 0)
		equal(t, "busy", busy(), changingLimits)
		equal(t, "busy after a while", busy(), "")
		equal(t, "new streams", len(r.dialed), 0)
	})
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		started := c.assign(napFor(3*time.Second, "a"))
		c.awaitStart(started)
		r.SetLimits(4, 0)
		c.success(started)
		again := r.coordinate(alice, c.announcement)
		equal(t, "slots", again.offer.Slots, 4)
		again.success(started)
		c.awaitHangUp()
	})
}

func TestAfterRunningWaitsOnlyForEarlierTasks(t *testing.T) {
	virtual(t, func(_ *rig, c *Config) { c.Slots = 2 }, func(t *testing.T, r *rig) {
		c, began := r.open(alice, "j", needOf(nap)), time.Now()
		c.awaitStart(c.assign(napFor(time.Minute, "earlier")))
		ctx, done := context.WithCancel(t.Context())
		r.AfterRunning(done)
		c.awaitStart(c.assign(napFor(time.Hour, "later")))
		<-ctx.Done()
		equal(t, "wait", time.Since(began).Truncate(time.Second), time.Minute)
	})
}

func TestAnEarlierDiskLimitIsOnlyForRunningTasks(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		c.awaitStart(c.assign(napFor(time.Hour, "earlier")))
		r.AfterRunning(r.config.Store.SetMaxBytes(fillSize * 3 / 2))
		askForCopy := func(name byte) string {
			files := []task.File{r.remote("file", name, fillSize)}
			c.send(task.Down{Copy: &task.Copy{Key: task.Key{name}, Files: files, Sources: r.sources(files)}})
			return c.await("an answer", func(m task.Up) bool { return m.Copied != nil }).Copied.Error
		}
		equal(t, "a copy that fits", askForCopy('a'), "")
		contains(t, "one that does not", askForCopy('b'), "limit is now")

		later := napFor(0, "later")
		later.Inputs = append(later.Inputs, r.remote("input", 'c', fillSize))
		c.assign(later)
		sleep(time.Minute)
		equal(t, "pinned", r.pinned(), fillSize)
	})
}

func TestADrainWaitsForACoordinatorThatHasJustGoneSilent(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		key := c.assign(napFor(3*time.Second, "a"))
		c.awaitStart(key)
		r.SetDraining(true)
		sleep(2 * time.Second)
		c.silent.Store(true)
		c.success(key)
		sleep(time.Second)
		equal(t, "jobs that it waits for", len(r.Drainage().Uncollected), 1)
		c.silent.Store(false)
		sleep(2 * task.Heartbeat)
		equal(t, "jobs that it waits for after a heartbeat", len(r.Drainage().Uncollected), 0)
	})
}

func withMembers(_ *rig, c *Config) {
	c.Members = func() map[peer.ID]string {
		return map[peer.ID]string{alice: "alice", bob: "twin", standby: "twin", volunteer: c.Name}
	}
}

func TestCreditOfARunningTaskIsStored(t *testing.T) {
	virtual(t, withMembers, func(t *testing.T, r *rig) {
		c := r.open(alice, "j", needOf(nap))
		key := c.assign(napFor(time.Minute, "a"))
		c.awaitStart(key)
		r.mu.Lock()
		running := r.running[0]
		r.mu.Unlock()
		r.credit(running, 5*time.Second, false)
		sleep(creditEvery)
		synctest.Wait()
		stored, _, _ := home.Load[[]Gift](r.config.Home, ledgerName, ledgerVersion)
		equal(t, "stored", stored, []Gift{{ID: alice, Name: "alice", CPU: 5 * time.Second}})
		c.success(key)
		r.credit(running, time.Hour, false)
		equal(t, "at its end", r.Status().Gifts, []Gift{{ID: alice, Name: "alice", Tasks: 1, CPU: 5 * time.Second}})
	})
}

func TestLedgerStartsFromTheLog(t *testing.T) {
	dir := t.TempDir()
	e := openTestLog(dir)
	e.log.add(LogEntry{Running: Running{Submitter: "me"}, CPU: time.Hour}, 0)
	for i, name := range []string{"alice", "twin", "gone", "alice"} {
		cpu := time.Duration(i+1) * time.Second
		e.log.add(LogEntry{Running: Running{Submitter: name}, CPU: cpu}, cpu)
	}
	e.log.given += time.Minute // of entries that the log has dropped
	e.config = Config{Home: dir, Name: "me"}
	withMembers(nil, &e.config)
	for range 2 {
		if err := e.openLedger(); err != nil {
			t.Fatal(err)
		}
		gifts, total := e.given()
		equal(t, "total", total, 70*time.Second)
		equal(t, "gifts", gifts, []Gift{{CPU: time.Minute}, {alice, "alice", 2, 5 * time.Second}, {"", "gone", 1, 3 * time.Second}, {"", "twin", 1, 2 * time.Second}})
		e.ledger.save(dir, nil)
	}
}

func TestLedgerIsBoundedAndLosesNothing(t *testing.T) {
	const count = maxGifts + 50
	e := &Executor{ledger: ledger{gifts: map[giftKey]*Gift{}}}
	for i := range count {
		e.ledger.add(Gift{ID: peer.ID(strconv.Itoa(i)), Name: "namesake", Tasks: 1, CPU: time.Duration(count - i)})
	}
	gifts, total := e.given()
	equal(t, "gifts", len(gifts), maxGifts)
	equal(t, "total", total, count*(count+1)/2)
	equal(t, "the largest is kept", slices.Contains(gifts, Gift{"0", "namesake", 1, count}), true)
}
