package planner

import (
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

// catalog numbers a job's steps, and what they ask of peers. Both only ever grow.
type catalog struct {
	specs  []*jobs.Step
	needOf []int
	costs  []string
	needs  []task.Need
	places map[string]int
}

func (c *catalog) add(spec *jobs.Step, need task.Need, cost string) (step int) {
	c.costs = append(c.costs, cost)
	key := string(wire.Marshal(need))
	if c.places == nil {
		c.places = map[string]int{}
	}
	if _, seen := c.places[key]; !seen {
		c.places[key], c.needs = len(c.needs), append(c.needs, need)
	}
	c.specs, c.needOf = append(c.specs, spec), append(c.needOf, c.places[key])
	return len(c.specs) - 1
}

// Steps lists the steps by their numbers.
func (c *catalog) Steps() []*jobs.Step { return c.specs }

// Needs lists what the steps ask of peers, each need once.
func (c *catalog) Needs() []task.Need { return c.needs }

// NeedOf is the place of a step's need among the needs.
func (c *catalog) NeedOf(step int) int { return c.needOf[step] }

// CostOf is the cost of the function that a step calls, if it has one.
func (c *catalog) CostOf(step int) string { return c.costs[step] }

// resourcesOf is the part of a step's need that does not depend on its command.
func resourcesOf(s *jobs.Step) task.Need {
	need := task.Need{Where: s.Where, CPUs: max(s.CPUs, 1), Memory: s.Memory, Uses: sortedSet(s.Uses), Network: s.Network, GPUs: s.GPUs}
	if CheckpointEvery(s) > 0 {
		need.Features = task.Features{task.FeatureCheckpoint}
	}
	return need
}
