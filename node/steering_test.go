package node_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/api/client"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func TestAHoldReachesWhoeverCoordinatesADetachedJob(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		worker, me := w.add("worker", 1), w.add("me", 0)
		keepers := []*simPeer{w.add("k1", 0), w.add("k2", 0)}
		w.settle()
		me.submit(sleeps("bulk", 50, "20s", ""), jobs.Options{Detach: true})
		w.awaitRun("bulk1", 1)
		keepers[0].stop()
		_, err := client.InProcess(me.Node).Hold(Context(t), "last")
		Must(t, err)
		me.crash()
		// This keeper was off, and has it from another.
		keepers[0].start()
		w.settle()
		keepers[1].crash()
		time.Sleep(2 * time.Minute)
		equal(t, "runs of the first task", w.count(w.ended, "bulk1"), 1)
		equal(t, "runs of the next", w.count(w.started, "bulk2"), 0)

		// A command with no daemon releases it, and goes.
		me.config.Visitor = true
		me.start()
		_, err = client.InProcess(me.Node).Release(Context(t), "last")
		Must(t, err)
		me.stop()
		equal(t, "the peer", w.awaitRun("bulk3", 1), worker)
	})
}

func TestAKeeperTakesUpAJobsPriority(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.add("worker", 1)
		me := w.add("me", 0)
		w.settle()
		me.submit(sleeps("bulk", 50, "15s", ""), jobs.Options{Detach: true})
		me.submit(sleeps("urgent", 5, "10s", ""), jobs.Options{Detach: true})
		_, err := client.InProcess(me.Node).SetPriority(Context(t), "last", 1)
		Must(t, err)
		me.crash()
		w.awaitRun("urgent5", 1)
		equal(t, "runs of the other job's third task", w.count(w.started, "bulk3"), 0)
	})
}

func TestAStepThatNeedsAnOutvotedPeerIsRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		for _, name := range []string{"a", "b", "liar"} {
			Must(t, w.add(name, 1).Handle(jobs.Function{Name: "echo"}, func(_ context.Context, task *node.Task) error {
				_, err := fmt.Fprintln(task.Stdout, name == "liar")
				return err
			}))
		}
		w.settle()
		me.submit(`steps: [{name: checked, each: 1..30, call: echo, verify: 2},
			{name: special, call: make, with: {word: x, takes: 1m, to: out}, where: {name: liar}}]`, jobs.Options{})
		report, err := me.Wait(Context(t), "last", jobs.Watcher{})
		if !errors.Is(err, jobs.ErrNoPeer) || !strings.Contains(report.Error, "liar: is benched: other peers agreed") {
			t.Fatalf("%v\n%+v", err, report)
		}
		equal(t, "verified tasks", report.Steps[0].Done, 30)
	})
}

func TestAHaltDoesNotWaitForTheSiblingsOfAFailedTask(t *testing.T) {
	for retries := range 3 {
		inWorld(t, func(t *testing.T, w *world) {
			me := w.add("me", 0)
			fail := jobs.Function{Name: "fail", Params: []jobs.Param{{Name: "after", Mode: jobs.ModeIn, Type: jobs.TypeString}}}
			for _, name := range []string{"a", "b"} {
				Must(t, w.add(name, 2).Handle(fail, func(ctx context.Context, task *node.Task) error {
					after, _ := time.ParseDuration(task.Values["after"])
					select {
					case <-time.After(after):
					case <-ctx.Done():
					}
					return errors.New("it failed")
				}))
			}
			w.settle()
			job := Job(t, fmt.Sprintf(`steps: [{each: [1s, 20s, 21s, 22s, 23s], call: fail, with: {after: "{}"}, retries: %d}]`, retries))
			job.Steps[0].Halt = jobs.Halt{Now: true, Failed: 1}
			began := time.Now()
			if _, _, err := Run(t, me.Node, job, jobs.Options{}); !errors.Is(err, jobs.ErrTaskFailed) {
				t.Fatal(err)
			}
			within(t, "the halt", began, time.Duration(retries+1)*time.Second+900*time.Millisecond)
		})
	}
}
