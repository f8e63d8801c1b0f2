package coordinator

import (
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// Batch is calls that may take each other's outputs.
type Batch struct {
	Calls []planner.Call
	// Ended is called on the coordinator's goroutine, and must not block. It
	// may come again for a call whose outputs had to be made again.
	Ended func(call int, answer Answer)

	first planner.ID
}

// Answer says how a call ended.
type Answer struct {
	jobs.TaskReport
	NoPeer bool
	// Outputs that were wanted are inline, or in this peer's store.
	Outputs []task.File
}

// NewOpen returns the coordinator of an open job, which takes further batches
// until it is cancelled. Its job has no bundle and no journal.
func NewOpen(services Services, job Job, first *Batch) *Coordinator {
	c := newCoordinator(services, job)
	c.calls, _, _ = planner.New(&planner.Bundle{Open: true}) // it has no step to be wrong
	c.graph = c.calls
	c.addBatch(first)
	c.writeCall("calls")
	return c
}

// Add adds a batch, unless the coordinator stops first.
func (c *Coordinator) Add(b *Batch) { c.post(func() { c.addBatch(b) }) }

func (c *Coordinator) addBatch(b *Batch) {
	b.first = planner.ID(len(c.tasks))
	nodes, err := c.calls.Add(planner.Addition{Calls: b.Calls})
	if err != nil {
		b.Ended(0, Answer{TaskReport: jobs.TaskReport{State: jobs.Failed, Error: err.Error()}})
	}
	c.addNodes(nodes)
	for _, t := range c.tasks[b.first:] {
		t.batch = b
	}
}

// Withdraw ends the calls of a batch that has been added.
func (c *Coordinator) Withdraw(b *Batch) {
	c.post(func() {
		for i := range planner.ID(len(b.Calls)) {
			c.scheduler.Reject(b.first + i)
		}
		// Even if every call has run, and only a result is on its way.
		b.Ended(0, Answer{TaskReport: jobs.TaskReport{State: jobs.Cancelled}})
	})
}

// refuseCalls fails the calls of steps that no peer could run. The job goes on.
func (c *Coordinator) refuseCalls(steps []int) {
	for _, step := range steps {
		problem := c.describeUnserved([]int{step})
		for _, t := range c.tasks {
			if t.step == step && c.scheduler.Phase(t.id) == scheduler.Queued {
				t.problem, t.noPeer = problem, true
				c.scheduler.Reject(t.id)
			}
		}
	}
}

func (c *Coordinator) answer(t *taskState) {
	answer := Answer{TaskReport: c.describe(t).Report, NoPeer: t.noPeer}
	if t.accepted != nil {
		answer.Outputs = t.accepted.receipt.Outputs
	}
	t.batch.Ended(int(t.id-t.batch.first), answer)
}
