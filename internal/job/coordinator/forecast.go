package coordinator

import (
	"slices"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

// Forecast plays a job through on the records of earlier ones, and tells cached
// of each task that one of them has done. It asks no peer for its programs or outputs.
func Forecast(bundle *planner.Bundle, earlier []journal.Record, cached func(task.Spec, task.Receipt)) error {
	plan, nodes, err := planner.New(bundle)
	if err != nil {
		return err
	}
	records, keys := newRecordIndex(earlier), newKeys()
	var done []bool
	for i := 0; i < len(nodes); i++ {
		node := nodes[i]
		if done = append(done, false); slices.ContainsFunc(node.Deps, func(dep planner.Dep) bool { return !done[dep.On] }) {
			continue
		}
		if node.Gate {
			more, err := plan.Open(node.ID)
			nodes, done[i] = append(nodes, more...), err == nil
			continue
		}
		spec, _, err := plan.Resolve(node.ID)
		if err != nil {
			continue
		}
		t := &taskState{}
		keys.give(t, spec, plan.Needs()[plan.NeedOf(node.Step)])
		if record := records.latest[t.key]; record != nil {
			if receipt, err := record.Receipts[0].Peek(); err == nil && receipt.Failure == nil && plan.Check(node.ID, receipt.Outputs) == nil {
				plan.Succeed(node.ID, receipt.Outputs)
				plan.Spawn(node.ID, receipt.Spawned)
				done[i] = true
				cached(spec, receipt)
			}
		}
	}
	return nil
}
