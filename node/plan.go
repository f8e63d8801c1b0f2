package node

import (
	"cmp"
	"context"
	"path"
	"path/filepath"

	"github.com/moyai-net/moyai/internal/job/inputs"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/internal/job/results"
	"github.com/moyai-net/moyai/jobs"
)

// Plan is what a job would do.
type Plan struct {
	Steps []PlannedStep `json:"steps"`
	// Inputs are the submitter's files that would be sent.
	Inputs     []string `json:"inputs"`
	InputBytes int64    `json:"input_bytes"`
	// Replaces are the files that stand where results are declared. Those in a
	// folder result are replaced only if the job writes them.
	Replaces []string `json:"replaces"`
}

// PlannedStep is one step of a [Plan].
type PlannedStep struct {
	Name string `json:"name"`
	// Tasks is -1 if their number is known only when earlier steps have run.
	Tasks int `json:"tasks"`
	// After names the steps whose outputs it reads.
	After []string `json:"after"`
	// Needs are the programs or the function that a peer must have.
	Needs []string `json:"needs"`
	// Commands are those of its first tasks.
	Commands []string `json:"commands"`
	// Results and Intermediates are its outputs as they were declared.
	Results       []string `json:"results"`
	Intermediates []string `json:"intermediates"`
}

// Plan checks a job and says what it would do. It reads no input and downloads nothing.
func (n *Node) Plan(ctx context.Context, job *jobs.Job, options jobs.Options) (Plan, error) {
	if err := job.Validate(); err != nil {
		return Plan{}, err
	}
	bundle, err := planner.Pack(ctx, job, planner.Sources{
		Import: inputs.Sketch, Fetch: inputs.SketchRemote,
		Function: func(ctx context.Context, name string) (jobs.Function, error) { return n.interfaceOf(ctx, name, false) },
	})
	if err != nil {
		return Plan{}, err
	}
	planned, _, err := planner.New(bundle)
	if err != nil {
		return Plan{}, err
	}
	dir, err := filepath.Abs(cmp.Or(options.Dir, job.Dir))
	if err == nil {
		err = cmp.Or(results.CheckDir(dir), registry.CheckPlaces(planned, dir, options.KeepAll))
	}
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Replaces: results.FilesAt(dir, planned.Occupied(dir, &options.KeepAll))}
	for _, step := range planned.Describe(options.KeepAll) {
		plan.Steps = append(plan.Steps, PlannedStep(step))
	}
	counted := map[string]bool{}
	for _, input := range bundle.Local { // a folder comes before what is in it
		within := false
		for parent := path.Dir(input.Entry.Path); parent != "." && !within; parent = path.Dir(parent) {
			within = counted[parent]
		}
		if !within {
			counted[input.Entry.Path] = true
			plan.Inputs = append(plan.Inputs, input.Entry.Path)
			plan.InputBytes += input.Entry.Size
		}
	}
	return plan, nil
}
