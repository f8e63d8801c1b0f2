package planner

import (
	"strconv"
	"testing"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

func TestErrandsShareAStepAndHaveNoLimit(t *testing.T) {
	p := newPlan(true)
	for i := range jobs.MaxSteps + 1 {
		item := strconv.Itoa(i)
		job := &jobs.Job{Steps: []jobs.Step{{Name: "make", Argv: []string{"cc", item}, Out: []string{item}, Needs: []string{"cc"}}}}
		call, err := NewErrand(t.Context(), job, Sources{}, task.Spec{Item: item})
		if err != nil {
			t.Fatal(err)
		}
		nodes, err := p.Add(Addition{Calls: []Call{call}})
		if err != nil {
			t.Fatal(err)
		}
		if _, _, got := p.Task(nodes[0].ID); got != item {
			t.Fatalf("errand %s is called %q", item, got)
		}
	}
	if len(p.Steps()) != 1 || !p.Needs()[0].Features.Has(task.FeatureChanges) {
		t.Errorf("there are %d steps, which need %v", len(p.Steps()), p.Needs())
	}
}
