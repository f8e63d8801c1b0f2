package planner

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/jobs"
)

// Packer gathers the inputs of an open job's additions. It is not safe for
// concurrent use, and shares nothing that changes with a [Plan].
type Packer struct {
	// bundles are the job's first and then the added ones.
	bundles []*Bundle
	// surveyed knows what their steps write. It is nil while it has to be made again.
	surveyed *Plan
	names    map[string]bool
}

// NewPacker returns the packer of a job that has had these additions.
func NewPacker(first *Bundle, added []*Bundle) (*Packer, error) {
	k := &Packer{names: map[string]bool{}}
	for _, b := range append([]*Bundle{first}, added...) {
		if err := b.validate(); err != nil {
			return nil, err
		}
		k.note(b)
	}
	if err := k.recall(); err != nil {
		return nil, err
	}
	return k, nil
}

func (k *Packer) note(b *Bundle) {
	k.bundles = append(k.bundles, b)
	for i := range b.Job.Steps {
		k.names[b.Job.Steps[i].Name] = true
	}
}

func (k *Packer) recall() error {
	if k.surveyed != nil {
		return nil
	}
	p := newPlan(true)
	for i, b := range k.bundles {
		if _, err := p.takeSurvey(context.Background(), b, nil, i > 0); err != nil {
			return err
		}
	}
	k.surveyed = p
	return nil
}

// Pack is [Pack] for steps that follow all earlier ones, in the folder of the job's first
// bundle. It leaves out what earlier steps write. On an error the packer is as it was.
func (k *Packer) Pack(ctx context.Context, job *jobs.Job, sources Sources) (*Bundle, error) {
	if err := k.recall(); err != nil {
		return nil, err
	}
	addition, known := *job, len(k.surveyed.steps)
	addition.Dir, addition.Steps = k.bundles[0].Job.Dir, k.named(job.Steps)
	b, err := k.surveyed.pack(ctx, &addition, sources, true)
	if err != nil {
		if len(k.surveyed.steps) > known {
			k.surveyed = nil // errors are rare, so starting again beats undoing
		}
		return nil, err
	}
	k.note(b)
	return b, nil
}

// named returns a copy of steps in which those with no name are called after their number in the whole job.
func (k *Packer) named(steps []jobs.Step) []jobs.Step {
	steps, taken := slices.Clone(steps), map[string]bool{}
	for i := range steps {
		// Reading a file has called them after their number in that file.
		_, given := steps[i].Origin.Keys["name"]
		if !given && steps[i].Origin.Keys != nil && strings.TrimRight(steps[i].Name, "_") == "step"+strconv.Itoa(i+1) {
			steps[i].Name = ""
		}
		taken[steps[i].Name] = true
	}
	for i := range steps {
		if steps[i].Name != "" {
			continue
		}
		name := "step" + strconv.Itoa(k.surveyed.submitted+i+1)
		for taken[name] || k.names[name] {
			name += "_"
		}
		steps[i].Name = name
	}
	return steps
}

// Places is [Plan.Places] for the last addition, as far as its results come back while the job is open.
func (k *Packer) Places(dir string, keepAll bool) []string {
	steps := k.bundles[len(k.bundles)-1].Job.Steps
	if !keepAll && !slices.ContainsFunc(steps, func(s jobs.Step) bool { return s.Keep }) {
		return nil
	}
	return k.surveyed.PlacesOf(dir, keepAll, len(k.surveyed.byID)-len(steps))
}
