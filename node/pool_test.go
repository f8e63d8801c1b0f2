package node_test

import (
	"errors"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/internal/p2p/pool"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

var poolSize = flag.Int("pool-size", 8, "how many peers the cost of watching a pool is measured with")

const quickAndEndless = `
name: study
steps:
  - {name: quick, call: make, with: {word: x, takes: 1s, to: x}}
  - {name: first, call: use, with: {word: y, takes: 1s, from: x, to: y}}
  - {name: endless, call: use, with: {word: z, takes: 10h, from: x, to: z}}
`

func (p *simPeer) look(fresh bool) pool.View {
	view, err := pool.Of(p.Node).Look(p.world.t.Context(), fresh)
	Must(p.world.t, err)
	return view
}

func (p *simPeer) overrule(job string) (registry.Overruling, error) {
	return registry.Of(p.Node).Overrule(p.world.t.Context(), job, p.look(true).Jobs)
}

// wasCancelledBy collects the peer's last job, which must have kept its finished result.
func (p *simPeer) wasCancelledBy(name string) {
	t := p.world.t
	t.Helper()
	report, err := p.Wait(Context(t), "last", jobs.Watcher{})
	if !errors.Is(err, jobs.ErrCancelled) || err.Error() != "the job was cancelled by "+name {
		t.Fatalf("the job ended with: %v", err)
	}
	equal(t, "cancelled by", report.CancelledBy, name)
	equal(t, "results", fmt.Sprint(report.Results), "[y]")
}

func TestTheFounderCancelsADetachedJob(t *testing.T) {
	stay := func(*simPeer) {}
	for name, test := range map[string]struct{ leave, comeBack func(*simPeer) }{
		"its submitter is on":     {stay, stay},
		"its submitter is off":    {(*simPeer).crash, (*simPeer).start},
		"its submitter is asleep": {func(p *simPeer) { p.machine.Cut() }, func(p *simPeer) { p.machine.Reconnect() }},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				boss := w.addKeeper("boss", 0)
				bob, _, worker := w.addKeeper("bob", 0), w.addKeeper("k", 0), w.addWorker("w", 2)
				bob.detach(quickAndEndless, "boss k")
				w.awaitRun("z", 1)
				w.settle()
				test.leave(bob)
				time.Sleep(time.Minute)
				listed := worker.look(true).Jobs
				equal(t, "jobs", len(listed), 1)
				job := listed[0]
				equal(t, "the job", fmt.Sprintln(job.Name, job.Submitter, job.State, job.Counts), "study bob running {3 1 2 0}\n")

				cancelled := time.Now()
				result, err := boss.overrule(job.ID)
				Must(t, err)
				equal(t, "told", result.Told, name == "its submitter is on")
				time.Sleep(time.Minute)
				equal(t, "tasks", len(worker.Status().Tasks), 0)
				equal(t, "jobs", len(worker.look(true).Jobs), 0)

				runs := w.count(w.started, "z")
				test.comeBack(bob)
				bob.wasCancelledBy("boss")
				equal(t, "runs", w.count(w.started, "z"), runs)
				status, err := registry.Of(bob.Node).Status(Context(t), "last")
				Must(t, err)
				if took, want := status.Took(time.Now()), cancelled.Sub(status.Submitted); (took - want).Abs() > 5*time.Second {
					t.Errorf("it took %v, and was cancelled after %v", took, want)
				}
			})
		})
	}
}

func TestAnOrderOutlastsItsSignerAndReachesASubmitterThatWasOff(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		boss, bob, worker := w.add("boss", 0), w.add("bob", 0), w.addWorker("w", 2)
		bob.submit(quickAndEndless, jobs.Options{})
		w.awaitRun("z", 1)
		w.settle()
		id := boss.look(true).Jobs[0].ID
		bob.crash()
		result, err := boss.overrule(id)
		Must(t, err)
		equal(t, "told", result.Told, false)
		w.settle()
		equal(t, "tasks", len(worker.Status().Tasks), 0)

		boss.crash()
		worker.restart()
		bob.start()
		bob.wasCancelledBy("boss")
		equal(t, "runs", w.count(w.started, "z"), 1)

		bob.submit(shortChain, jobs.Options{})
		bob.wait()
	})
}

func TestWatchingThePoolCostsLittle(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for i := range *poolSize {
			w.add(fmt.Sprint("peer", i), 0)
		}
		watcher := w.peers[1]
		watcher.look(true) // it connects to all
		time.Sleep(time.Minute)
		// Both spans end before the DHT's refresh at ten minutes, which would drown what is measured.
		traffic := func(span time.Duration, everySecond func()) float64 {
			sent, received := watcher.machine.Traffic()
			for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(time.Second) {
				everySecond()
			}
			sentNow, receivedNow := watcher.machine.Traffic()
			return float64(sentNow-sent+receivedNow-received) / span.Seconds()
		}
		unwatched, oldest := traffic(2*time.Minute, func() {}), 0
		watched := traffic(5*time.Minute, func() {
			for _, load := range watcher.look(false).Loads {
				if oldest = max(oldest, load.AgeSeconds); !load.Answered {
					t.Fatalf("a peer's state is %q", load.State)
				}
			}
		})
		t.Logf("the watcher sends and receives %.0f B/s, and %.0f B/s while it polls; the oldest answer was %d s old", unwatched, watched, oldest)
		if watched-unwatched >= 200 || oldest > 3**poolSize {
			t.Error("that is too much, or too old")
		}
	})
}
