package browsertest_test

import (
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/moyai-net/moyai/internal/api/client"
	"github.com/moyai-net/moyai/internal/api/web"
	"github.com/moyai-net/moyai/internal/cli/config"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// markup must stay text wherever it is shown.
const markup = "</script><mark>hi</mark>"

const pipeline = `
name: "` + markup + `"
steps:
  - {name: split, run: touch parts/a parts/b parts/c, out: ["parts/*"]}
  - {name: map, each: "parts/*", run: "cp {} counts/{/}", out: ["counts/{/}"]}
  - {name: check, each: ["` + markup + `"], run: "echo {} is broken >&2; exit 7", retries: 0}
  - {name: reduce, run: "cat counts/* parts/* > total", in: ["counts/*", "parts/*"], out: [total]}`

const upper = `
name: upper
doc: "Upper-cases ` + markup + `"
params: [{name: text, type: file}, {name: result, mode: out, type: file}]
run: tr a-z A-Z < {text} > {result}`

func TestPage(t *testing.T) {
	b := openBrowser(t)
	settings := config.New()
	settings.Node = nodetest.Config(t, "me", 1)
	config := &settings.Node
	config.MaxMemory, config.Labels = 2<<30, map[string]string{"site": "/tokyo/lab"}
	config.Offers = []string{filepath.Join(t.TempDir(), "upper.yaml")}
	nodetest.Write(t, config.Offers[0], upper)
	me := nodetest.Start(t, *config)
	bobs := nodetest.Config(t, "bob", 0)
	bobs.Labels = map[string]string{"site": "/tokyo/office", "note": markup}
	bob := nodetest.Join(t, me, bobs)
	server := web.New(me, settings.Live(me))
	t.Cleanup(server.Close)
	links, err := server.Open(0)
	nodetest.Must(t, err)
	base, _, _ := strings.Cut(links.Once, "#")

	b.do(chromedp.Navigate(links.Once))
	b.sees("h1", "Ready to help")
	if address := evaluate[string](b, "location.href"); address != base {
		t.Errorf("the address bar shows %s", address)
	}
	b.do(chromedp.Reload())

	volunteers(b, me, bob)
	report := submits(b, me)
	invites(b)
	b.wasQuiet(base)

	server.Close()
	b.sees("#alert", "peer ui")
	showsReports(openBrowser(t), report)
}

func showsReports(b *browser, report *jobs.Report) {
	b.opensReport(report)
	showsPipeline(b)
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
	b.wasQuiet("file://")
}

func volunteers(b *browser, me, bob *node.Node) {
	b.sees("tr", "Memory2.0 GiB")
	b.clicks("Pause for an hour")
	b.sees("h1", "Paused")
	if busy := me.Status().Busy; !strings.Contains(busy, "until") {
		b.Errorf("after a pause for an hour the peer is %q", busy)
	}
	b.clicks("Resume")
	b.sees("h1", "Ready to help")

	job := nodetest.Job(b, `{name: render, steps: [{name: quick, run: touch a, out: [a]}, {name: slow, each: ["`+markup+`"], in: [a], run: sleep 600}]}`)
	_, err := bob.Submit(b.ctx, job, jobs.Options{})
	nodetest.Must(b.T, err)
	b.sees("h1", "Working for bob")
	b.sees("tr", "bobrender slow · "+markup)
	b.sees(".gifts", "bob1 task")
	b.inspects("machine")
	nodetest.Must(b.T, bob.Cancel(b.ctx, "last"))
}

func submits(b *browser, me *node.Node) *jobs.Report {
	b.clicks("Jobs")
	b.sees("h2", "No jobs yet")
	report, _, err := nodetest.Run(b, me, nodetest.Job(b, pipeline), jobs.Options{})
	if !errors.Is(err, jobs.ErrTaskFailed) {
		b.Fatalf("the pipeline gave: %v", err)
	}
	showsPipeline(b)
	b.inspects("job")

	_, err = me.Submit(b.ctx, nodetest.Job(b, "{name: endless, steps: [{run: sleep 600}]}"), jobs.Options{})
	nodetest.Must(b.T, err)
	b.sees(".step", "1 running")
	b.clicks("Cancel job")
	b.clicks("Cancel on every peer")
	if _, err := me.Wait(b.ctx, "last", jobs.Watcher{}); !errors.Is(err, jobs.ErrCancelled) {
		b.Errorf("the cancelled job gave: %v", err)
	}
	b.sees("main .badge", "cancelled")
	b.clicks(markup)
	b.sees("h1", markup)
	return report
}

func showsPipeline(b *browser) {
	b.Helper()
	b.sees("dd", "5 of 6")
	b.sees("h1", markup)
	b.sees(".step", "map3/3")
	b.sees(".failure pre", markup+" is broken")
	b.sees(".failure summary", "exit status 7")
	// The arrow from split to reduce is implied by those through map.
	for selector, want := range map[string]int{".step": 4, ".arrow": 2, ".bar": 6, ".bar.failed": 1} {
		if got := len(b.texts(selector)); got != want {
			b.Errorf("%d of %s, want %d", got, selector, want)
		}
	}
}

func invites(b *browser) {
	b.clicks("Network")
	b.sees(".site .site", "officebob member")
	b.sees(".peer", markup)
	b.sees(".peer .path", "direct")
	b.sees(".function", "upper(text, result)")
	b.sees(".function tr", "resultoutfile")

	// A choice in the form must outlast the drawing that a search brings about.
	b.do(chromedp.SetValue(chromedp.CSS("select"), "worker"), chromedp.SendKeys(chromedp.CSS("[type=search]"), "OFFICE"))
	nodetest.Until(b, "the search", func() bool { return len(b.texts(".peer")) == 1 })
	b.clicks("Make an invite")
	token := strings.TrimPrefix(b.sees(".invitation pre", "peer join "), "peer join ")
	carol := nodetest.Config(b, "carol", 0)
	carol.Labels = map[string]string{"site": "/osaka/office"}
	nodetest.Must(b.T, nodetest.Start(b, carol).Join(b.ctx, token))
	b.sees(".peer", "carol worker")
	b.inspects("network")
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
	b.do(chromedp.Navigate("file://" + filepath.ToSlash(path)))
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
