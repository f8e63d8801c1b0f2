package node_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

const oneLongTask = `steps: [{name: s, call: make, with: {word: x, takes: 30s, to: x}}]`

func TestASilentPeersTaskMovesAndItsLateResultCountsOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		w.add("a", 1)
		w.add("b", 1)
		job := me.submit(oneLongTask, jobs.Options{})
		sleeper := w.awaitRun("x", 1)
		time.Sleep(time.Second)
		sleeper.machine.Cut()
		fell := time.Now()
		w.awaitRun("x", 2)
		within(t, "moving the task", fell, 10*time.Second)

		time.Sleep(22 * time.Second) // its own run ends meanwhile
		sleeper.machine.Reconnect()
		report, stdout := me.wait()
		equal(t, "stdout", stdout, "x\n")
		run := map[bool]int{true: 1, false: 2}[report.Tasks[0].Peer == sleeper.config.Name]
		equal(t, "result", firstLine(t, job, "x"), fmt.Sprint("x run ", run))

		me.submit(`steps: [{name: s, call: make, with: {word: y, takes: 0s, to: y}, where: {name: `+sleeper.config.Name+`}}]`, jobs.Options{WaitForPeers: true})
		me.wait()
	})
}

func TestAPeerThatJoinsInMidJobGetsWorkAtOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		w.add("a", 1)
		me.submit(`steps: [{name: s, each: 1..4, call: make, with: {word: x, takes: 20s, to: "x{}"}}]`, jobs.Options{})
		w.awaitRun("x", 1)
		time.Sleep(7 * time.Second)
		joined := time.Now()
		w.add("late", 1)
		equal(t, "second runner", w.awaitRun("x", 2).config.Name, "late")
		within(t, "getting work", joined, 2*time.Second)
		me.wait()
	})
}

// In heldBack, x is read at once and again much later. Its maker gives other bytes each time.
const heldBack = `
steps:
  - {name: make, call: make, with: {word: x, takes: 1s, to: x}, where: {kind: maker}, copies: %d}
  - {name: other, call: make, with: {word: other, takes: 1s, to: other}, where: {name: b}}
  - {name: early, call: use, with: {word: early, takes: 0s, from: x, to: early}, where: {name: b}}
  - {name: gate, call: use, with: {word: gate, takes: 20s, from: other, to: gate}, in: [early], where: {name: b}}
  - {name: late, call: use, with: {word: late, takes: 0s, from: x, to: late}, in: [gate], where: {name: c}}
`

func TestWhenAMakerGoes(t *testing.T) {
	for name, test := range map[string]struct {
		copies int
		leave  func(*simPeer)
		runs   int
	}{
		"a lost output is made again, with all that was built on the old one": {1, (*simPeer).crash, 2},
		"a second copy spares that": {2, (*simPeer).crash, 1},
		"so does a graceful leave":  {1, (*simPeer).stop, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				me := w.add("me", 0)
				maker := w.add("a", 1, labelled("maker"))
				w.add("b", 1)
				w.add("c", 1)
				job := me.submit(fmt.Sprintf(heldBack, test.copies), jobs.Options{})
				w.awaitRun("gate", 1)
				test.leave(maker)
				w.add("d", 1, labelled("maker"))
				me.wait()
				equal(t, "runs of the maker's task", w.count(w.started, "x"), test.runs)
				equal(t, "runs of the task that read the old version", w.count(w.started, "early"), test.runs)
				equal(t, "runs of an unrelated task", w.count(w.started, "other"), 1)
				equal(t, "result", firstLine(t, job, "late"), fmt.Sprint("x run ", test.runs))
			})
		})
	}
}

const twoSteps = `
steps:
  - {name: one, call: make, with: {word: x, takes: 5s, to: x}}
  - {name: two, call: use, with: {word: y, takes: 40s, from: x, to: y}}
  - {name: three, call: use, with: {word: z, takes: 1s, from: y, to: z}}
`

func ranOnce(t *testing.T, w *world, job *jobs.Job) {
	t.Helper()
	for _, word := range []string{"x", "y", "z"} {
		equal(t, "runs of "+word, w.count(w.started, word), 1)
	}
	equal(t, "result", firstLine(t, job, "z"), "x run 1")
}

func TestAJobGoesOnWhenItsCoordinatorRestarts(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		w.add("a", 1)
		job := me.submit(twoSteps, jobs.Options{KeepOrder: true})
		w.awaitRun("y", 1)
		me.crash()
		time.Sleep(15 * time.Second)
		me.start()
		w.awaitRun("z", 1)
		_, stdout := me.wait()
		equal(t, "stdout", stdout, "x\ny\nz\n")
		ranOnce(t, w, job)
	})
}

// detached starts a job that two keepers hold and a worker runs, and returns the keepers in order.
func detached(t *testing.T, w *world) (me *simPeer, keepers []*simPeer, job *jobs.Job) {
	me = w.add("me", 0)
	byName := map[string]*simPeer{"k1": w.add("k1", 0), "k2": w.add("k2", 0)}
	invitation, err := me.Invite(node.InviteOptions{Role: "worker"})
	Must(t, err)
	worker := w.place("a", 1)
	Must(t, worker.Join(Context(t), invitation.Token))
	job = me.submit(twoSteps, jobs.Options{Detach: true})
	listed, err := me.Jobs(Context(t))
	Must(t, err)
	equal(t, "keepers", len(listed[0].Keepers), 2)
	for _, name := range listed[0].Keepers {
		keepers = append(keepers, byName[name])
	}
	return me, keepers, job
}

func TestKeepersCarryOnInTurn(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me, keepers, job := detached(t, w)
		me.crash()
		w.awaitRun("y", 1)
		time.Sleep(2 * time.Second)
		keepers[0].crash()
		worker := w.awaitRun("z", 1)
		w.settle()
		worker.crash() // the results must not depend on the worker either

		me.start()
		me.wait()
		ranOnce(t, w, job)
	})
}

func TestAVisitorLooksOnAndCancels(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me, keepers, _ := detached(t, w)
		me.stop()
		worker := w.awaitRun("y", 1)
		me.config.Visitor = true
		me.start()
		report, err := me.Report(Context(t), "last")
		Must(t, err)
		equal(t, "coordinator", report.Coordinator, keepers[0].config.Name)
		equal(t, "first task", report.Tasks[0].State, jobs.Done)
		holds, err := me.Why(Context(t), "last")
		Must(t, err)
		equal(t, "last hold", holds[len(holds)-1].Reason, "waits for the tasks that write its inputs")

		Must(t, me.Cancel(Context(t), "last"))
		me.stop()
		w.settle()
		equal(t, "tasks on the worker", len(worker.Status().Tasks), 0)
		time.Sleep(time.Minute)
		equal(t, "runs of the cancelled task", w.count(w.started, "y"), 1)
		equal(t, "runs of the next", w.count(w.started, "z"), 0)
	})
}

func TestACancelEndsTasksThatRunForNoCoordinator(t *testing.T) {
	for name, detach := range map[string]bool{"submitter": false, "keeper": true} {
		t.Run("without its "+name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				me, keeper := w.add("me", 0), w.add("keeper", 0)
				invitation, err := me.Invite(node.InviteOptions{Role: "worker"})
				Must(t, err)
				worker := w.place("a", 1)
				Must(t, worker.Join(Context(t), invitation.Token))
				me.submit(`steps: [{name: s, call: make, with: {word: x, takes: 1h, to: x}}]`, jobs.Options{Detach: detach})
				w.awaitRun("x", 1)
				w.settle()
				keeper.crash()
				me.crash()
				time.Sleep(15 * time.Second)
				equal(t, "tasks before", len(worker.Status().Tasks), 1)

				me.config.Visitor = true
				me.start()
				Must(t, me.Cancel(Context(t), "last"))
				me.stop()
				w.settle()
				equal(t, "tasks after", len(worker.Status().Tasks), 0)
			})
		})
	}
}

func TestTheSubmitterTakesItsJobBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me, _, job := detached(t, w)
		me.stop()
		w.awaitRun("y", 1)
		me.start()
		report, _ := me.wait()
		equal(t, "coordinator", report.Coordinator, "me")
		ranOnce(t, w, job)
	})
}

func TestTwoCoordinatorsDoNoHarm(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		a := w.add("a", 1)
		w.add("b", 1)
		job := me.submit(`
steps:
  - {name: one, each: 1..4, call: make, with: {word: "x{}", takes: 20s, to: "x{}"}, keep: true}
  - {name: two, each: 1..4, call: use, with: {word: "y{}", takes: 20s, from: "x{}", to: "y{}"}}
`, jobs.Options{Detach: true})
		w.net.Partition(me.machine, a.machine)
		Until(t, "both sides to run the same task", func() bool { return w.count(w.ended, "x1")+w.count(w.ended, "x2") > 2 })
		w.net.Heal()
		me.wait()
		for item := range 4 {
			equal(t, "version read", firstLine(t, job, fmt.Sprint("y", item+1)), firstLine(t, job, fmt.Sprint("x", item+1)))
		}
	})
}

func TestWhyNamesEachPeersReason(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		w.add("plain", 1)
		paused := w.add("paused", 1, labelled("maker"))
		Must(t, paused.Pause(0))
		me.submit(`steps: [{name: s, call: make, with: {word: x, takes: 0s, to: x}, where: {kind: maker}}]`, jobs.Options{})
		time.Sleep(time.Minute) // far past the time in which an impossible job is refused
		holds, err := me.Why(Context(t), "last")
		Must(t, err)
		reasons := map[string]error{}
		for _, pr := range holds[0].Peers {
			reasons[pr.Peer] = fmt.Errorf("%s", pr.Reason)
		}
		failsWith(t, reasons["plain"], nil, "kind")
		failsWith(t, reasons["paused"], nil, "paused")
		Must(t, paused.Resume())
		me.wait()
	})
}

func TestSmallOutputsOutliveTheirMakerHoweverManyATaskReads(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me, maker := w.add("me", 0), w.add("a", 1)
		Must(t, node.Register(maker.Node, "small", func(_ context.Context, n int) (string, error) { return fmt.Sprintf("%4000d", n), nil }))
		w.add("b", 1)
		// So many readers leave each of them room for only some of the files in its message.
		me.submit(`
steps:
  - {each: 1..100, call: small, with: {input: "{}", result: "small/{}"}}
  - {call: make, with: {word: gate, takes: 20s, to: gate}, in: [small], where: {name: b}}
  - {each: 1..90, call: make, with: {word: read, takes: 0s, to: "got{}"}, in: [gate, "small/*"], where: {name: b}}
`, jobs.Options{})
		w.awaitRun("gate", 1)
		maker.crash()
		me.wait()
	})
}
