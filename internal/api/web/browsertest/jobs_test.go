package browsertest_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/moyai-net/moyai/internal/testing/desktest"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/internal/testing/testbin"
	"github.com/moyai-net/moyai/internal/work/executor"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

const pipeline = `
name: "` + markup + `"
steps:
  - {name: split, run: touch parts/a parts/b parts/c; echo three parts, out: ["parts/*"]}
  - {name: map, each: "parts/*", run: "cp {} counts/{/}", out: ["counts/{/}"]}
  - {name: check, each: ["` + markup + `"], run: "echo checking; seq 200 >&2; echo {} is broken >&2; exit 7", retries: 1}
  - {name: reduce, run: "cat counts/* parts/* > total", in: ["counts/*", "parts/*"], out: [total]}`

func (b *browser) runsPipeline(n *node.Node) *jobs.Report {
	report, _, err := nodetest.Run(b, n, nodetest.Job(b, pipeline), jobs.Options{})
	if !errors.Is(err, jobs.ErrTaskFailed) {
		b.Fatalf("the pipeline gave: %v", err)
	}
	return report
}

func showsPipeline(b *browser) {
	b.Helper()
	b.sees("dd", "5 of 6")
	b.sees("h1", markup)
	b.sees(".step", "map3/3")
	b.sees(".failure .stderr", markup+" is broken")
	b.sees(".failure summary", "exit status 7")
	// The arrow from split to reduce is implied by those through map. Both tries of check have a bar.
	for selector, want := range map[string]int{".step": 4, ".arrow": 2, ".lane .bar": 7, ".lane .bar.failed": 2} {
		b.counts(selector, want)
	}
	if !evaluate[bool](b, `(pre => {
		const box = pre.getBoundingClientRect(), text = pre.firstChild.getBoundingClientRect();
		return text.top < box.top && text.bottom <= box.bottom;
	})(document.querySelector('.stderr pre'))`) {
		b.Error("a long stderr does not open at its end")
	}
}

func submits(b *browser) {
	me := b.opens(b.starts(nodetest.Config(b, "me", 1)))
	b.clicks("Jobs")
	b.sees("h2", "No jobs yet")
	b.runsPipeline(me.Node)
	showsPipeline(b)
	b.sees(".failure .command", "echo checking; seq 200")
	b.sees(".failure .stdout", "checking")
	b.points(".task summary", "split")()
	b.sees(".task .stdout", "three parts")
	b.points(".lane .bar.step3", "")()
	b.sees(".task .command", "cat counts/* parts/* > total")
	b.inspects("job")
}

func steers(b *browser) {
	me := b.opens(b.starts(nodetest.Config(b, "me", 1)))
	endless := b.submitsFrom(me.Node, "{name: endless, steps: [{each: [a, b, c], run: 'echo {} > state; sleep 600', checkpoint: state, checkpoint_every: 1s}]}", jobs.Options{})
	b.clicks("Jobs")
	b.sees(".step", "1 running")
	b.sees("td", " old, at ")
	b.types("[name=priority]", "7"+enter)
	nodetest.Until(b, "the priority", func() bool {
		listed, err := me.Jobs(b.Context())
		return err == nil && listed[0].Priority == 7
	})
	b.doubleClicks("Hold", "Release")
	b.sees("main .badge", "held")
	b.clicks("Release")
	b.sees("main .badge", "running")

	executor.Of(me.Node).Suspend("its owner is using it")
	b.sees(".legend", "suspended")
	b.sees(".figures", "Running0")
	executor.Of(me.Node).Resume()
	b.counts(".lane .bar.running", 1)

	b.doubleClicks("Cancel job", "Cancel on every peer")
	b.focuses("Keep it")
	b.submitsFrom(me.Node, "{name: later, steps: [{where: {name: nobody}, run: 'true'}]}", jobs.Options{WaitForPeers: true})
	b.sees(".jobs a", "laterwaiting")
	b.sees("h1", "endless")
	b.clicks("Cancel on every peer")
	if _, err := me.Wait(nodetest.Context(b), endless, jobs.Watcher{}); !errors.Is(err, jobs.ErrCancelled) {
		b.Errorf("the cancelled job gave: %v", err)
	}
	b.sees("main .badge", "cancelled")
	b.sees(".figures", "Cancelled3")
	b.sees(".step", "3 cancelled")
	b.counts(".lane .bar.cancelled", 1)
	b.sees("td", ", at ")
	b.lacks("td", " old") // the page no longer asks, so an age would stand still
	if evaluate[bool](b, "document.activeElement === document.body") {
		b.Error("the focus is lost")
	}
	b.clicks("later")
	b.sees("h1", "later")
}

func findsReasons(b *browser) {
	me := b.starts(nodetest.Config(b, "me", 2))
	for i := range 9 {
		nodetest.Join(b, me.Node, nodetest.Config(b, fmt.Sprint("onlooker", i), 0))
	}
	paused := nodetest.Join(b, me.Node, nodetest.Config(b, "worker", 1))
	nodetest.Must(b, paused.Pause(0))
	b.submitsFrom(me.Node, "{name: stuck, steps: [{name: long, run: sleep 600}, {name: picky, where: {name: worker}, run: 'true'}]}", jobs.Options{WaitForPeers: true})
	b.opens(me)
	b.clicks("Jobs")
	b.sees(".step", "long0/1 · 1 running")
	b.sees(".hold", "worker: is busy: paused")
	b.sees(".hold", "onlooker8")
	b.inspects("waiting")

	alone := b.opens(b.starts(nodetest.Config(b, "alone", 1)))
	b.clicks("Jobs")
	halting := nodetest.Job(b, "{name: halting, steps: [{each: '1..90', run: 'echo no {} >&2; exit 1', retries: 0}]}")
	halting.Steps[0].Halt = jobs.Halt{Now: true, Failed: 60}
	_, err := alone.Submit(nodetest.Context(b), halting, jobs.Options{})
	nodetest.Must(b, err)
	b.sees("main .badge", "failed")
	b.sees(".failure", "no 60")

	b.submitsFrom(alone.Node, "{name: refused, steps: [{run: no-such-program}]}", jobs.Options{})
	b.clicks("refused")
	b.sees(".cause", "no-such-program")
	b.lacks("dt", "Failed")
	report, err := alone.Report(nodetest.Context(b), "last")
	nodetest.Must(b, err)
	b.opensReport(report)
	b.sees(".cause", "no-such-program")
}

func collects(b *browser) {
	me := b.opens(b.starts(nodetest.Config(b, "me", 1)))
	dir := filepath.Join(b.TempDir(), "results")
	nodetest.Must(b, os.Mkdir(dir, 0o700))
	id := b.submitsFrom(me.Node, "{name: sum, steps: [{run: echo 1 > total, out: [total]}]}", jobs.Options{Dir: dir})
	b.clicks("Jobs")
	b.sees(".jobs a", "done, results not collected")
	b.sees("main .warning", "submit wait "+id)

	nodetest.Must(b, os.RemoveAll(dir))
	nodetest.Write(b, dir, "in the way")
	if _, err := me.Wait(nodetest.Context(b), id, jobs.Watcher{}); err == nil {
		b.Fatal("the result was written into a file")
	}
	b.sees(".jobs a", "done, results not written")
	b.sees(".cause", dir)

	nodetest.Must(b, os.Remove(dir))
	_, err := me.Wait(nodetest.Context(b), id, jobs.Watcher{})
	nodetest.Must(b, err)
	b.sees(".jobs a", "sumdone ·")
	b.sees(".chips", "total")
}

// losesAWorker kills a daemon that runs one task, and alone holds the output of another.
func losesAWorker(b *browser) {
	me := b.starts(nodetest.Config(b, "me", 0))
	invitation, err := me.Invite(node.InviteOptions{})
	nodetest.Must(b, err)
	env := append(desktest.Nowhere(), "PATH="+os.Getenv("PATH"), "MOYAI_HOME="+b.TempDir(), "MOYAI_LISTEN=/ip4/127.0.0.1/tcp/0", "MOYAI_NAME=doomed",
		"MOYAI_SLOTS=1", "MOYAI_WHEN=always", "MOYAI_KEEP_PRIORITY=1", "MOYAI_TRUST_MEMBERS=1")
	join, doomed := exec.Command(testbin.Path(b, "peer"), "join", invitation.Token), exec.CommandContext(b.Context(), testbin.Path(b, "peer"), "run")
	join.Env, doomed.Env = env, env
	nodetest.Must(b, join.Run())
	nodetest.Must(b, doomed.Start())
	b.Cleanup(func() { _ = doomed.Wait() }) // it was killed
	b.submitsFrom(me.Node, `{name: chain, steps: [
  {name: make, run: head -c 1000000 /dev/zero > big, out: [big]}, {name: use, in: [big], run: sleep 600}]}`, jobs.Options{WaitForPeers: true})
	b.opens(me)
	b.clicks("Jobs")
	b.sees(".step", "use0/1 · 1 running")
	b.counts(".lane .bar.running", 1)
	nodetest.Must(b, doomed.Process.Kill())
	b.sees("dd", "0 of 2")
	b.sees(".losses", "doomed (2 runs)")
	b.counts(".lane .bar.lost", 2)

	nodetest.Join(b, me.Node, nodetest.Config(b, "spare", 1))
	b.sees("dd", "1 of 2")
	b.sees(".step", "use0/1 · 1 running")
	b.counts(".lane .bar", 4)
	b.inspects("loss")
	nodetest.Must(b, me.Cancel(nodetest.Context(b), "last"))
	report, _ := me.Wait(nodetest.Context(b), "last", jobs.Watcher{})
	b.opensReport(report)
	b.sees(".losses", "doomed (2 runs)")
	b.counts(".lane .bar.cancelled", 1)
}
