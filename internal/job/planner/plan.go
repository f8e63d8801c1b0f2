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
//
// An open plan takes more steps, and calls from a program, until it is closed.
package planner

import (
	"maps"
	"slices"

	"github.com/moyai-net/moyai/internal/protocol/task"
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
	// Stream says that the node reads only On's stdout, and so may start before On ends.
	Stream bool
}

// Node is a task, or a gate: the moment from which a step, or those that it spawns, can be planned.
type Node struct {
	ID ID
	// Step numbers the job's steps from 0, and then spawned and added ones as they come.
	Step int
	Gate bool
	// Retained says that a later addition may read its outputs, until the caller lets go of them.
	Retained bool
	// Deps name only earlier IDs, each once. Nodes may share the slice.
	Deps []Dep
}

// Plan is a job's tasks, and what those that succeeded wrote.
type Plan struct {
	catalog
	open, attached bool
	// steps are in the job's order, and byID by their numbers. Only byID has those of routines.
	steps, byID []*step
	nodes       []node
	spawned     map[ID]task.Spawned
	tasks       int // how many exist now, calls aside

	// submitted counts the steps that came in bundles, and lastSpawner is the last of them that spawns.
	submitted   int
	lastSpawner *step
	learned     []jobs.Function
	// routines has the step that equal routines share.
	routines map[string]*step

	writes   index[use] // by path
	outGlobs index[use] // by prefix
	reads    index[use] // by path or prefix; only those that may read an output

	// The shapes of each step that has an out glob, or has ever been unplanned or incomplete.
	mayRead, mayWrite shapeIndex

	// These are in the job's order.
	unplanned  []*step
	incomplete []*step // planned, with a gap
	ungrown    []*step // may yet spawn others
}

type node struct {
	step      *step
	task      int32 // within the step, from 0, or a kind of gate
	succeeded bool
	gone      bool // its gate was shut
	outputs   []task.File
}

const (
	itemGate  = -1
	stepsGate = -2
)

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

	spawnGate ID
	// grown is set once that has opened, and children are then the steps that it added.
	grown    bool
	children []*step
}

func unstarted() progress { return progress{gate: none, gap: none, spawnGate: none} }

// New plans a job as far as that can be done before anything has run.
func New(b *Bundle) (*Plan, []Node, error) {
	if err := b.validate(); err != nil {
		return nil, nil, err
	}
	p := newPlan(b.Open)
	p.attached = b.Attached
	if _, err := p.extend(b, false); err != nil {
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

func newPlan(open bool) *Plan {
	return &Plan{open: open, spawned: map[ID]task.Spawned{}, routines: map[string]*step{}}
}

// insert gives steps their numbers, and their places in the job's order.
func (p *Plan) insert(at int, steps []*step) {
	p.steps = slices.Insert(p.steps, at, steps...)
	p.renumber(at)
	for _, s := range steps {
		need := s.asks()
		if p.attached {
			need.Features = append(need.Features, task.FeatureAttach)
		}
		s.id, p.byID = p.add(s.Step, need, s.function.Cost), append(p.byID, s)
		if s.globs() {
			p.indexShapes(s)
		}
		if s.spawns() {
			p.ungrown = insertStep(p.ungrown, s)
			s.countGrowing(+1)
		}
	}
}

func (p *Plan) renumber(from int) {
	for i := from; i < len(p.steps); i++ {
		p.steps[i].index = int32(i)
	}
}

func sortedVars(job *jobs.Job) (names, values []string) {
	names = slices.Sorted(maps.Keys(job.Vars))
	for _, name := range names {
		values = append(values, job.Vars[name])
	}
	return names, values
}

// Attached is [Bundle.Attached].
func (p *Plan) Attached() bool { return p.attached }

// Planned reports whether a step's tasks exist, or it is no longer part of the job.
func (p *Plan) Planned(step int) bool { return p.byID[step].planned || p.byID[step].gone }

// Task tells a task's step, its number from 1, and its item as its submitter
// knows it. For a gate, or a task that no longer exists, it tells only the step.
func (p *Plan) Task(id ID) (step, number int, item string) {
	n := p.nodes[id]
	if n.task < 0 || n.gone {
		return n.step.id, 0, ""
	}
	if p.IsErrand(id) {
		return n.step.id, int(n.task) + 1, p.callOf(id).Errand.Item
	}
	return n.step.id, int(n.task) + 1, n.step.label(int(n.task))
}

func (p *Plan) stepOf(id ID) *step { return p.nodes[id].step }
