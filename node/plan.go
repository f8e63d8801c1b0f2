package node

import (
	"context"

	"github.com/moyai-net/moyai/internal/job/registry"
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
	// Software names its image and the software that travels with it.
	Software []string `json:"software,omitempty"`
	// Commands are those of its first tasks.
	Commands []string `json:"commands"`
	// Results and Intermediates are its outputs as they were declared.
	Results       []string `json:"results"`
	Intermediates []string `json:"intermediates"`
}

// Plan checks a job and says what it would do. It reads no input and downloads nothing.
func (n *Node) Plan(ctx context.Context, job *jobs.Job, options jobs.Options) (Plan, error) {
	options.Resume = false
	planned, err := n.registry.Plan(ctx, job, registry.Options{Options: options})
	plan := Plan{Inputs: planned.Inputs, InputBytes: planned.InputBytes, Replaces: planned.Replaces}
	for _, step := range planned.Steps {
		plan.Steps = append(plan.Steps, PlannedStep(step.StepInfo))
	}
	return plan, err
}
