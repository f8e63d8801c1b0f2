package planner

import (
	"strconv"
	"testing"

	"github.com/moyai-net/moyai/blocks"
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

func TestAnErrandReturnsFoldersOnlyEmpty(t *testing.T) {
	p := newPlan(true)
	call, err := NewErrand(t.Context(), &jobs.Job{Steps: []jobs.Step{{Name: "make", Argv: []string{"true"}}}}, Sources{}, task.Spec{})
	if err != nil {
		t.Fatal(err)
	}
	nodes, err := p.Add(Addition{Calls: []Call{call}})
	if err != nil {
		t.Fatal(err)
	}
	for _, contents := range [][]blocks.Entry{nil, {{Path: ".envrc", Kind: blocks.File, CID: blocks.Sum([]byte("x")), Size: 1}}} {
		folder, err := blocks.Folder(contents)
		if err != nil {
			t.Fatal(err)
		}
		folder.Path = "sub"
		if err := p.Check(nodes[0].ID, []task.File{{Entry: folder, Contents: contents}}); (err != nil) != (contents != nil) {
			t.Errorf("a folder with %d files gives the error %v", len(contents), err)
		}
	}
}
