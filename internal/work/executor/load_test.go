package executor

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

// openSharing is open for a coordinator that understands loads.
func (r *rig) openSharing(submitter peer.ID, job string, needs ...task.Need) *coordinator {
	announcement := r.newAnnouncement(submitter, job, needs...)
	announcement.Features = task.Features{task.FeatureLoad}
	return r.coordinate(submitter, announcement)
}

func (c *coordinator) load() task.Load {
	return *c.await("the load", func(m task.Up) bool { return m.Load != nil }).Load
}

func TestLoadNamesWhatIsShortAndWhoHoldsIt(t *testing.T) {
	virtual(t, func(_ *rig, c *Config) { c.Slots, c.MaxMemory = 4, 8<<30 }, func(t *testing.T, r *rig) {
		large := needOf(nap)
		large.Memory = 5 << 30
		early, old := r.openSharing(bob, "early", needOf(nap), large), r.open(bob, "old", large)
		equal(t, "the load of an idle peer", *early.offer.Load, task.Load{Short: []task.Shortage{{Need: 1, Room: 1}}})
		holder := r.open(alice, "holder", large)
		holder.awaitStart(holder.assign(napFor(time.Minute, "")))

		// A task that lands behind work that its coordinator did not know of brings the news at once.
		began := time.Now()
		early.assignFor(1, napFor(0, ""))
		want := task.Load{Slots: 1, Short: []task.Shortage{{Room: 1}, {Need: 1}}, Holder: task.Holder{Job: "holder", Name: "the holder", Submitter: "alice"}}
		equal(t, "the load", early.load(), want)
		equal(t, "the delay", time.Since(began), 0)

		sleep(time.Minute)
		equal(t, "the load afterwards", early.load(), *early.offer.Load)
		equal(t, "messages to a coordinator of the first release", len(old.up), 0)
	})
}

func TestLoadCostsLittleHoweverManyJobsListen(t *testing.T) {
	for _, jobs := range []int{2, 40} {
		virtual(t, func(_ *rig, c *Config) { c.Slots = 4 }, func(t *testing.T, r *rig) {
			var all []*coordinator
			for i := range jobs {
				all = append(all, r.openSharing([]peer.ID{alice, bob}[i%2], fmt.Sprintf("%040d", i), needOf(nap)))
			}
			const seconds = 300
			for second := range seconds {
				for i := range 1 + second%4 {
					all[(second+i/3)%jobs].assign(napFor(1500*time.Millisecond, strconv.Itoa(4*second+i)))
				}
				sleep(time.Second)
			}
			bytes := 0
			for _, c := range all {
				c.sync()
				for _, message := range c.ahead {
					if message.Load != nil {
						bytes += len(wire.Marshal(message))
					}
				}
			}
			if t.Logf("%d jobs: %d B/s", jobs, bytes/seconds); bytes == 0 || bytes/seconds >= 200 {
				t.Error("that is not between 0 and 200")
			}
		})
	}
}

func TestAJobThatWantsATurnIsInvitedAndTheSlotIsKept(t *testing.T) {
	virtual(t, nil, func(t *testing.T, r *rig) {
		r.open(alice, "bulk", needOf(nap)).flood(0, 10, 20*time.Second)
		c, began := r.openSharing(bob, "small", needOf(nap)), time.Now()
		c.send(task.Down{Want: &task.Want{More: true}})
		invited := func() { c.await("an invitation", func(m task.Up) bool { return m.Invited != nil }) }
		invited()
		spec := napFor(time.Second, "")
		spec.Inputs = []task.File{r.remote("in", 'a', 100_000)}
		c.succeed(spec)
		equal(t, "the time to its result", time.Since(began).Truncate(time.Second), 21*time.Second)
		invited()
		c.send(task.Down{Want: &task.Want{}})
		c.sync()
		equal(t, "slots after a refusal", r.slotsByJob(), map[string]int{"bulk": 1})

		c.send(task.Down{Want: &task.Want{Need: 7}})
		c.awaitHangUp()
	})
}

func TestPriorityChangesWhileAJobRuns(t *testing.T) {
	virtual(t, func(_ *rig, c *Config) { c.Slots = 4 }, func(t *testing.T, r *rig) {
		r.open(alice, "a1", needOf(nap)).flood(0, 60, time.Second)
		second := r.open(alice, "a2", needOf(nap))
		second.flood(0, 60, time.Second)
		r.open(bob, "b", needOf(nap)).flood(0, 60, time.Second)
		sleep(time.Second / 2)
		for priority, job := range map[int]string{1: "a2", -1: "a1"} {
			second.send(task.Down{Priority: &priority})
			sleep(2 * time.Second)
			equal(t, "slots", r.slotsByJob(), map[string]int{job: 2, "b": 2})
		}
	})
}

func TestOnlyATaskThatSavesYieldsToAMemberWhoIsFarBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, endless := newGoRig(t, func(_ *rig, c *Config) { c.Slots = 2 }), jobs.Function{Name: "endless"}
		r.register(endless, func(ctx context.Context, in *Invocation) error {
			for ticks := time.Tick(time.Minute); ; {
				select {
				case now := <-ticks:
					in.Save([]byte(now.String()))
				case <-ctx.Done():
					return nil
				}
			}
		})
		c := r.saving(alice, needOf(endless), needOf(nap))
		saves := c.assign(task.Spec{Step: "endless"})
		c.awaitStart(c.assignFor(1, napFor(time.Hour, "saves nothing")))
		r.open(bob, "late", needOf(nap)).flood(0, 2, time.Hour)
		sleep(9 * time.Minute)
		equal(t, "slots at first", r.slotsByJob(), map[string]int{"job": 2})
		sleep(2 * time.Minute)
		c.awaitReturn(saves)
		equal(t, "slots later", r.slotsByJob(), map[string]int{"job": 1, "late": 1})
	})
}
