package browsertest_test

import (
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/api/client"
	"github.com/moyai-net/moyai/internal/api/web"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
)

func readsReports(b *browser) {
	b.opensReport(b.runsPipeline(nodetest.Start(b, nodetest.Config(b, "me", 1))))
	showsPipeline(b)
	b.sees("p", "reported ")
	b.inspects("report")

	b.opensReport(hugeReport())
	b.sees("dd", "100,000 of 100,000")
	b.sees(".heading", "the first 100 of 1,000")
	b.sees("td", "at 3s on peer0")
	b.sees(".heading", "the first 20 of 1,000")
	if elements := len(b.texts("main *")); elements > 5000 {
		b.Errorf("a huge job takes %d elements", elements)
	}
	b.inspects("huge")
}

func (b *browser) opensReport(report *jobs.Report) {
	page, err := web.Report(&registry.Status{Summary: report.Summary, Steps: report.Steps, After: report.After},
		func(q registry.Query) iter.Seq2[jobs.TaskReport, error] {
			return client.Pages(func(string) ([]jobs.TaskReport, string, error) {
				return slices.DeleteFunc(slices.Clone(report.Tasks), func(t jobs.TaskReport) bool { return q.State != "" && t.State != q.State }), "", nil
			})
		})
	nodetest.Must(b.T, err)
	path := filepath.Join(b.TempDir(), "report.html")
	nodetest.Write(b, path, string(page))
	b.goes("file://" + filepath.ToSlash(path))
}

// hugeReport has steps that follow each other in a ring, as spawned ones may.
func hugeReport() *jobs.Report {
	began := time.Now()
	r := &jobs.Report{Summary: jobs.Summary{Name: "huge", State: jobs.Done, Submitted: began, Ended: began.Add(time.Hour)}, After: map[string][]string{}}
	for i := range 1000 {
		name := fmt.Sprint("step", i)
		r.Steps = append(r.Steps, jobs.StepProgress{Name: name, Planned: true, Total: 100, Done: 100})
		r.After[name] = []string{fmt.Sprint("step", (i+2)%3)}
		for j := range 100 {
			r.Tasks = append(r.Tasks, jobs.TaskReport{Step: name, State: jobs.Done, Peer: fmt.Sprint("peer", j%10),
				Started: began.Add(time.Duration(i) * 3 * time.Second), Seconds: 3})
		}
		r.Tasks[100*i].ResumedSeconds = 3
	}
	return r
}
