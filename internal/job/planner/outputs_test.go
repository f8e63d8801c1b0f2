package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

func TestCheck(t *testing.T) {
	r := start(t, load(t, nil, `name: s, run: c, each: [a, b], out: ["f/{}", "d/{}", "d/{}/x", "g/**/*.o", "f/*.log"]`), makes)
	file := func(name string) task.File { return r.store.adopt(named(name), name) }
	folder := r.store.adopt(named("d/a/x"), "d/a")
	link := func(name, target string) task.File {
		return task.File{Entry: blocks.Entry{Path: name, Kind: blocks.Symlink, Target: target}}
	}
	must(t, r.plan.Check(1, []task.File{r.store.adopt(named("d/b/x"), "d/b"), file("f/b"), file("f/b.log"), file("g/b.o/b.o")}))
	r.plan.Succeed(1, []task.File{r.store.adopt(named("d/b/x"), "d/b"), file("f/b"), file("f/b.log"), file("g/b.o/b.o")})

	type outputs = []task.File
	last := func(files ...task.File) func(outputs) outputs {
		return func(o outputs) outputs { return append(o[:3], files...) }
	}
	var many outputs
	for i := range task.MaxInlineTotal/task.MaxInline + 1 {
		name := fmt.Sprintf("g/%03d.o", i)
		many = append(many, r.store.adopt(tree{name: strings.Repeat("x", task.MaxInline)}, name))
	}
	for _, test := range []struct {
		name   string
		change func(outputs) outputs
		want   string
	}{
		{"as declared", slices.Clone[outputs], ""},
		{"a dot file, a symlink and an empty folder", last(file("g/.a.o"), link("g/l.o", "../f/a"), r.store.folder("g/m.o")), ""},
		{"no data", func(o outputs) outputs { o[1].Data = nil; return o }, ""},
		{"undeclared", last(file("g/a.o"), file("job.yaml")), `"job.yaml", which its step does not declare`},
		{"the folder above a match", last(r.store.adopt(named("g/a.o"), "g")), `"g", which its step does not declare`},
		{"another task's path", func(o outputs) outputs { return slices.Insert(o, 3, file("f/b")) }, "does not declare"},
		{"another task's match", func(o outputs) outputs { o[2] = file("f/b.log"); return o }, `the task for "b" writes "f/b.log"`},
		{"above another task's match", last(file("g/b.o")), `the task for "b" writes "g/b.o/b.o"`},
		{"inside another task's match", last(file("g/b.o/b.o/c.o")), `the task for "b" writes "g/b.o/b.o"`},
		{"climbing", last(file("g/../../a.o")), "not a clean, relative path"},
		{"absolute", last(file("/g/a.o")), "not a clean, relative path"},
		{"a symlink that leaves", last(link("g/a.o", "../../secret")), "outside its folder"},
		{"a symlink to what is no output", last(link("g/a.o", "../input")), `"g/a.o" as a symlink to "../input"`},
		{"symlinks in a circle", last(link("g/a.o", "c.o"), link("g/c.o", "a.o")), "not among its outputs"},
		{"inside a match", last(file("g/a.o/new")), ""},
		{"through its own symlink", last(link("g/a.o", ".."), file("g/a.o/b.o")), "inside another output"},
		{"twice", last(file("g/a.o"), file("g/a.o")), "twice or out of order"},
		{"a missing file", func(o outputs) outputs { return slices.Delete(o, 1, 2) }, `did not write "f/a"`},
		{"missing in a folder", func(o outputs) outputs { o[0] = r.store.folder("d/a"); return o }, `did not write "d/a/x"`},
		{"an empty glob", last(), `nothing that matches "g/**/*.o"`},
		{"other data", func(o outputs) outputs { o[1].Data = []byte("f/z"); return o }, "does not match its CID"},
		{"another size", func(o outputs) outputs { o[1].Entry.Size++; return o }, "does not match its CID"},
		{"too much data", last(many...), "came inside the receipt"},
		{"other contents", func(o outputs) outputs { o[0].Contents = []blocks.Entry{file("x").Entry}; return o }, "do not match its CID"},
		{"contents that leave", func(o outputs) outputs { o[0].Contents = []blocks.Entry{file("../x").Entry}; return o }, "not a clean"},
		{"a file with contents", func(o outputs) outputs { o[1].Contents = folder.Contents; return o }, "is no folder"},
		{"a folder with no manifest", last(task.File{Entry: blocks.Entry{Path: "g/a.o", Kind: blocks.Dir}}), "do not match its CID"},
	} {
		err := r.plan.Check(0, test.change(outputs{folder, file("f/a"), file("f/a.log"), file("g/a.o")}))
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.name, err, test.want)
		}
	}
}

func TestSucceedAgainAndForget(t *testing.T) {
	r := start(t, load(t, nil, `
		name: a, run: c, each: [1, 2], out: "p/*"
		name: b, run: c, in: "p/*"`), makes)
	one := func(name string) []task.File { return []task.File{r.store.adopt(named(name), name)} }
	r.plan.Succeed(0, one("p/first"))
	r.plan.Succeed(0, one("p/second"))
	must(t, r.plan.Check(0, one("p/second")))
	must(t, r.plan.Check(1, one("p/first")))
	if r.plan.Check(1, one("p/second")) == nil {
		t.Error("two tasks may write one path")
	}
	r.plan.Forget(0)
	must(t, r.plan.Check(1, one("p/second")))
	r.plan.Succeed(1, one("p/second"))
	spec, producers, err := r.plan.Resolve(2)
	if err != nil || len(spec.Inputs) != 1 || producers[0] != 1 {
		t.Errorf("the reader has the inputs %v from %v, and the error %v", spec.Inputs, producers, err)
	}
}

// Executors of the first release return a symlink to another output as it is.
func TestReaderOfASymlinkGetsItsTarget(t *testing.T) {
	r := start(t, load(t, nil, `
		name: a, run: c, out: [link, real]
		name: b, run: c, in: link`), makes)
	target := r.store.adopt(named("real"), "real")
	outputs := []task.File{{Entry: blocks.Entry{Path: "link", Kind: blocks.Symlink, Target: "real"}}, target}
	must(t, r.plan.Check(0, outputs))
	r.plan.Succeed(0, outputs)
	spec, _, err := r.plan.Resolve(1)
	if target.Entry.Path = "link"; err != nil || len(spec.Inputs) != 1 || spec.Inputs[0].Entry != target.Entry {
		t.Errorf("the reader has the inputs %v, and the error %v", spec.Inputs, err)
	}
}
