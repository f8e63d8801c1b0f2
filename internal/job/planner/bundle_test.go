package planner_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

// everyFeature packs a job that fills each field of a bundle.
func everyFeature(tb testing.TB) *run {
	job := load(tb, tree{"a": "a", "d/x": "x", "../far/b": "b", "t.csv": "id\n1\n"}, `
		name: a, run: "cat {} > {/}.o", each: "../far/*", in: [d, {from: "http://localhost/", as: f}], out: ["{/}.o", "p/*"]
		name: b, each: "p/*", call: upper, with: {text: "{}", result: "u/{/.}"}, allow_failure: true
		name: c, each: {grid: {n: 1..2}}, run: [p, "{n}{v}"], in: "u/**/*.{a,b}", out: "r/{n}"
		name: d, each: {table: t.csv}, wasm: a, args: "{id}"`)
	job.Steps = append(job.Steps, jobs.Step{Name: "e", Run: "cat {}", Each: &jobs.Each{Values: []string{"a", "z"}, SendFiles: true}})
	return start(tb, job, makes)
}

func TestBundlePlansAlikeOnAnotherPeer(t *testing.T) {
	r := everyFeature(t)
	received, err := wire.Unmarshal[planner.Bundle](wire.Marshal(r.bundle))
	must(t, err)
	plan, nodes, err := planner.New(&received)
	must(t, err)
	if !reflect.DeepEqual(nodes, r.nodes) || !reflect.DeepEqual(plan.Describe(false), r.plan.Describe(false)) {
		t.Errorf("the nodes are %v, want %v", nodes, r.nodes)
	}
	for _, id := range r.ready() {
		want, _, err := r.plan.Resolve(id)
		must(t, err)
		if got, _, err := plan.Resolve(id); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("task %d is %+v (%v), want %+v", id, got, err, want)
		}
	}
}

func TestDamagedBundles(t *testing.T) {
	encoded := wire.Marshal(everyFeature(t).bundle)
	for want, damage := range map[string]func(*planner.Bundle){
		"use the same release":      func(b *planner.Bundle) { b.Version = 99 },
		"outside the job's folder":  func(b *planner.Bundle) { b.Job.Steps[0].Out[0] = "../x" },
		"out of order":              func(b *planner.Bundle) { b.Local = append(b.Local, b.Local[0]) },
		"not a clean":               func(b *planner.Bundle) { b.Local[0].Entry.Path = "../x" },
		"data of":                   func(b *planner.Bundle) { b.Local[1].Data = []byte("z") },
		"contents of":               func(b *planner.Bundle) { b.Local[2].Contents = nil },
		"the input from":            func(b *planner.Bundle) { b.Fetched["x"] = task.File{} },
		"no clean path":             func(b *planner.Bundle) { b.Placed["a"] = "/etc/hosts" },
		"did not come with the job": func(b *planner.Bundle) { b.Functions = nil },
		"no columns":                func(b *planner.Bundle) { b.Job.Steps[4].Each = &jobs.Each{Table: &jobs.Table{Rows: [][]string{{}}}} },
		"cannot be the name":        func(b *planner.Bundle) { b.Functions[0].Params[0].Name = "../x" },
	} {
		b, err := wire.Unmarshal[planner.Bundle](encoded)
		must(t, err)
		damage(&b)
		if _, _, err := planner.New(&b); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzBundle checks that no bundle crashes a peer, or gives a task a path outside its folder.
func FuzzBundle(f *testing.F) {
	b := everyFeature(f).bundle
	f.Add(wire.Marshal(b), "i/*", "{.}.*", "o/{/}", "x")
	f.Add(wire.Marshal(b), "", "{//}/../a", "{,..}/{}*", "../..")
	f.Add(wire.Marshal(b), "{d,p}/**/", "**", "[a/{}]", ".")
	f.Fuzz(func(t *testing.T, encoded []byte, glob, in, out, item string) {
		b, err := wire.Unmarshal[planner.Bundle](encoded)
		if err != nil {
			return
		}
		survive(t, &b)
		each := &jobs.Each{Glob: glob}
		if glob == "" {
			each.Values = []string{item}
		}
		b.Job.Steps = append(b.Job.Steps, jobs.Step{Name: "fuzzed", Run: "c", Each: each, In: []jobs.Input{{Path: in}}, Out: []string{out}})
		survive(t, &b)
	})
}

func survive(t *testing.T, b *planner.Bundle) {
	plan, nodes, err := planner.New(b)
	if err != nil {
		return
	}
	plan.Describe(false)
	files := newStore()
	for i := 0; i < len(nodes) && i < 100; i++ {
		if nodes[i].Gate {
			more, _ := plan.Open(nodes[i].ID)
			nodes = append(nodes, more...)
			continue
		}
		spec, _, _ := plan.Resolve(nodes[i].ID)
		written := tree{}
		for _, input := range spec.Inputs {
			mustStayInside(t, input.Entry.Path)
		}
		for _, output := range spec.Outputs {
			mustStayInside(t, output.Path)
			written[strings.ReplaceAll(output.Path, "*", "x")] = "x"
		}
		var outputs []task.File
		for _, name := range sortedKeys(written) {
			outputs = append(outputs, files.adopt(written, name))
		}
		if plan.Check(nodes[i].ID, outputs) == nil {
			plan.Succeed(nodes[i].ID, outputs)
		}
	}
	results, _ := plan.Results(true)
	for _, result := range results {
		must(t, result.File.Entry.Validate())
	}
}

func mustStayInside(t *testing.T, name string) {
	if strings.HasPrefix(name, "/") || strings.Contains("/"+name+"/", "/../") {
		t.Fatalf("a task has the path %q", name)
	}
}
