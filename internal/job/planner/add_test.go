package planner_test

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// listInputs writes all that a task reads into each of its outputs.
func listInputs(spec task.Spec, inputs tree) tree {
	written := tree{}
	for _, output := range spec.Outputs {
		written[strings.ReplaceAll(output.Path, "*", "x")] = fmt.Sprint(inputs)
	}
	return written
}

func TestAnAdditionLeavesEarlierTasksAsTheyWere(t *testing.T) {
	job := load(t, tree{"data/a.txt": "old", "data/gone.txt": "old"}, `run: c, in: [data, "data/*"], out: [first, "data/*.txt"]`)
	r := begin(t, job, listInputs, true)
	before, _, err := r.plan.Resolve(0)
	must(t, err)
	r.finish()
	tree{"data/a.txt": "new", "data/b.dat": "new"}.write(t, job.Dir)
	r.extend(load(t, nil, `run: c, in: [data/a.txt, data/b.dat, "data/*.txt"], out: second`))
	r.finish()
	if again, _, err := r.plan.Resolve(0); err != nil || !reflect.DeepEqual(again, before) {
		t.Errorf("the first task was %+v, and is now %+v, %v", before, again, err)
	}
	if got := r.results(nil, true)["second"]; !strings.Contains(got, "data/a.txt:new data/b.dat:new data/x.txt:") {
		t.Errorf("the added task read %s", got)
	}
}

func TestAddedStepsAreNamedAndOrdered(t *testing.T) {
	job := load(t, nil, "run: c, out: a\nname: cc, run: c")
	r := begin(t, job, listInputs, true)
	r.extend(load(t, nil, "run: c, out: d/b\nname: cc, run: c"))
	r.extend(load(t, nil, "name: step1, run: c"))
	r.extend(&jobs.Job{Vars: map[string]string{"v": "own"}, Steps: []jobs.Step{{Run: "c", Out: []string{"{v}/c"}}}})
	var got []string
	for i, step := range r.plan.Steps() {
		got = append(got, fmt.Sprint(step.Name, "/", r.plan.Branch(i)))
	}
	if want := "step1/0 cc/0 step3/3 cc/4 step1/5 step6/6"; strings.Join(got, " ") != want {
		t.Errorf("the steps are %q, want %s", got, want)
	}
	if places := r.plan.PlacesOf(job.Dir, false, 3); !slices.Equal(places, []string{"own/c"}) || !r.plan.DeclaredByJob("own/c") {
		t.Errorf("the last steps write into %q", places)
	}
}

func TestFateWhileOpen(t *testing.T) {
	r := begin(t, load(t, nil, "run: c, out: [a, b], keep: true\nrun: c, out: [b, c, d]\nrun: c, in: c"), listInputs, true)
	r.finish()
	fates := func() []planner.Fate {
		return []planner.Fate{r.plan.Fate(0, "a", false), r.plan.Fate(0, "b", false), r.plan.Fate(1, "c", false), r.plan.Fate(1, "d", false), r.plan.Fate(1, "c", true)}
	}
	const result, between, undecided = planner.Result, planner.Intermediate, planner.Undecided
	if got, want := fates(), []planner.Fate{result, undecided, undecided, undecided, result}; !slices.Equal(got, want) {
		t.Errorf("while open the fates are %v, want %v", got, want)
	}
	r.plan.Close()
	if got, want := fates(), []planner.Fate{result, between, between, result, result}; !slices.Equal(got, want) {
		t.Errorf("once closed the fates are %v, want %v", got, want)
	}
	if _, err := r.plan.Add(planner.Addition{Steps: r.bundle}); err == nil {
		t.Error("a closed plan took an addition")
	}
}

func TestARefusedAdditionLeavesNoTrace(t *testing.T) {
	job := load(t, named("x kept"), "run: c, out: kept")
	r := begin(t, job, listInputs, true)
	if _, err := r.packer.Pack(t.Context(), load(t, nil, "run: c, out: x\nrun: c, in: missing"), r.store.sources()); err == nil {
		t.Fatal("an addition that reads a missing file was packed")
	}
	full := &jobs.Job{}
	for i := range jobs.MaxSteps {
		full.Steps = append(full.Steps, jobs.Step{Name: fmt.Sprint(i), Argv: []string{"c"}})
	}
	bundle, err := planner.Pack(t.Context(), full, planner.Sources{})
	must(t, err)
	_, packing := r.packer.Pack(t.Context(), full, planner.Sources{})
	_, adding := r.plan.Add(planner.Addition{Steps: bundle})
	if text := fmt.Sprint(packing, adding); strings.Count(text, "limit of 10000 steps") != 2 {
		t.Errorf("too many steps in all gave %s", text)
	}
	var told []string
	sources := r.store.sources()
	sources.ResultsDir, sources.Outputs = job.Dir, func(_ context.Context, paths, _ []string) error { told = paths; return nil }
	bundle, err = r.packer.Pack(t.Context(), load(t, nil, "run: c, in: [x, kept], out: x"), sources)
	must(t, err)
	if name := bundle.Job.Steps[0].Name; name != "step2" || len(bundle.Local) != 1 || bundle.Local[0].Entry.Path != "x" || !slices.Equal(told, []string{"x"}) {
		t.Errorf("%s brings %+v, and would replace %q", name, bundle.Local, told)
	}
	nodes, err := r.plan.Add(planner.Addition{Steps: bundle})
	if want := []planner.Node{{ID: 1, Step: 1, Deps: []planner.Dep{{On: 0}}}}; err != nil || !reflect.DeepEqual(nodes, want) {
		t.Errorf("the nodes are %+v, %v", nodes, err)
	}
}

func TestCallsAndStepsShareAPlan(t *testing.T) {
	r := begin(t, load(t, nil, "run: c, out: result"), listInputs, true)
	call := func(text planner.Argument, wanted bool) planner.Call {
		text.Arg = task.Arg{Name: "text", Path: "text"}
		return planner.Call{Routine: &planner.Routine{Rules: jobs.Step{Name: "upper"}, Function: functions[0]},
			Args: []planner.Argument{text, {Arg: task.Arg{Name: "result", Path: "result"}, Wanted: wanted}}}
	}
	first, second := call(planner.Argument{File: r.store.adopt(tree{"f": "hi"}, "f")}, false), call(planner.Argument{From: &planner.Output{Arg: 1}}, true)
	if _, err := r.plan.Add(planner.Addition{Calls: []planner.Call{second, first}}); err == nil {
		t.Error("a call took its own output")
	}
	nodes, err := r.plan.Add(planner.Addition{Calls: []planner.Call{first, second}})
	must(t, err)
	r.add(nodes)
	r.extend(load(t, nil, "run: c, in: result, out: last"))
	r.finish()
	r.plan.Close()
	if got := string(r.outputs[2][0].Data); got != "map[text:map[text:hi]]" {
		t.Errorf("the second call wrote %s; problems: %q", got, r.problems)
	}
	if step, number, item := r.plan.Task(2); step != 1 || number != 2 || item != "" || !r.plan.Planned(1) || r.plan.Describe(false)[1].Tasks != 2 {
		t.Errorf("the second call is task %d of step %d, for %q", number, step, item)
	}
	if r.plan.Fate(1, "result", true) != planner.Intermediate || r.plan.Fate(2, "result", false) != planner.Result {
		t.Error("a call's output must come back just if it is wanted")
	}
	if got, want := r.results(nil, false), (tree{"last": "map[result:map[]]"}); !reflect.DeepEqual(got, want) {
		t.Errorf("the results are %v, want %v", got, want)
	}
}

// BenchmarkAdditions adds one-task steps one at a time. Its ns/step should not grow with the job.
func BenchmarkAdditions(b *testing.B) {
	for _, steps := range []int{100, jobs.MaxSteps} {
		b.Run(fmt.Sprint(steps), func(b *testing.B) {
			dir := b.TempDir()
			named("0.o common.h").write(b, dir)
			for b.Loop() {
				r := begin(b, &jobs.Job{Dir: dir}, listInputs, true)
				for i := range steps {
					in := []jobs.Input{{Path: "common.h"}, {Path: fmt.Sprint(i, ".o")}}
					r.extend(&jobs.Job{Steps: []jobs.Step{{Name: "cc", Argv: []string{"c"}, In: in, Out: []string{fmt.Sprint(i+1, ".o")}}}})
					r.plan.PlacesOf(dir, true, i)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*steps), "ns/step")
		})
	}
}
