package node_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// spawning is a job whose first step spawns the file "plan", followed by further steps.
func spawning(t *testing.T, plan, further string, files ...string) *jobs.Job {
	return Job(t, `
vars: {word: hello}
steps:
  - {name: grow, run: cp plan more.yaml, in: [plan], spawn: more.yaml, retries: 0}
`+further, append(files, "plan", plan)...)
}

func TestBranchesGrowRecursivelyAndResumeWithoutRunning(t *testing.T) {
	me, _ := Pool(t, "a", "b")
	job := Job(t, `
steps:
  - {name: branch, each: [x], run: "sh branch.sh {}", in: [branch.sh], out: ["seen/{}"], spawn: next.yaml}
  - {name: list, run: "cat seen/* | xargs", in: ["seen/*"]}
`, "branch.sh", `echo $1 > seen/$1
[ ${#1} = 3 ] || echo "steps: [{name: branch, each: [${1}0, ${1}1], run: 'sh branch.sh {}', in: [branch.sh], out: ['seen/{}'], spawn: next.yaml}]" > next.yaml
`)
	for _, cached := range []int{0, 7} {
		report, stdout, err := Run(t, me, job, jobs.Options{Resume: true})
		Must(t, err)
		equal(t, "stdout", stdout, "x x0 x00 x01 x1 x10 x11\n")
		equal(t, "steps", len(report.Steps), 2)
		equal(t, "tasks", report.Steps[0].Done, 7)
		equal(t, "reused", report.Steps[0].Cached, cached)
		equal(t, "results", len(report.Results), 0)
	}
}

func TestSpawnedStepsStandRightAfterTheirSpawner(t *testing.T) {
	me, _ := Pool(t, "a", "b")
	job := spawning(t, "\ufeffsteps:\r\n- {run: 'echo {word} >> log; echo kid > own', in: [log], out: [log, own]}\r\n",
		`  - {run: echo last >> log, in: [log], out: [log]}`, "log", "first\n")
	for _, want := range []string{"first\nhello\nlast\n", "first\nhello\nlast\nhello\nlast\n"} {
		_, _, err := Run(t, me, job, jobs.Options{})
		Must(t, err)
		equal(t, "log", Read(t, job, "log"), want)
		equal(t, "a spawned step's own result", Read(t, job, "own"), "kid\n")
	}
}

func TestSpawnedStepsGetNoMoreRightsThanTheirJob(t *testing.T) {
	me, _ := Pool(t, "a")
	for step, words := range map[string]string{
		`{run: a, network: true}`:                                  "asks for the network",
		`{run: a, uses: [data]}`:                                   `uses "data"`,
		`{run: a, in: [{from: "http://localhost/", as: x}]}`:       "did not come with the job",
		`{run: cat secret, in: [secret]}`:                          `reads "secret"`,
		`{run: "echo {a}", each: {table: secret}}`:                 "no folder to read a table from",
		`{run: a, out: [../x]}`:                                    "outside the job's folder",
		`{run: a, colour: red}`:                                    `more.yaml:1:18: unknown key "colour"`,
		`{call: nothing}`:                                          `no peer offers the function "nothing"`,
		`{run: echo mine > secret, out: [secret]}`:                 "may not replace a file that no job wrote",
		`{run: echo > .git/config, out: [.git/config]}`:            "may write no hidden file",
		`{run: "mkdir -p d/.git; echo > d/.git/config", out: [d]}`: `wrote "d/.git", and may write no hidden file`,
		`{run: "true", where: {os: plan9}}`:                        "no peer can run",
	} {
		job := spawning(t, "steps: ["+step+"]", "", "secret", "yours\n")
		report, stdout, err := Run(t, me, job, jobs.Options{})
		if said := fmt.Sprint(err, report.Tasks); err == nil || !strings.Contains(said, words) {
			t.Errorf("%s: got %s, want an error with %q", step, said, words)
		}
		equal(t, "what "+step+" left", Read(t, job, "secret")+stdout, "yours\n")
		equal(t, "a hidden file", exists(job, ".git"), false)
	}
}

func TestAResultThatWasInTheWayCanBeCollected(t *testing.T) {
	me, _ := Pool(t, "a")
	job := spawning(t, "steps: [{run: echo new > notes, out: [notes]}]", "", "notes", "old\n")
	_, _, err := Run(t, me, job, jobs.Options{})
	failsWith(t, err, nil, "submit wait")
	Must(t, os.Remove(filepath.Join(job.Dir, "notes")))
	_, err = me.Wait(Context(t), "last", jobs.Watcher{})
	Must(t, err)
	equal(t, "result", Read(t, job, "notes"), "new\n")

	_, _, err = Run(t, me, job, jobs.Options{})
	Must(t, err)
	Write(t, filepath.Join(job.Dir, "notes"), "edited\n")
	_, _, err = Run(t, me, job, jobs.Options{})
	failsWith(t, err, nil, "has changed since")
	equal(t, "the edited result", Read(t, job, "notes"), "edited\n")
}

func TestAFailedSpawnerStopsTheStepsThatRead(t *testing.T) {
	me, _ := Pool(t, "a")
	job := spawning(t, "steps: [{run: exit 1, spawn: more.yaml, retries: 0}]", `  - {run: cat plan, in: [plan]}
  - {run: echo free}`)
	_, stdout, err := Run(t, me, job, jobs.Options{})
	failsWith(t, err, jobs.ErrTaskFailed)
	equal(t, "stdout", stdout, "free\n")
}

func TestSpawningEndsAtItsDepth(t *testing.T) {
	me, workers := Pool(t, "a")
	Must(t, node.Register(workers[0], "again", func(ctx context.Context, _ struct{}) (struct{}, error) {
		return struct{}{}, node.Spawn(ctx, jobs.Step{Name: "again", Call: "again"})
	}, func(f *jobs.Function) { f.Spawns = true }))
	report, _, err := Run(t, me, Job(t, `steps: [{name: again, call: again}]`), jobs.Options{})
	failsWith(t, err, jobs.ErrTaskFailed)
	equal(t, "levels", report.Steps[0].Done, 1000)
	equal(t, "the reason is given", strings.Contains(fmt.Sprint(report.Tasks), "limit of 1000 levels"), true)
}

type planting struct {
	Seed node.File `moyai:"seed,out"`
}

// growing adds a peer that offers "plant", which spawns two calls whose words tell its run.
func (w *world) growing(name string) *simPeer {
	p := w.add(name, 1, labelled("planter"))
	Must(w.t, node.Register(p.Node, "plant", func(ctx context.Context, in planting) (none struct{}, _ error) {
		run := fmt.Sprint(w.note(w.started, "plant", name))
		Must(w.t, os.WriteFile(string(in.Seed), []byte(run+"\n"+strings.Repeat(".", 20_000)), 0o644))
		onB := map[string]string{"name": "b"}
		return none, node.Spawn(ctx,
			jobs.Step{Name: "slow", Call: "make", Where: onB, With: map[string]string{"word": "slow" + run, "takes": "20s", "to": "slow" + run}},
			jobs.Step{Name: "late", Call: "use", Where: onB, In: []jobs.Input{{Path: "slow" + run}},
				With: map[string]string{"word": "late" + run, "takes": "1s", "from": "seed", "to": "late"}})
	}, func(f *jobs.Function) { f.Spawns = true }))
	return p
}

const planted = `
steps:
  - {call: plant, with: {seed: seed}}
  - {call: use, with: {word: end, takes: 0s, from: late, to: end}, where: {name: b}}
`

func TestSpawnedStepsOutliveTheirCoordinator(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		w.growing("a")
		w.add("b", 1)
		job := me.submit(planted, jobs.Options{})
		w.awaitRun("slow1", 1)
		time.Sleep(time.Second)
		me.crash()
		me.start()
		me.wait()
		for _, word := range []string{"plant", "slow1", "late1", "end"} {
			equal(t, "runs of "+word, w.count(w.started, word), 1)
		}
		equal(t, "result", firstLine(t, job, "end"), "1")
	})
}

func TestASpawnerThatRunsAgainReplacesItsSteps(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me, first := w.add("me", 0), w.growing("a")
		w.add("b", 1)
		job := me.submit(planted, jobs.Options{})
		w.awaitRun("slow1", 1)
		first.crash()
		w.growing("c")
		report, _ := me.wait()
		equal(t, "result", firstLine(t, job, "end"), "2")
		equal(t, "results", fmt.Sprint(report.Results), "[end]")
		equal(t, "tasks", len(report.Tasks), 4)
	})
}
