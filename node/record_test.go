package node_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/job/registry"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func earlier(task jobs.TaskReport) (attempts []string) {
	if task.EarlierAttempts != nil {
		for _, a := range *task.EarlierAttempts {
			attempts = append(attempts, fmt.Sprintf("%s:%s:%d", a.Peer, a.Ended, a.Exit))
		}
	}
	return attempts
}

func TestEveryFailedAttemptIsKept(t *testing.T) {
	me, _ := Pool(t, "a")
	report, _, err := Run(t, me, Job(t, `steps: [{each: [3, 9], run: "test $MOYAI_ATTEMPT = {} || exit $MOYAI_ATTEMPT"}]`), jobs.Options{})
	failsWith(t, err, jobs.ErrTaskFailed)
	for _, task := range report.Tasks {
		if attempts := earlier(task); len(attempts) != task.Attempts-1 || attempts[0] != "a:failed:1" || attempts[1] != "a:failed:2" {
			t.Errorf("item %s had %d attempts, and before the last %v", task.Item, task.Attempts, attempts)
		}
		if task.PeakMemoryBytes == 0 {
			t.Errorf("item %s has no peak memory", task.Item)
		}
	}
}

func TestALostAttemptIsKeptWithItsTrueStart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		w.add("a", 1)
		me.submit(oneLongTask, jobs.Options{})
		first, began := w.awaitRun("x", 1), time.Now()
		time.Sleep(10 * time.Second)
		first.crash()
		w.add("b", 1)
		w.awaitRun("x", 2)
		again := time.Now()
		// The receipt comes long after the run has ended, and to another coordinator.
		time.Sleep(20 * time.Second)
		me.stop()
		time.Sleep(time.Minute)
		me.start()
		report, _ := me.wait()
		task := report.Tasks[0]
		equal(t, "earlier attempts", fmt.Sprint(earlier(task)), "[a:lost:0]")
		equal(t, "runs", w.count(w.started, "x"), 2)
		for what, off := range map[string]time.Duration{"lost": (*task.EarlierAttempts)[0].Started.Sub(began), "last": task.Started.Sub(again)} {
			if off.Abs() > time.Second {
				t.Errorf("the start of the %s attempt is off by %v", what, off)
			}
		}
	})
}

func TestACancelledTaskSaysWhereItRan(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		w.add("a", 1)
		me.submit(oneLongTask, jobs.Options{})
		w.awaitRun("x", 1)
		time.Sleep(5 * time.Second) // of virtual time
		Must(t, me.Cancel(Context(t), "last"))
		report, err := me.Report(Context(t), "last")
		Must(t, err)
		task := report.Tasks[0]
		equal(t, "the task", fmt.Sprintln(task.State, task.Peer, task.Started.IsZero(), earlier(task)), "cancelled a false []\n")
	})
}

func TestTasksComeInPagesWhileAJobRunsAndAfter(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		Must(t, node.Register(w.add("a", 4).Node, "same", func(_ context.Context, n int) (int, error) { return n, nil }))
		me.submit(`
steps:
  - {name: first, call: make, with: {word: x, takes: 20s, to: x}}
  - {name: many, each: 1..600, call: same, with: {input: "{}"}, in: [x]}
`, jobs.Options{})
		w.awaitRun("x", 1)
		time.Sleep(5 * time.Second) // of virtual time, in which the coordinator hears of it
		records := registry.Of(me.Node)
		page, cursor, err := records.Tasks(Context(t), "last", registry.Query{}, "")
		Must(t, err)
		equal(t, "first page", fmt.Sprint(len(page), " ", page[0].State, " ", page[1].State), "256 running waiting")
		me.wait()
		// The cursor outlasts the coordinator.
		for next := 256; cursor != ""; {
			page, cursor, err = records.Tasks(Context(t), "last", registry.Query{}, cursor)
			Must(t, err)
			for _, task := range page {
				equal(t, "item", task.Item, fmt.Sprint(next))
				next++
			}
			equal(t, "is the last page", cursor == "", next == 601)
		}
		page, _, err = records.Tasks(Context(t), "last", registry.Query{Step: "many", Item: new("599")}, "")
		Must(t, err)
		equal(t, "picked", fmt.Sprint(len(page), " ", page[0].Number), "1 599")
		_, _, err = records.Tasks(Context(t), "last", registry.Query{}, "nonsense")
		failsWith(t, err, nil, "not a cursor")
	})
}

func wholeStderr(t *testing.T, me *node.Node, item string) (text string) {
	t.Helper()
	Must(t, registry.Of(me).Output(Context(t), "last", registry.Query{Item: &item}, func(_ jobs.TaskReport, _, stderr io.Reader) error {
		data, err := io.ReadAll(stderr)
		text = string(data)
		return err
	}))
	return text
}

func TestStderrIsKeptWholeAndResumingCopiesNone(t *testing.T) {
	config := Config(t, "me", 0)
	me := Start(t, config)
	worker := Join(t, me, Config(t, "a", 2))
	job := Job(t, `steps: [{each: 1..40, run: "yes {} | head -c 3000 || true; seq {} 20000 >&2"}]`)
	var want strings.Builder
	for n := 7; n <= 20000; n++ {
		fmt.Fprintln(&want, n)
	}
	run := func() int {
		report, _, err := Run(t, me, job, jobs.Options{Resume: true})
		Must(t, err)
		if task := report.Tasks[6]; task.StderrBytes != int64(want.Len()) || task.Stderr != want.String()[want.Len()-16<<10:] {
			t.Errorf("the report has %d of %d bytes", len(task.Stderr), task.StderrBytes)
		}
		if got := wholeStderr(t, me, "7"); got != want.String() {
			t.Errorf("the whole stderr has %d bytes: %.80q", len(got), got)
		}
		data, err := os.ReadFile(filepath.Join(config.Home, "journal"))
		Must(t, err)
		return strings.Count(string(data), strings.Repeat("17\n", 900))
	}
	if first, second := run(), run(); first == 0 || second > first {
		t.Errorf("the journal had a task's stdout %d times, and %d times after resuming", first, second)
	}
	Must(t, worker.Close())
	me.Clean()
	if got := wholeStderr(t, me, "7"); !strings.HasPrefix(got, "[the first ") || !strings.HasSuffix(got, "19999\n20000\n") {
		t.Errorf("with the cache gone, the stderr is %.80q", got)
	}
}

func TestAResumedJobKeepsTheOneThatItRefersTo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		worker := w.add("a", 1)
		job := me.submit(`steps: [{name: s, call: make, with: {word: x, takes: 0s, to: x}}]`, jobs.Options{})
		me.wait()
		listedAfter := func(days time.Duration) int {
			me.stop()
			worker.stop()
			time.Sleep(days * 24 * time.Hour)
			me.start()
			worker.start()
			listed, err := me.Jobs(Context(t))
			Must(t, err)
			return len(listed)
		}
		listedAfter(20)
		report, _, err := Run(t, me.Node, job, jobs.Options{Resume: true, WaitForPeers: true})
		Must(t, err)
		equal(t, "tasks that ran", ran(report), "[]")
		equal(t, "jobs after 40 days", listedAfter(20), 2)
		_, stdout := me.wait()
		equal(t, "stdout", stdout, "x\n")
		equal(t, "jobs after 60 days", listedAfter(20), 0)
	})
}

func TestRedoAndItsDryRun(t *testing.T) {
	me, _ := Pool(t, "a")
	records := registry.Of(me)
	job := Job(t, `
steps:
  - {name: "render ", each: 01..04, run: "cp scene f/{}", in: scene, out: "f/{}"}
  - {name: title, run: cp text t, in: text, out: t}
  - {name: movie, run: cat f/* > movie, in: "f/*", out: movie}
`, "scene", "s", "text", "old")
	_, _, err := Run(t, me, job, jobs.Options{})
	Must(t, err)
	Write(t, filepath.Join(job.Dir, "text"), "new")
	options := registry.Options{Redo: []string{"render :2,3..04"}}
	plan, err := records.Plan(Context(t), job, options)
	Must(t, err)
	var told []string
	for _, step := range plan.Steps {
		told = append(told, fmt.Sprint(step.Cached, step.Reruns))
	}
	equal(t, "the dry run", strings.Join(told, "\n"), `1 [{3 [02 03 04] it is to be redone}]
0 [{1 [] its input "text" has changed}]
0 [{1 [] it reads what another task writes anew, and runs unless that turns out the same}]`)

	// The movie is made again though its inputs turn out the same.
	_, err = records.Submit(Context(t), job, options)
	Must(t, err)
	report, err := me.Wait(Context(t), "last", jobs.Watcher{})
	Must(t, err)
	equal(t, "tasks that ran", ran(report), "[render 02 render 03 render 04 title movie]")
	for redo, complaint := range map[string]string{"rendre": `no step "rendre"`, "render :5": `no item "5"`} {
		_, err = records.Submit(Context(t), job, registry.Options{Redo: []string{redo}})
		failsWith(t, err, nil, complaint)
	}
}

func TestAnOpenJobTakesStepsAcrossARestart(t *testing.T) {
	config := Config(t, "me", 0)
	me := Start(t, config)
	Join(t, me, Config(t, "a", 1))
	d := newDesk(t, me, "seed", "1\n")
	open, err := registry.Of(me).Submit(Context(t), &jobs.Job{Dir: d.dir}, registry.Options{Open: true})
	Must(t, err)
	Must(t, registry.Of(me).Add(Context(t), open.ID, d.job(`[{run: "(cat seed; seq 5000) > mid", in: seed, out: mid}]`)))
	Must(t, registry.Of(me).Add(Context(t), open.ID, d.job(`[{run: "head -1 mid > early", in: mid, out: early, keep: true}]`)))
	following, stop := context.WithCancel(Context(t))
	_, err = registry.Of(me).Follow(following, open.ID, registry.Following{Deliver: true, Watcher: jobs.Watcher{Task: func(task jobs.TaskReport) {
		if task.Step == "step2" {
			stop()
		}
	}}})
	failsWith(t, err, context.Canceled)
	d.has("early=1 seed=1")
	failsWith(t, registry.Of(me).Add(Context(t), open.ID, d.job(`[{run: cat lost, in: lost}]`)), nil, `"lost"`)

	Must(t, me.Close())
	me = Start(t, config)
	Must(t, registry.Of(me).Add(Context(t), open.ID, d.job(`[{run: "wc -l < mid > last", in: mid, out: last}]`)))
	Must(t, registry.Of(me).Finish(Context(t), open.ID))
	failsWith(t, registry.Of(me).Add(Context(t), open.ID, d.job(`[{run: "true"}]`)), nil, "not open")
	report, err := me.Wait(Context(t), open.ID, jobs.Watcher{})
	Must(t, err)
	d.has("early=1 last=5001 seed=1")
	equal(t, "tasks that ran twice", slices.IndexFunc(report.Tasks, func(task jobs.TaskReport) bool { return task.Attempts != 1 }), -1)
}

func TestCallsAreAJobThatCanBeSeenAndCancelled(t *testing.T) {
	me, workers := Pool(t, "a")
	started := make(chan struct{})
	Must(t, node.Register(workers[0], "hold", func(ctx context.Context, wait bool) (bool, error) {
		if wait {
			close(started)
			<-ctx.Done()
		}
		return wait, ctx.Err()
	}))
	submitted, err := me.Submit(Context(t), Job(t, `steps: [{run: "true"}]`), jobs.Options{})
	Must(t, err)
	hold := node.Function[bool, bool](me, "hold")
	_, err = hold.Call(Context(t), false)
	Must(t, err)
	last, err := me.Wait(Context(t), "last", jobs.Watcher{})
	Must(t, err)
	equal(t, "the last job", last.ID, submitted.ID)

	held := hold.Go(Context(t), true)
	<-started
	listed, err := me.Jobs(Context(t))
	Must(t, err)
	Must(t, me.Cancel(Context(t), listed[1].ID))
	_, err = held.Wait(Context(t))
	failsWith(t, err, jobs.ErrCancelled)
	report, err := me.Report(Context(t), listed[1].ID)
	Must(t, err)
	equal(t, "the calls", fmt.Sprint(report.Name, " ", report.Tasks[0].Peer, " ", report.Tasks[0].State, " ", report.Tasks[1].State), "calls a done cancelled")
	_, err = hold.Call(Context(t), false)
	Must(t, err)
}

func TestAReportListsEveryPath(t *testing.T) {
	const many = 300 // more than a page
	me, _ := Pool(t, "a")
	d := newDesk(t, me)
	d.run(fmt.Sprintf(`[{run: "mkdir -p res; cd res; touch $(seq -f old%%g %d)", out: res}]`, many), jobs.Options{})
	job := d.job(fmt.Sprintf(`[{run: "touch $(seq -f mid%%g %d)", out: "mid*"}, {run: "mkdir -p res; cd res; touch $(seq -f new%%g %[1]d)", in: "mid*", out: res}]`, many))
	submitted, err := me.Submit(Context(t), job, jobs.Options{})
	Must(t, err)
	Must(t, me.Logs(Context(t), submitted.ID, jobs.Watcher{Output: func(jobs.Output) {}}))
	Must(t, me.Cancel(Context(t), submitted.ID)) // it returns once the job's end is recorded
	report, err := me.Report(Context(t), submitted.ID)
	Must(t, err)
	equal(t, "intermediates and results before delivery", fmt.Sprint(len(report.Intermediates), report.Results), fmt.Sprint(many, " []"))
	for i := range many {
		d.write(fmt.Sprint("res/new", i+1), "mine")
	}
	report = d.wait(submitted.ID)
	equal(t, "intermediates, set aside, removed and results", fmt.Sprint(len(report.Intermediates), len(report.SetAside), len(report.Removed), report.Results),
		fmt.Sprint(many, many, many, " [res]"))
}
