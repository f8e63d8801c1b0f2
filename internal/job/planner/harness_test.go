package planner_test

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

// tree holds the content of files by path. A folder is there if a file is in it.
type tree map[string]string

func within(name, folder string) bool {
	return folder == "." || name == folder || strings.HasPrefix(name, folder+"/")
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (t tree) remove(name string) {
	maps.DeleteFunc(t, func(file, _ string) bool { return within(file, name) })
}

// named makes files that hold their own names.
func named(names string) tree {
	files := tree{}
	for name := range strings.FieldsSeq(names) {
		files[name] = name
	}
	return files
}

func (t tree) write(tb testing.TB, dir string) {
	tb.Helper()
	for name, content := range t {
		name = filepath.Join(dir, filepath.FromSlash(name))
		must(tb, os.MkdirAll(filepath.Dir(name), 0o777))
		must(tb, os.WriteFile(name, []byte(content), 0o666))
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// store is the content that all peers have between them.
type store struct {
	mu      sync.Mutex
	files   map[cid.Cid]string
	folders map[cid.Cid][]blocks.Entry
	taken   []string // what was imported or fetched
}

func newStore() *store {
	return &store{files: map[cid.Cid]string{}, folders: map[cid.Cid][]blocks.Entry{}}
}

// adopt stores the file or folder that a tree has at a path.
func (s *store) adopt(files tree, name string) task.File {
	if content, ok := files[name]; ok {
		entry := blocks.Entry{Path: name, CID: blocks.Sum([]byte(content)), Size: int64(len(content))}
		s.files[entry.CID] = content
		return task.File{Entry: entry, Data: []byte(content)}
	}
	listed := map[string]blocks.Entry{}
	for file := range files {
		if inner, ok := strings.CutPrefix(file, name+"/"); ok {
			entry := s.adopt(files, file).Entry
			entry.Path = inner
			listed[inner] = entry
			for folder := path.Dir(inner); folder != "."; folder = path.Dir(folder) {
				listed[folder] = blocks.Entry{Path: folder, Kind: blocks.Dir}
			}
		}
	}
	var contents []blocks.Entry
	for _, inner := range sortedKeys(listed) {
		contents = append(contents, listed[inner])
	}
	return s.folder(name, contents...)
}

func (s *store) folder(name string, contents ...blocks.Entry) task.File {
	entry, err := blocks.Folder(contents)
	if err != nil {
		panic(err)
	}
	entry.Path, s.folders[entry.CID] = name, contents
	return task.File{Entry: entry, Contents: contents}
}

// stage writes an entry in place of what is there, as an executor and the submitter do.
func (s *store) stage(files tree, entry blocks.Entry) {
	if !entry.CID.Defined() {
		return
	}
	files.remove(entry.Path)
	if entry.Kind == blocks.File {
		files[entry.Path] = s.files[entry.CID]
	}
	for _, inner := range s.folders[entry.CID] {
		inner.Path = entry.Path + "/" + inner.Path
		s.stage(files, inner)
	}
}

var functions = []jobs.Function{
	{Name: "upper", Params: []jobs.Param{{Name: "text", Mode: "in", Type: "file"}, {Name: "result", Mode: "out", Type: "file"}}},
	{Name: "tidy", Params: []jobs.Param{{Name: "tree", Mode: "inout", Type: "dir"}}},
	{Name: "scale", Params: []jobs.Param{
		{Name: "n", Mode: "in", Type: "int"}, {Name: "note", Mode: "in", Type: "string"}, {Name: "product", Mode: "out", Type: "int"},
	}},
}

var errNotOffered = errors.New("no peer offers it")

func (s *store) sources() planner.Sources {
	take := func(source string, files tree) task.File {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.taken = append(s.taken, source)
		file := s.adopt(files, "top")
		file.Entry.Path = ""
		return file
	}
	return planner.Sources{
		Import: func(_ context.Context, name string) (task.File, error) {
			files := tree{}
			name, err := filepath.EvalSymlinks(name)
			if err != nil {
				return task.File{}, err
			}
			err = filepath.WalkDir(name, func(file string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				content, err := os.ReadFile(file)
				files["top"+filepath.ToSlash(file[len(name):])] = string(content)
				return err
			})
			return take(name, files), err
		},
		Fetch: func(_ context.Context, in jobs.Input) (task.File, error) {
			return take(in.From, tree{"top": in.From}), nil
		},
		Function: func(_ context.Context, name string) (jobs.Function, error) {
			if i := slices.IndexFunc(functions, func(f jobs.Function) bool { return f.Name == name }); i >= 0 {
				return functions[i], nil
			}
			return jobs.Function{}, errNotOffered
		},
	}
}

// load makes a job's folder. Each line of steps is one step, and the first is line 2 of job.yaml.
func load(tb testing.TB, local tree, steps string) *jobs.Job {
	tb.Helper()
	dir, text := filepath.Join(tb.TempDir(), "job"), "steps:\n"
	for line := range strings.Lines(strings.TrimSpace(steps)) {
		text += "- {" + strings.TrimSpace(line) + "}\n"
	}
	tree{"job.yaml": text + "vars: {v: val}\n"}.write(tb, dir)
	local.write(tb, dir)
	job, err := jobs.Load(filepath.Join(dir, "job.yaml"), nil)
	must(tb, err)
	return job
}

type state int

const (
	waiting state = iota
	succeeded
	failed
	skipped
	gone
)

// command stands for a task's process. It returns the files that it writes, or nil if it fails.
type command func(spec task.Spec, inputs tree) tree

// run drives a plan as a coordinator does.
type run struct {
	tb       testing.TB
	store    *store
	bundle   *planner.Bundle
	plan     *planner.Plan
	packer   *planner.Packer
	added    []*planner.Bundle
	command  command
	nodes    []planner.Node
	states   []state
	outputs  map[planner.ID][]task.File
	problems []string // why the plan failed a task or a gate
}

func start(tb testing.TB, job *jobs.Job, cmd command) *run {
	tb.Helper()
	return begin(tb, job, cmd, false)
}

func begin(tb testing.TB, job *jobs.Job, cmd command, open bool) *run {
	tb.Helper()
	r := &run{tb: tb, store: newStore(), command: cmd, outputs: map[planner.ID][]task.File{}}
	var err error
	r.bundle = &planner.Bundle{Job: *job}
	if len(job.Steps) > 0 {
		r.bundle, err = planner.Pack(tb.Context(), job, r.store.sources())
		must(tb, err)
	}
	r.bundle.Open = open
	plan, nodes, err := planner.New(r.bundle)
	must(tb, err)
	r.plan = plan
	r.add(nodes)
	if open {
		r.repack()
	}
	return r
}

// repack makes the packer from the bundles so far, as after a restart.
func (r *run) repack() {
	r.tb.Helper()
	var err error
	r.packer, err = planner.NewPacker(r.bundle, r.added)
	must(r.tb, err)
}

// extend packs an addition, and adds it as it would come out of the journal.
func (r *run) extend(job *jobs.Job) {
	r.tb.Helper()
	packed, err := r.packer.Pack(r.tb.Context(), job, r.store.sources())
	must(r.tb, err)
	stored, err := wire.Unmarshal[planner.Bundle](wire.Marshal(packed))
	must(r.tb, err)
	nodes, err := r.plan.Add(planner.Addition{Steps: &stored})
	must(r.tb, err)
	r.added = append(r.added, &stored)
	r.add(nodes)
}

func (r *run) add(nodes []planner.Node) {
	for _, node := range nodes {
		if int(node.ID) != len(r.nodes) || slices.ContainsFunc(node.Deps, func(d planner.Dep) bool { return d.On >= node.ID || r.states[d.On] == gone }) {
			r.tb.Fatalf("node %+v does not follow the %d before it", node, len(r.nodes))
		}
		r.nodes, r.states = append(r.nodes, node), append(r.states, waiting)
	}
}

func (r *run) ready() (ids []planner.ID) {
	for _, node := range r.nodes {
		if r.states[node.ID] == waiting && !slices.ContainsFunc(node.Deps, func(d planner.Dep) bool { return r.states[d.On] == waiting }) {
			ids = append(ids, node.ID)
		}
	}
	return ids
}

func (r *run) finish() {
	for ids := r.ready(); len(ids) > 0; ids = r.ready() {
		r.step(ids[len(ids)-1])
	}
}

func (r *run) step(id planner.ID) {
	node := r.nodes[id]
	if slices.ContainsFunc(node.Deps, func(d planner.Dep) bool { return !d.Optional && r.states[d.On] != succeeded }) {
		r.states[id] = skipped
		return
	}
	r.states[id] = failed
	var err error
	if node.Gate {
		var nodes []planner.Node
		if nodes, err = r.plan.Open(id); err == nil {
			r.states[id] = succeeded
			r.add(nodes)
		}
	} else {
		err = r.execute(id)
	}
	if err != nil {
		r.problems = append(r.problems, err.Error())
	}
}

func (r *run) execute(id planner.ID) error {
	spec, producers, err := r.plan.Resolve(id)
	if err != nil {
		return err
	}
	inputs := tree{}
	for i, input := range spec.Inputs {
		if by := producers[i]; by != planner.Submitter && !r.waitsFor(id, by) {
			r.tb.Fatalf("task %d reads %q from task %d, and does not wait for it", id, input.Entry.Path, by)
		}
		r.store.stage(inputs, input.Entry)
	}
	written := r.command(spec, inputs)
	if written == nil {
		return nil
	}
	var outputs []task.File
	for _, name := range collect(spec.Outputs, written) {
		outputs = append(outputs, r.store.adopt(written, name))
	}
	if err := r.plan.Check(id, outputs); err != nil {
		return err
	}
	r.plan.Succeed(id, outputs)
	r.states[id], r.outputs[id] = succeeded, outputs
	return nil
}

// gateOf is the gate of a task's step, if it has one.
func (r *run) gateOf(id planner.ID) (planner.ID, bool) {
	at := slices.IndexFunc(r.nodes, func(n planner.Node) bool { return n.Gate && n.Step == r.nodes[id].Step && r.states[n.ID] != gone })
	return planner.ID(at), at >= 0
}

func (r *run) waitsFor(id, other planner.ID) bool {
	deps := r.nodes[id].Deps
	if gate, ok := r.gateOf(id); ok {
		deps = slices.Concat(deps, r.nodes[gate].Deps)
	}
	return slices.ContainsFunc(deps, func(d planner.Dep) bool { return d.On == other })
}

// void takes back a node that has ended, and all that was built on it.
func (r *run) void(id planner.ID) {
	if r.states[id] == waiting || r.states[id] == gone {
		return
	}
	r.states[id] = waiting
	if r.nodes[id].Gate {
		for _, removed := range r.plan.Shut(id) {
			r.states[removed] = gone
		}
	} else {
		r.plan.Forget(id)
	}
	for _, node := range r.nodes {
		if slices.ContainsFunc(node.Deps, func(d planner.Dep) bool { return d.On == id }) {
			r.void(node.ID)
		}
	}
}

// results writes what comes back over a copy of a folder.
func (r *run) results(folder tree, keepAll bool) tree {
	files := tree{}
	maps.Copy(files, folder)
	results, _ := r.plan.Results(keepAll)
	for _, result := range results {
		r.store.stage(files, result.File.Entry)
	}
	return files
}

// name is "step:item" for a task, and "step?" for a gate.
func (r *run) name(id planner.ID) string {
	step, _, item := r.plan.Task(id)
	name := r.plan.Steps()[step].Name
	if r.nodes[id].Gate {
		return name + "?"
	}
	return strings.TrimSuffix(name+":"+item, ":")
}
