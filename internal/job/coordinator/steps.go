package coordinator

import (
	"errors"
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/cost"
	"github.com/moyai-net/moyai/jobs"
)

const defaultRetries = 2

// stepState is what the coordinator knows of a step beyond the scheduler and the plan.
type stepState struct {
	*jobs.Step
	row   int
	added time.Time
	cost  *cost.Formula

	tasks, cached int
	bytes         int64
	// worked adds up its runs that succeeded, and lost the long ones that left nothing.
	worked, lost time.Duration
	told         told
	// after names the steps that it reads from or was spawned by.
	after map[string]bool
	// listeners are the runs that read the stream that it writes.
	listeners map[listener]struct{}
}

func (c *Coordinator) stepOf(t *taskState) *stepState { return c.steps[t.step] }

// addSteps takes in the needs and steps that the graph has gained.
func (c *Coordinator) addSteps() {
	if needs := c.plan.Needs()[len(c.search.takers):]; len(needs) > 0 {
		for _, need := range needs {
			c.scheduler.AddNeed(need.CPUs)
			c.search.add(need)
		}
		for e := range c.executors.connected {
			e.send(task.Down{Ask: needs})
		}
	}
	for _, step := range c.plan.Steps()[len(c.steps):] {
		rules := scheduler.Step{Need: c.plan.NeedOf(len(c.steps)), Retries: defaultRetries, Copies: step.Copies, Verify: step.Verify}
		if step.Retries != nil {
			rules.Retries = *step.Retries
		}
		rules.AtOnce, rules.Halt = step.AtOnce, scheduler.Halt(step.Halt)
		rules.Alone = c.taps(step)
		rules.CheckpointEvery = planner.CheckpointEvery(step)
		rules.Model, _ = c.Experience.Models.Get(recipeOf(step))
		rules.Delay = step.Delay
		c.wakeFor(step.Delay)
		c.scheduler.AddStep(rules)
		if _, named := c.rows[step.Name]; !named {
			c.rows[step.Name] = len(c.rows)
			c.feed.update(func(v *View) { v.Steps = append(v.Steps, step.Name) })
		}
		c.verifies = c.verifies || step.Verify > 1
		c.search.unserved = append(c.search.unserved, len(c.steps))
		c.steps = append(c.steps, &stepState{Step: step, row: c.rows[step.Name], added: time.Now(), cost: cost.Parse(c.plan.CostOf(len(c.steps)))})
	}
}

func (c *Coordinator) addNodes(nodes []planner.Node) {
	c.addSteps()
	if len(c.tasks) == 0 && !c.plan.IsOpen() {
		c.foresee(nodes)
	}
	for _, node := range nodes {
		deps, redo := make([]scheduler.Dep, len(node.Deps)), c.job.Redo.picks(c.plan, node)
		for i, dep := range node.Deps {
			if deps[i] = scheduler.Dep(dep); dep.Stream {
				c.tasks[dep.On].readers++
			}
			c.steps[node.Step].follow(c.stepOf(c.tasks[dep.On]))
			redo = redo || c.tasks[dep.On].redo
		}
		c.tasks = append(c.tasks, &taskState{standing: standing{id: node.ID, step: node.Step, gate: node.Gate, independent: len(deps) == 0, redo: redo, retained: node.Retained}})
		c.steps[node.Step].tasks++
		if c.scheduler.Add(node.Step, node.Gate, deps); node.Retained {
			c.scheduler.Retain(node.ID)
		}
	}
}

func (s *stepState) follow(earlier *stepState) {
	if s.after == nil {
		s.after = map[string]bool{}
	}
	if earlier.row != s.row {
		s.after[earlier.Name] = true
	}
}

// foresee asks the plan what comes before the steps that start with no node,
// and so with no deps. That walks every task again, so other jobs skip it.
func (c *Coordinator) foresee(first []planner.Node) {
	known := make([]bool, len(c.steps))
	for _, node := range first {
		known[node.Step] = true
	}
	if !slices.Contains(known, false) {
		return
	}
	for i, info := range c.plan.Describe(true) {
		for _, name := range info.After {
			// Nothing has been spawned yet, so a row is a step.
			c.steps[i].follow(c.steps[c.rows[name]])
		}
	}
}

// predecessors is [jobs.Report.After].
func (c *Coordinator) predecessors() map[string][]string {
	after := map[string][]string{}
	for _, step := range c.steps {
		for name := range step.after {
			after[step.Name] = append(after[step.Name], name)
		}
	}
	for name, earlier := range after {
		slices.Sort(earlier)
		after[name] = slices.Compact(earlier)
	}
	return after
}

func (c *Coordinator) open(gate *taskState) {
	nodes, err := c.plan.Open(gate.id)
	if unknown, ok := errors.AsType[*planner.UnknownFunctions](err); ok {
		c.learn(gate, unknown.Names)
		return
	}
	if err != nil {
		c.reject(gate, err)
		return
	}
	// The new tasks come first, so that the gate's inputs are never left without a reader.
	known := len(c.steps)
	c.addNodes(nodes)
	for _, node := range nodes {
		c.tasks[node.ID].redo = c.tasks[node.ID].redo || gate.redo && node.Step >= known
	}
	for _, spawned := range c.steps[known:] {
		spawned.follow(c.stepOf(gate))
	}
	c.scheduler.Reuse(gate.id, scheduler.Result{}, nil, nil)
}

// learn looks up the functions that spawned steps call, and then tries their gate again.
func (c *Coordinator) learn(gate *taskState, names []string) {
	version := gate.collection
	c.learning++
	c.running.Go(func() {
		var found []jobs.Function
		var err error
		for i := 0; i < len(names) && err == nil; i++ {
			var f jobs.Function
			f, err = c.FindFunction(c.ctx, names[i], c.job.Patient)
			found = append(found, f)
		}
		c.post(func() {
			switch c.learning--; {
			case gate.collection != version:
			case err != nil:
				c.reject(gate, err)
			default:
				for _, f := range found {
					c.plan.Learn(f)
				}
				c.open(gate)
			}
		})
	})
}
