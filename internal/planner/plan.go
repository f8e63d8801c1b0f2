// Package planner gives a job its meaning. Each result is what running the
// steps from top to bottom in one clean folder would give, and yet a task waits
// only for the tasks that write its inputs.
//
// [Pack] gathers what a job reads from its submitter. All the rest is pure and
// deterministic: a [Plan] is told how tasks ended, and says what others read and
// what comes back. It is not safe for concurrent use.
//
// The plan never builds the folder. It indexes every path by the tasks that
// write it, and answers "what does this step see here?" from that. A step whose
// items have names that only running will tell waits behind a gate. Until it is
// planned, its templates widened into globs say which later steps must wait too.
package planner

import (
	"maps"
	"slices"

	"github.com/moyai-net/moyai/internal/task"
	"github.com/moyai-net/moyai/internal/wire"
	"github.com/moyai-net/moyai/jobs"
)

// ID names a task or a gate. IDs are dense from 0 and never reused.
type ID = int32

// Submitter stands for a task where a file came with the job.
const Submitter ID = -1

const (
	none      ID = -2
	everyTask ID = -3 // of a step
)

// Dep is something that a node waits for.
type Dep struct {
	On ID
	// Optional lets the node go on if On failed or was skipped.
	Optional bool
}

// Node is a task, or a gate: the moment from which a step can be planned.
type Node struct {
	ID   ID
	Step int
	Gate bool
	// Deps name only earlier IDs, each once. Nodes may share the slice.
	Deps []Dep
}

// Plan is a job's tasks, and what those that succeeded wrote.
type Plan struct {
	bundle *Bundle
	steps  []*step
	needs  []task.Need
	nodes  []node
	tasks  int // how many exist now

	local    index[int] // places in bundle.Local
	writes   index[use] // by path
	outGlobs index[use] // by prefix
	reads    index[use] // by path or prefix; only those that may read an output

	// The shapes of each step that has an out glob, or has ever been unplanned or incomplete.
	mayRead, mayWrite shapeIndex

	// These are in the job's order.
	unplanned  []*step
	incomplete []*step // planned, with a gap
}

type node struct {
	step      int32
	task      int32 // within the step, from 0; -1 for a gate
	succeeded bool
	gone      bool // its gate was shut
	outputs   []task.File
}

// progress is how far a step has been planned.
type progress struct {
	blocker *step // the unplanned step that it was last found to wait for
	gate    ID
	awaited []ID // the gate's deps, sorted

	planned bool
	first   ID       // its tasks follow in a row
	matches []string // of its each glob
	// gap is a failed task without which some items of the step are missing.
	gap     ID
	indexed []*index[use]
}

func unstarted() progress { return progress{gate: none, gap: none} }

// New plans a job as far as that can be done before anything has run.
func New(b *Bundle) (*Plan, []Node, error) {
	if err := b.validate(); err != nil {
		return nil, nil, err
	}
	p, err := newPlan(b)
	if err != nil {
		return nil, nil, err
	}
	var nodes []Node
	for _, s := range p.steps {
		more, err := p.admit(s)
		if err != nil {
			return nil, nil, err
		}
		nodes = append(nodes, more...)
	}
	return p, nodes, nil
}

// newPlan compiles the steps, and plans none.
func newPlan(b *Bundle) (*Plan, error) {
	p := &Plan{bundle: b}
	for i, file := range b.Local {
		p.local.branch(file.Entry.Path).values = []int{i}
	}
	names, values := sortedVars(&b.Job)
	needs := map[string]int{}
	for i := range b.Job.Steps {
		s, err := compile(b, i, names, values)
		if err != nil {
			return nil, err
		}
		need := s.asks()
		key := string(wire.Marshal(need))
		if _, seen := needs[key]; !seen {
			needs[key], p.needs = len(p.needs), append(p.needs, need)
		}
		s.need, p.steps = needs[key], append(p.steps, s)
		if s.globs() {
			p.indexShapes(s)
		}
	}
	return p, nil
}

func sortedVars(job *jobs.Job) (names, values []string) {
	names = slices.Sorted(maps.Keys(job.Vars))
	for _, name := range names {
		values = append(values, job.Vars[name])
	}
	return names, values
}

// Needs lists what the steps ask of peers, each need once.
func (p *Plan) Needs() []task.Need { return p.needs }

// NeedOf is the place of a step's need in [Plan.Needs].
func (p *Plan) NeedOf(step int) int { return p.steps[step].need }

// Planned reports whether a step's tasks exist.
func (p *Plan) Planned(step int) bool { return p.steps[step].planned }

// Task tells a task's step, its number from 1, and its item as its submitter
// knows it. For a gate, or a task that no longer exists, it tells only the step.
func (p *Plan) Task(id ID) (step, number int, item string) {
	n := p.nodes[id]
	if n.task < 0 || n.gone {
		return int(n.step), 0, ""
	}
	return int(n.step), int(n.task) + 1, p.steps[n.step].label(int(n.task))
}

func (p *Plan) stepOf(id ID) *step { return p.steps[p.nodes[id].step] }
