package node_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/internal/testing/simnet"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

var failoverSeeds = flag.Uint64("failover-seeds", 3, "how many random fault schedules to try on a detached job")

const shortChain = `
steps:
  - {name: one, call: make, with: {word: x, takes: 2s, to: x}}
  - {name: two, call: use, with: {word: y, takes: 15s, from: x, to: y}}
  - {name: three, call: use, with: {word: z, takes: 1s, from: y, to: z}}
`

// addKeeper adds a member that is farther away than the last, which fixes the order of the keepers.
func (w *world) addKeeper(name string, slots int, adjust ...func(*node.Config)) *simPeer {
	w.link = simnet.Link{Latency: time.Duration(len(w.peers)) * 15 * time.Millisecond}
	defer func() { w.link = simnet.Link{} }()
	return w.add(name, slots, adjust...)
}

// addWorker adds a member that cannot keep jobs.
func (w *world) addWorker(name string, slots int) *simPeer {
	invitation, err := w.peers[0].Invite(node.InviteOptions{Role: "worker"})
	Must(w.t, err)
	worker := w.place(name, slots)
	Must(w.t, worker.Join(Context(w.t), invitation.Token))
	return worker
}

// detach submits a job, and checks who keeps it.
func (p *simPeer) detach(text, keepers string) *jobs.Job {
	t := p.world.t
	t.Helper()
	p.world.settle()
	job := Job(t, text)
	summary, err := p.Submit(Context(t), job, jobs.Options{Detach: true})
	Must(t, err)
	equal(t, "keepers", strings.Join(summary.Keepers, " "), keepers)
	return job
}

// awaitEnd returns once the chain's last task has ended, and its result has had time to spread.
func (w *world) awaitEnd() {
	w.t.Helper()
	Until(w.t, "the last task", func() bool { return w.count(w.ended, "z") > 0 })
	w.settle()
}

func (p *simPeer) restart() {
	p.crash()
	p.start()
}

func maxDisk(bytes int64) func(*node.Config) { return func(c *node.Config) { c.MaxDisk = bytes } }

func TestAJobThatFinishedWhileItsSubmitterWasAwayIsOnlyCollected(t *testing.T) {
	sleep, wake := func(p *simPeer) { p.machine.Cut() }, func(p *simPeer) { p.machine.Reconnect() }
	for name, test := range map[string]struct {
		leave, comeBack func(*simPeer)
		// away is how long it stays away after the end, and gone are the peers that leave meanwhile.
		away time.Duration
		gone []string
	}{
		"asleep":                           {sleep, wake, 0, nil},
		"asleep until its links time out":  {sleep, wake, time.Minute, nil},
		"asleep, and the worker has left":  {sleep, wake, time.Minute, []string{"a"}},
		"off":                              {(*simPeer).crash, (*simPeer).start, 0, nil},
		"off, and only one keeper remains": {(*simPeer).crash, (*simPeer).start, 0, []string{"a", "k1"}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				me := w.add("me", 0)
				others := []*simPeer{w.addKeeper("k1", 0), w.addKeeper("k2", 0), w.addWorker("a", 1)}
				job := me.detach(shortChain, "k1 k2")
				test.leave(me)
				w.awaitEnd()
				for _, p := range others {
					if slices.Contains(test.gone, p.config.Name) {
						p.crash()
					}
				}
				time.Sleep(test.away)
				test.comeBack(me)
				_, stdout := me.wait()
				equal(t, "stdout", len(stdout), len("x\ny\nz\n"))
				ranOnce(t, w, job)
			})
		})
	}
}

func TestASubmitterThatLearnsOfTheEndStopsItsOwnRuns(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		w.addKeeper("k1", 0)
		w.addKeeper("k2", 0)
		w.addWorker("a", 1)
		me.detach(`steps: [{call: make, with: {word: z, takes: 30s, to: z}}]`, "k1 k2")
		me.machine.Cut()
		w.awaitEnd()
		b := w.place("b", 1)
		invitation, err := me.Invite(node.InviteOptions{Role: "worker"})
		Must(t, err)
		w.net.Partition(me.machine, b.machine)
		me.machine.Reconnect()
		Must(t, b.Join(Context(t), invitation.Token))
		w.awaitRun("z", 2)
		w.net.Heal()
		me.wait()
		w.settle()
		equal(t, "tasks on the second worker", len(b.Status().Tasks), 0)
		equal(t, "runs that ended", w.count(w.ended, "z"), 1)
	})
}

func TestAFailedJobIsNotRunAgainEither(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		w.addKeeper("k1", 0)
		worker := w.addWorker("a", 1)
		job := me.detach(shortChain+"  - {call: make, with: {word: bad, takes: never, to: bad}, in: [x]}\n", "k1")
		me.crash()
		w.awaitEnd()
		worker.crash()
		me.start()
		if _, err := me.Wait(Context(t), "last", jobs.Watcher{}); !errors.Is(err, jobs.ErrTaskFailed) {
			t.Errorf("got %v, want %v", err, jobs.ErrTaskFailed)
		}
		ranOnce(t, w, job)
	})
}

func TestCancellingKeepsWhatOnlyAKeeperHas(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		k1, _, worker := w.addKeeper("k1", 0), w.addKeeper("k2", 0), w.addWorker("a", 1)
		job := me.detach(shortChain, "k1 k2")
		me.crash()
		w.awaitEnd()
		k1.crash()
		worker.crash()
		me.config.Visitor = true
		me.start()
		Must(t, me.Cancel(Context(t), "last"))
		if _, err := me.Wait(Context(t), "last", jobs.Watcher{}); err != nil && !errors.Is(err, jobs.ErrCancelled) {
			t.Fatal(err)
		}
		ranOnce(t, w, job)
	})
}

// manyResults has results of 40 times 20 kB.
const manyResults = `
steps:
  - {call: make, with: {word: x, takes: 12s, to: x}}
  - {each: 1..40, call: use, with: {word: "y{}", takes: 0s, from: x, to: "y{}"}, in: [x]}
  - {each: 1..40, call: make, with: {word: w, takes: 0s, to: "w{}"}, in: [x], keep: true}
  - {call: make, with: {word: z, takes: 1s, to: z}, in: ["w*"]}
`

func TestKeepersWithTooLittleDiskLeaveTheJobToOneWithRoom(t *testing.T) {
	for small := 1; small <= 2; small++ {
		t.Run(fmt.Sprint(small, " too small"), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				me := w.add("me", 0)
				for i := range small {
					w.addKeeper(fmt.Sprint("k", i+1), 0, maxDisk(300_000))
				}
				w.addKeeper(fmt.Sprint("k", small+1), 0)
				worker := w.addWorker("a", 1)
				job := me.detach(manyResults, "k1 k2")
				me.crash()
				time.Sleep(time.Duration(small-1) * 90 * time.Second)
				w.awaitEnd()
				worker.crash()
				me.start()
				me.wait()
				equal(t, "runs of the first task", w.count(w.started, "x"), 1)
				equal(t, "result", firstLine(t, job, "y40"), "x run 1")
			})
		})
	}
}

func TestKeepersThatMissedTheEndDoNotRunTheJobLater(t *testing.T) {
	for name, test := range map[string]struct {
		// between is what happens after the cancel, and before the last keeper comes back.
		between func(w *world, me, k1, witness *simPeer)
	}{
		"the submitter is there": {func(_ *world, _, _, witness *simPeer) { witness.crash() }},
		"only a worker knows": {func(_ *world, me, _, witness *simPeer) {
			me.crash()
			witness.restart()
		}},
		"only a keeper knows, which came back before the submitter left": {func(w *world, me, k1, witness *simPeer) {
			witness.crash()
			k1.start()
			w.settle()
			me.crash()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				me := w.add("me", 0)
				k1, k2, witness := w.addKeeper("k1", 0), w.addKeeper("k2", 0), w.addWorker("witness", 0)
				worker := w.addWorker("a", 1)
				me.detach(shortChain, "k1 k2")
				w.awaitRun("x", 1)
				worker.crash()
				k1.crash()
				k2.crash()
				Must(t, me.Cancel(Context(t), "last"))
				before := w.count(w.started, "x") + w.count(w.started, "y")
				test.between(w, me, k1, witness)
				k2.config.Slots = 1
				k2.start()
				time.Sleep(20 * time.Second)
				equal(t, "runs", w.count(w.started, "x")+w.count(w.started, "y"), before)
				equal(t, "room that the job takes", k2.Reserved(), 0)
			})
		})
	}
}

const longChain = `
steps:
  - {name: one, call: make, with: {word: x, takes: 2s, to: x}}
  - {name: two, call: use, with: {word: y, takes: 100s, from: x, to: y}}
  - {name: three, call: use, with: {word: z, takes: 1s, from: y, to: z}}
`

func TestALostKeeperIsReplacedByOneThatCanFinishTheJob(t *testing.T) {
	for name, bySubmitter := range map[string]bool{"by the submitter, with a new member": true, "by the other keeper": false} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				me := w.add("me", 0)
				k1, k2, worker := w.addKeeper("k1", 0), w.addKeeper("k2", 0), w.addWorker("a", 1)
				if !bySubmitter {
					w.addKeeper("k3", 0)
				}
				job := me.detach(longChain, "k1 k2")
				w.awaitRun("y", 1)
				if k1.crash(); bySubmitter {
					w.addKeeper("k3", 0)
				} else {
					me.crash()
				}
				time.Sleep(85 * time.Second)
				me.crash()
				k2.crash()
				w.awaitEnd()
				worker.crash()
				me.start()
				report, _ := me.wait()
				equal(t, "the last keeper", report.Keepers[len(report.Keepers)-1], "k3")
				ranOnce(t, w, job)
			})
		})
	}
}

func TestAKeeperThatWasAwayLearnsOfItsReplacement(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		k1, worker := w.addKeeper("k1", 0), w.addWorker("a", 1)
		job := me.detach(longChain, "k1")
		k1.crash()
		w.addKeeper("k2", 0)
		time.Sleep(85 * time.Second)
		me.crash()
		w.awaitEnd()
		k1.start()
		time.Sleep(20 * time.Second)
		worker.crash()
		me.start()
		me.wait()
		ranOnce(t, w, job)
	})
}

func TestAKeepersJournalCountsAgainstItsDiskLimit(t *testing.T) {
	const tasks, receipt = 200, 200
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		small, large := w.addKeeper("k1", 0, maxDisk(60_000)), w.addKeeper("k2", 0)
		w.addWorker("a", 4)
		me.detach(fmt.Sprintf(`
steps:
  - {each: 1..%d, call: make, with: {word: x, takes: 0s, to: "x{}"}}
  - {call: make, with: {word: z, takes: 15s, to: z}, in: ["x*"]}
`, tasks), "k1 k2")
		w.awaitRun("z", 1)
		w.settle()
		if used := small.Status().DiskUsed; used > 60_000 || small.Reserved() == 0 || small.Reserved() >= large.Reserved() {
			t.Errorf("the small keeper uses %d bytes, %d for the journal; the other's journal takes %d", used, small.Reserved(), large.Reserved())
		}
		me.crash()
		w.awaitEnd()
		large.restart()
		w.settle()
		if room := large.Reserved(); room < tasks*receipt {
			t.Errorf("after a restart, the journal of %d tasks counts for %d bytes", tasks, room)
		}
		me.start()
		me.wait()
		w.settle()
		equal(t, "room taken after collection", small.Reserved()+large.Reserved(), 0)
	})
}

func TestRandomFaultsOfADetachedJobsHolders(t *testing.T) {
	for seed := range *failoverSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				random := rand.New(rand.NewPCG(seed, 0))
				me := w.add("me", 0)
				w.addKeeper("k1", 0)
				w.addKeeper("k2", 0)
				w.addWorker("a", 1)
				w.addWorker("b", 1)
				job := me.detach(`
steps:
  - {each: 1..4, call: make, with: {word: "x{}", takes: 8s, to: "x{}"}, keep: true}
  - {each: 1..4, call: use, with: {word: "y{}", takes: 8s, from: "x{}", to: "y{}"}}
`, "k1 k2")
				off := map[*simPeer]bool{}
				for range 8 {
					p, other := w.peers[random.IntN(len(w.peers))], w.peers[random.IntN(len(w.peers))]
					fault := []string{"sleep", "crash", "partition", "heal"}[random.IntN(4)]
					t.Log(fault, p.config.Name, other.config.Name)
					switch {
					case off[p]:
						p.start()
						off[p] = false
					case fault == "sleep":
						p.machine.Cut()
					case fault == "crash":
						p.crash()
						off[p] = true
					case fault == "partition":
						w.net.Partition(p.machine, other.machine)
					default:
						w.net.Heal()
						p.machine.Reconnect()
					}
					time.Sleep(time.Duration(random.IntN(15_000)) * time.Millisecond)
				}
				w.net.Heal()
				for _, p := range w.peers {
					if p.machine.Reconnect(); off[p] {
						p.start()
					}
				}
				me.wait()
				for item := 1; item <= 4; item++ {
					equal(t, "version read", firstLine(t, job, fmt.Sprint("y", item)), firstLine(t, job, fmt.Sprint("x", item)))
				}
				Until(t, "all peers to let go of the job", func() bool {
					return !slices.ContainsFunc(w.peers, func(p *simPeer) bool { return p.Reserved() > 0 || len(p.Status().Tasks) > 0 })
				})
			})
		})
	}
}
