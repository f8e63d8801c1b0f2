package node_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
	"github.com/moyai-net/moyai/scoring"
)

var crowd = flag.Int("crowd", 8, "how many simulated peers a first task chooses among")

func scored(score float64) func(*node.Config) {
	return func(c *node.Config) {
		c.Scorers = map[string]scoring.Scorer{"mine": func(scoring.History) float64 { return score }}
	}
}

func TestTheBestScoreGetsTheFirstTaskWithinThreeRoundTrips(t *testing.T) {
	const roundTrip = 50 * time.Millisecond
	inWorld(t, func(t *testing.T, w *world) {
		w.link.Latency = roundTrip / 4
		me := w.add("me", 0)
		for i := range *crowd {
			w.add(fmt.Sprint("p", i), 1, scored(1/float64(1+(i+3)%*crowd)))
		}
		w.add("without", 1)
		time.Sleep(time.Minute)
		// A peer keeps at most 96 connections, and the first task does not wait for the others' offers.
		best := *crowd - 3
		for !slices.ContainsFunc(me.Peers(), func(p node.Peer) bool { return p.Name == fmt.Sprint("p", best) && p.Path != "none" }) {
			if best = (best + 1) % *crowd; best == *crowd-3 {
				t.Fatal("no peer is connected")
			}
		}
		const steps = `steps: [{call: make, with: {word: x, takes: 1s, to: x}}]`
		me.submit("scorer: mine\n"+steps, jobs.Options{})
		// Submit returns once it has the function's interface and has announced the job.
		announced := time.Now()
		equal(t, "the peer", w.awaitRun("x", 1).config.Name, fmt.Sprint("p", best))
		within(t, "starting the first task", announced, 3*roundTrip)
		t.Logf("%.1f round trips among %d connected peers", time.Since(announced).Seconds()/roundTrip.Seconds(), me.Status().Peers)
		me.wait()

		_, _, err := Run(t, me.Node, Job(t, "scorer: nobodys\n"+steps), jobs.Options{})
		failsWith(t, err, jobs.ErrNoPeer, `has no scorer "nobodys"`)
	})
}

func TestALaterJobGoesWhereItsInputIsCachedAndKnowsItsTime(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		for _, name := range []string{"a", "b", "c", "d"} {
			w.add(name, 1)
		}
		job := Job(t, `steps: [{call: make, with: {word: x, takes: 20s, to: x}, in: [big], where: {name: c}}]`, "big", strings.Repeat("x", 2<<20))
		_, _, err := Run(t, me.Node, job, jobs.Options{})
		Must(t, err)
		me.stop()
		me.start()
		w.settle()

		job.Steps[0].Where = nil
		_, err = me.Submit(Context(t), job, jobs.Options{})
		Must(t, err)
		equal(t, "the peer", w.awaitRun("x", 2).config.Name, "c")
		time.Sleep(5 * time.Second)
		report, err := me.Report(Context(t), "last")
		Must(t, err)
		equal(t, "seconds left", report.Steps[0].SecondsLeft, 15)
		me.wait()
	})
}

func TestTheCostliestCallStartsFirst(t *testing.T) {
	dir := t.TempDir()
	Write(t, dir+"/say.yaml", `{params: [{name: n, type: int}], run: "echo {n}", cost: 2 ** n}`)
	me, config := Start(t, Config(t, "me", 0)), Config(t, "a", 1)
	config.Offers = []string{dir}
	Join(t, me, config)
	_, stdout, err := Run(t, me, Job(t, `steps: [{each: [2, 9, 5], call: say, with: {n: "{}"}}]`), jobs.Options{})
	Must(t, err)
	equal(t, "order", stdout, "9\n5\n2\n")
}

func TestEachGPUHasOneTaskAtATime(t *testing.T) {
	bin := t.TempDir()
	Must(t, os.WriteFile(filepath.Join(bin, "nvidia-smi"), []byte(`#!/bin/sh
echo '<nvidia_smi_log><gpu><uuid>GPU-0</uuid><minor_number>90</minor_number></gpu><gpu><uuid>GPU-1</uuid><minor_number>91</minor_number></gpu></nvidia_smi_log>'
`), 0o755))
	t.Setenv("PATH", bin+string(filepath.ListSeparator)+os.Getenv("PATH"))
	me, stingy := Start(t, Config(t, "me", 0)), Config(t, "stingy", 4)
	stingy.NoGPUs = true
	Join(t, me, stingy)
	Join(t, me, Config(t, "a", 4))
	const timed = `run: "began=$(date +%s%N); sleep 0.1; for gpu in ${CUDA_VISIBLE_DEVICES/,/ }; do echo $gpu $began $(date +%s%N); done"`
	_, stdout, err := Run(t, me, Job(t, "steps: [{each: 1..5, gpus: 1, "+timed+"}, {gpus: 2, "+timed+"}]"), jobs.Options{})
	Must(t, err)
	uses := slices.Sorted(strings.Lines(stdout))
	equal(t, "uses of a GPU", len(uses), 7)
	for i := range uses[1:] {
		if before, after := strings.Fields(uses[i]), strings.Fields(uses[i+1]); before[0] == after[0] && after[1] < before[2] {
			t.Errorf("two tasks had a GPU at once: %v and %v", before, after)
		}
	}
	_, _, err = Run(t, me, Job(t, "steps: [{gpus: 3, run: 'true'}]"), jobs.Options{})
	failsWith(t, err, jobs.ErrNoPeer, "a: lends 2 GPUs", "stingy: lends 0 GPUs")
}
