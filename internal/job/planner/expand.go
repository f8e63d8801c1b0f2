package planner

import (
	"errors"
	"fmt"
	"slices"

	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/jobs"
)

// errDense says that many tasks would each wait for many others. One gate then waits for them all.
var errDense = errors.New("too many deps")

// maxExtraDeps is how many deps a step may have beyond a few for each task and each earlier node.
const maxExtraDeps = 1 << 18

// placed is a pattern, and the task of a step that declares it.
type placed struct {
	pattern
	task int32 // or everyTask
}

// expand makes a step's tasks. On an error the plan is as it was.
func (p *Plan) expand(s *step, v view) ([]Node, error) {
	gap, writes, err := p.draft(s, v)
	if err != nil {
		return nil, err
	}
	nodes, reads, err := p.link(s, v, gap)
	if err != nil {
		return nil, err
	}
	p.enter(s, writes)
	if s.gap = gap; gap != none {
		p.incomplete = insertStep(p.incomplete, s)
		p.indexShapes(s)
	}
	for i := range nodes {
		nodes[i].ID = s.first + ID(i)
	}
	for _, read := range reads {
		s.record(&p.reads, read, everyTask)
	}
	if s.spawns() {
		nodes = append(nodes, p.spawnGate(s))
	}
	return nodes, nil
}

// draft lists a step's items, and returns its gap and what its tasks write.
func (p *Plan) draft(s *step, v view) (gap ID, writes []placed, err error) {
	if gap, err = p.listItems(s, v); err != nil {
		return gap, nil, err
	}
	if p.tasks+s.size() > jobs.MaxTasks {
		return gap, nil, s.tooManyTasks()
	}
	writes, err = s.allWrites()
	return gap, writes, err
}

// enter gives a step's tasks their IDs, and indexes what they write.
func (p *Plan) enter(s *step, writes []placed) {
	s.planned, s.first = true, ID(len(p.nodes))
	p.tasks += s.size()
	p.nodes = slices.Grow(p.nodes, s.size())
	for i := range int32(s.size()) {
		p.nodes = append(p.nodes, node{step: s, task: i})
	}
	for _, write := range writes {
		by, in := write.task, &p.writes
		if by != everyTask {
			by += s.first
		}
		if write.glob != nil {
			in = &p.outGlobs
		}
		s.record(in, write.pattern, by)
	}
}

func (s *step) record(in *index[use], p pattern, by ID) {
	branch := in.branch(p.key())
	at := len(usesBefore(branch.values, s.index+1))
	u := use{step: s, by: by, glob: p.glob}
	if at == 0 || branch.values[at-1].step != s {
		s.indexed = append(s.indexed, branch)
	} else if branch.values[at-1] == u {
		return
	}
	branch.values = slices.Insert(branch.values, at, u)
}

// listItems matches a step's each glob. It returns a failed task that would have given more items, or none.
func (p *Plan) listItems(s *step, v view) (gap ID, err error) {
	gap = none
	if s.each == nil {
		return gap, nil
	}
	wanted := p.declared(s).demand(s.each.pattern)
	for _, dep := range wanted.deps {
		if !dep.Optional && v.failed(dep.On) {
			gap = dep.On
		}
	}
	if len(wanted.gaps) > 0 {
		gap = wanted.gaps[0]
	}
	if gap != none && s.each.glob != nil {
		// No local file stands in for what the failed task would have written.
		s.matches = v.ownMatches(s.each.pattern)
	} else if s.matches = v.matches(s.each.pattern); len(s.matches) == 0 {
		return gap, v.unmatched(s, "each", s.each.pattern, nil)
	}
	return gap, nil
}

// link finds what each task waits for. It also returns the reads that wait for anything.
func (p *Plan) link(s *step, v view, gap ID) (nodes []Node, reads []pattern, err error) {
	shared, reads := v.sharedDemand(s)
	if gap != none && s.usesNumber() {
		// With items missing, the others would get the wrong numbers.
		shared.named = append(shared.named, Dep{On: gap})
	}
	streamed, err := s.streamDeps()
	if err != nil {
		return nil, nil, err
	}
	common := slices.Clip(distinct(append(v.settle(shared), streamed...)))
	budget := maxExtraDeps + 4*(s.size()+len(p.nodes)) + s.size()*len(streamed)
	nodes = make([]Node, s.size())
	for i := range nodes {
		own, err := s.ownReads(i)
		if err != nil {
			return nil, nil, err
		}
		var wanted demand
		for _, read := range own {
			if more := v.demand(read.pattern); len(more.deps) > 0 {
				wanted.add(more)
				reads = append(reads, read.pattern)
			}
		}
		nodes[i] = Node{Step: s.id, Deps: common}
		if deps := v.settle(wanted); len(deps) > 0 {
			nodes[i].Deps = distinct(append(common, deps...))
		}
		if budget -= len(nodes[i].Deps); budget < 0 && s.gate == none {
			return nil, nil, errDense
		}
	}
	return nodes, reads, nil
}

// sharedDemand is what all of a step's tasks wait for, and the reads that make them.
func (v view) sharedDemand(s *step) (wanted demand, reads []pattern) {
	for _, t := range s.reads {
		if t.perItem {
			continue
		}
		if more := v.demand(t.fixed); len(more.deps) > 0 {
			wanted.add(more)
			reads = append(reads, t.fixed)
		}
	}
	return wanted, reads
}

// read is a pattern that a task reads, and the template that it came from.
type read struct {
	pattern
	from *template
}

// ownReads is what task i reads that the others of its step may not.
func (s *step) ownReads(i int) (reads []read, err error) {
	for _, name := range s.itemPaths(i) {
		reads = append(reads, read{pattern{text: name}, &template{text: name, key: "each"}})
	}
	values := s.values(i)
	for _, t := range s.reads {
		if !t.perItem {
			continue
		}
		filled, err := s.fill(t, values)
		if err != nil {
			return nil, err
		}
		reads = append(reads, read{filled, t})
	}
	return reads, nil
}

// sharedReads is what every task of the step reads.
func (s *step) sharedReads() (reads []read) {
	for _, t := range s.reads {
		if !t.perItem {
			reads = append(reads, read{t.fixed, t})
		}
	}
	return reads
}

// outputs is what one task declares, in the order of the step's templates.
func (s *step) outputs(values placeholder.Values) ([]pattern, error) {
	outputs := make([]pattern, len(s.writes))
	for i, t := range s.writes {
		var err error
		if outputs[i], err = s.fill(t, values); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

// ownPaths are those of a task's outputs that are no globs and lie inside no other.
func ownPaths(outputs []pattern) (names []string) {
	for _, output := range outputs {
		if output.glob == nil {
			names = append(names, output.text)
		}
	}
	return outermost(names)
}

// allWrites lists what a step's tasks write, and refuses two that write one path.
func (s *step) allWrites() (writes []placed, err error) {
	if len(s.writes) == 0 {
		return nil, nil
	}
	writer := make(map[string]int, s.size())
	for i := range s.size() {
		outputs, err := s.outputs(s.values(i))
		if err != nil {
			return nil, err
		}
		for at, output := range outputs {
			switch {
			case output.glob != nil && s.writes[at].perItem:
				writes = append(writes, placed{output, int32(i)})
			case output.glob != nil && i == 0:
				writes = append(writes, placed{output, everyTask})
			}
		}
		for _, name := range ownPaths(outputs) {
			if other, taken := writer[name]; taken {
				return nil, s.clash(other, name, i, name)
			}
			writer[name], writes = i, append(writes, placed{pattern{text: name}, int32(i)})
		}
	}
	for _, write := range writes {
		for parent := range parents(write.text) {
			if other, taken := writer[parent]; taken && write.glob == nil {
				return nil, s.clash(other, parent, int(write.task), write.text)
			}
		}
	}
	return writes, nil
}

// clash is the error for two tasks that write one path, or the second inside the first's.
func (s *step) clash(first int, outer string, second int, inner string) error {
	outputs, _ := s.outputs(s.values(second))
	key := "out"
	if at := slices.IndexFunc(outputs, func(p pattern) bool { return p.matches(inner) }); at >= 0 {
		key = s.writes[at].key
	}
	what := fmt.Sprintf("has two tasks that write %q: those for %q and %q", outer, s.label(first), s.label(second))
	if outer != inner {
		what = fmt.Sprintf("writes %q for %q, and %q inside it for %q", outer, s.label(first), inner, s.label(second))
	}
	return s.mistake(key, what, "give each task a path of its own, with a placeholder such as {} or {#}")
}
