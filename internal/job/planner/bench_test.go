package planner_test

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// BenchmarkJob packs, plans and ends every task of a job. Its ns/task should not grow with the job.
func BenchmarkJob(b *testing.B) {
	for _, shape := range []struct{ name, steps string }{
		{"declared", `
			name: a, run: "echo {} > m/{}", each: 1..%[1]d, out: "m/{}"
			name: b, run: "wc {} > o/{/}", each: "m/*", out: "o/{/}"
			name: c, run: cat o/* > all, in: "o/*", out: all`},
		{"found", `
			name: a, run: "split {}", each: 1..%[1]d, out: "m/{}-*"
			name: b, run: "wc {} > o/{/}", each: "m/*", out: "o/{/}"
			name: c, run: cat o/* > all, in: o, out: all`},
		{"paired", `
			name: a, run: "echo {} > m/{}.x", each: 1..%[1]d, out: "m/{}.x"
			name: b, run: "wc m/{}.*", each: 1..%[1]d, in: "m/{}.*", out: "o/{}"`},
		{"listed", `
			name: a, run: "echo {} > m/{}", each: 1..%[1]d, out: "m/*"
			name: b, run: "wc m/{}", each: 1..%[1]d, in: "m/{}", out: "o/{}"`},
	} {
		for _, tasks := range []int{1000, 100_000} {
			b.Run(fmt.Sprint(shape.name, "/", tasks), func(b *testing.B) {
				measure(b, load(b, nil, fmt.Sprintf(shape.steps, tasks/2)), tasks)
			})
		}
	}
}

// BenchmarkSteps does the same for a chain of steps with one task each.
func BenchmarkSteps(b *testing.B) {
	for _, shape := range []struct{ name, out string }{{"declared", "s%d/x"}, {"found", "s%d/*"}} {
		for _, steps := range []int{100, jobs.MaxSteps} {
			b.Run(fmt.Sprint(shape.name, "/", steps), func(b *testing.B) {
				job := &jobs.Job{Dir: b.TempDir()}
				for i := range steps {
					step := jobs.Step{Name: fmt.Sprint(i), Argv: []string{"c"}, Out: []string{fmt.Sprintf(shape.out, i)}}
					if i > 0 {
						step.Each = &jobs.Each{Glob: fmt.Sprintf("s%d/*", i-1)}
					}
					job.Steps = append(job.Steps, step)
				}
				measure(b, job, steps)
			})
		}
	}
}

func measure(b *testing.B, job *jobs.Job, tasks int) {
	for b.Loop() {
		bundle, err := planner.Pack(b.Context(), job, planner.Sources{})
		must(b, err)
		endAll(b, bundle)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*tasks), "ns/task")
}

func endAll(b *testing.B, bundle *planner.Bundle) {
	plan, nodes, err := planner.New(bundle)
	must(b, err)
	empty := blocks.Sum(nil)
	for i := 0; i < len(nodes); i++ {
		id := nodes[i].ID
		if nodes[i].Gate {
			more, err := plan.Open(id)
			must(b, err)
			nodes = append(nodes, more...)
			continue
		}
		spec, _, err := plan.Resolve(id)
		if err == nil {
			name := strings.Replace(spec.Outputs[0].Path, "*", path.Base(cmp.Or(spec.Item, "x")), 1)
			outputs := []task.File{{Entry: blocks.Entry{Path: name, CID: empty}}}
			err = plan.Check(id, outputs)
			plan.Succeed(id, outputs)
			plan.Fate(id, name, false)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	plan.Results(false)
}
