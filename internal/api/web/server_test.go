package web

import (
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/cli/config"
	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// visitor asks a server as its page does.
type visitor struct {
	*testing.T
	base, key string
}

func serving(t *testing.T, slots int) (*node.Node, *Server, visitor) {
	settings := config.New()
	settings.Node = nodetest.Config(t, "me", slots)
	n := nodetest.Start(t, settings.Node)
	s := New(n, settings.Live(n))
	t.Cleanup(s.Close)
	links, err := s.Open(server.Opening{})
	nodetest.Must(t, err)
	return n, s, follow(t, links.Lasting)
}

func follow(t *testing.T, link string) visitor {
	base, key, _ := strings.Cut(link, "#key=")
	return visitor{t, base, key}
}

// ask posts if there is a body. Headers come as pairs of name and value.
func (v visitor) ask(path, body string, headers ...string) (int, string) {
	v.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	r, err := http.NewRequestWithContext(v.Context(), method, v.base+path, strings.NewReader(body))
	nodetest.Must(v.T, err)
	r.Header.Set("Authorization", "Bearer "+v.key)
	for pair := range slices.Chunk(headers, 2) {
		if r.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			r.Host = pair[1]
		}
	}
	response, err := http.DefaultClient.Do(r)
	nodetest.Must(v.T, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	nodetest.Must(v.T, err)
	return response.StatusCode, string(text)
}

func TestOnlyThePageWithItsKeyIsObeyed(t *testing.T) {
	n, _, v := serving(t, 0)
	for name, c := range map[string]struct {
		want    int
		headers []string
	}{
		"no key":               {http.StatusUnauthorized, []string{"Authorization", ""}},
		"half the key":         {http.StatusUnauthorized, []string{"Authorization", "Bearer " + v.key[:13]}},
		"another host":         {http.StatusForbidden, []string{"Host", "localhost.example"}},
		"another site":         {http.StatusForbidden, []string{"Origin", "http://site.example"}},
		"another port's page":  {http.StatusForbidden, []string{"Origin", "http://127.0.0.1:1"}},
		"a page with no place": {http.StatusForbidden, []string{"Origin", "null"}},
	} {
		for path, body := range map[string]string{"api/self": "", "api/pause": "{}", "v1/peer": "", "v1/peer/pause": "{}"} {
			if status, _ := v.ask(path, body, c.headers...); status != c.want {
				t.Errorf("%s, %s: status %d, want %d", name, path, status, c.want)
			}
		}
	}
	for _, c := range []struct {
		path, body string
		want       int
	}{
		{"api/pause", "", http.StatusMethodNotAllowed},
		{"api/pause", `{"minutes": -1}`, http.StatusBadRequest},
		{"api/pause", strings.Repeat(" ", maxBody) + "{}", http.StatusBadRequest},
		{"api/invite", `{"role": "king"}`, http.StatusBadRequest},
		{"api/cancel", "{}", http.StatusBadRequest},
		{"api/jobs/nothing", "", http.StatusNotFound},
		{"v1/peer", "", http.StatusOK},
		{"v1/jobs?dir=/", `{"steps": [{"run": "true"}]}`, http.StatusUnauthorized},
		{"v1/files", `{"path": "/"}`, http.StatusUnauthorized},
	} {
		if status, text := v.ask(c.path, c.body); status != c.want {
			t.Errorf("%s %.20q: status %d (%s), want %d", c.path, c.body, status, text, c.want)
		}
	}
	if busy := n.Status().Busy; busy != "" {
		t.Fatalf("a refused request has had an effect: %s", busy)
	}
	if v.ask("api/pause", "{}", "Host", "localhost:7070", "Origin", "http://localhost:7070"); n.Status().Busy == "" {
		t.Error("the page cannot pause through a tunnel")
	}
}

func TestThePagesKeyReachesOnlyTheLimits(t *testing.T) {
	n, s, v := serving(t, 0)
	for _, setting := range s.settings.List() {
		limit := slices.Contains([]string{"slots", "when", "hours", "allow-sleep"}, setting.Key) || strings.HasPrefix(setting.Key, "max-")
		status, text := v.ask("v1/peer/settings", `{"set": ["`+setting.Key+`="]}`)
		if status != http.StatusUnauthorized && !limit || strings.Contains(text, `"sandbox","source"`) {
			t.Errorf("%s: status %d, and %s", setting.Key, status, text)
		}
	}
	if status, _ := v.ask("v1/peer/settings", `{"set": ["slots=2", "trust_members=yes"]}`); status != http.StatusUnauthorized {
		t.Errorf("a limit has taken another setting along: status %d", status)
	}
	if status, text := v.ask("v1/peer/settings", `{"set": ["slots=1"]}`); status != http.StatusOK || n.Status().Slots != 1 {
		t.Errorf("status %d, and %s", status, text)
	}
}

func TestTheBrowsersLinkWorksOnce(t *testing.T) {
	_, s, lasting := serving(t, 0)
	links, err := s.Open(server.Opening{})
	nodetest.Must(t, err)
	once := follow(t, links.Once)
	if _, token := once.ask("api/token", "{}"); token != strconv.Quote(lasting.key) || once.base != lasting.base {
		t.Errorf("%s gave %s, want the key of %s", links.Once, token, links.Lasting)
	}
	for _, once.key = range []string{once.key, ""} {
		if status, _ := once.ask("api/token", "{}"); status != http.StatusUnauthorized {
			t.Errorf("the key %q then gets status %d", once.key, status)
		}
	}
}

func TestPorts(t *testing.T) {
	_, s, v := serving(t, 0)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	nodetest.Must(t, err)
	defer taken.Close()
	if _, err := s.Open(server.Opening{Port: taken.Addr().(*net.TCPAddr).Port}); err == nil || !strings.Contains(err.Error(), "--port") {
		t.Errorf("a port in use gives: %v", err)
	}
	address, _ := url.Parse(v.base)
	port, _ := strconv.Atoi(address.Port())
	if links, err := s.Open(server.Opening{Port: port}); err != nil || follow(t, links.Lasting) != v {
		t.Errorf("asking for the page's own port gives %v, %v", links, err)
	}
}

func TestMetricsCountWhatHappened(t *testing.T) {
	n, s, _ := serving(t, 2)
	nodetest.Join(t, n, nodetest.Config(t, "secret-name", 0))
	_, _, err := nodetest.Run(t, n, nodetest.Job(t, "steps: [{run: 'true'}]"), jobs.Options{})
	nodetest.Must(t, err)
	nodetest.Must(t, n.Pause(0))
	addr, err := s.Metrics("127.0.0.1:0")
	nodetest.Must(t, err)
	scraper := visitor{T: t, base: "http://" + addr.String()}
	_, text := scraper.ask("/metrics", "")
	for _, line := range []string{"moyai_slots 2", "moyai_taking_tasks 0", `moyai_peers{path="direct"} 1`, `moyai_jobs{state="done"} 1`, `moyai_jobs{state="failed"} 0`} {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("no line %q in:\n%s", line, text)
		}
	}
	if status, _ := scraper.ask("/api/self", ""); status != http.StatusNotFound || strings.Contains(text, "secret-name") {
		t.Error("the metrics' port tells more than counts")
	}
}

// With no slots anywhere, nothing runs and the last two steps stay unplanned.
func TestTheGraphIsWholeBeforeAnythingRuns(t *testing.T) {
	n, _, v := serving(t, 0)
	job := nodetest.Job(t, `
steps:
  - {name: split, run: touch parts/a, out: ["parts/*"]}
  - {name: apart, run: "true"}
  - {name: map, each: "parts/*", run: "cp {} counts/{/}", out: ["counts/{/}"]}
  - {name: reduce, run: cat counts/*, in: ["counts/*"]}`)
	_, err := n.Submit(nodetest.Context(t), job, jobs.Options{WaitForPeers: true})
	nodetest.Must(t, err)
	var view jobView
	nodetest.Until(t, "the first step's plan", func() bool {
		_, text := v.ask("api/jobs/last", "")
		nodetest.Must(t, json.Unmarshal([]byte(text), &view))
		return view.Total.Total > 0
	})
	if !slices.EqualFunc(view.Steps, [][]int{{}, {}, {0}, {2}}, func(s stepView, after []int) bool { return slices.Equal(s.After, after) }) {
		t.Errorf("the steps are %+v", view.Steps)
	}
	if len(view.Holds) == 0 {
		t.Error("nothing says why the job waits")
	}
}

func TestSpawnedStepsFollowTheirSpawner(t *testing.T) {
	n, _, _ := serving(t, 1)
	report, _, err := nodetest.Run(t, n, nodetest.Job(t, `
steps:
  - {name: plan, each: [a, b], run: "cp child.yaml {}.yaml", in: [child.yaml], spawn: "{}.yaml"}`,
		"child.yaml", "steps: [{name: child, run: 'true'}]"), jobs.Options{})
	nodetest.Must(t, err)
	if want := map[string][]string{"child": {"plan"}}; !maps.EqualFunc(report.After, want, slices.Equal) {
		t.Errorf("got %v, want %v", report.After, want)
	}
}
