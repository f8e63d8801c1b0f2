package scenario

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const oneStep = "\nsteps: {time: 1s}\n"

// load reads a scenario that lies beside a trace named on.csv.
func load(t *testing.T, text, trace string) (*Scenario, error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{"pool.yaml": text, "on.csv": trace} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return Load(filepath.Join(dir, "pool.yaml"))
}

func draw(t *testing.T, text, trace string) *World {
	t.Helper()
	s, err := load(t, text, trace)
	if err != nil {
		t.Fatal(err)
	}
	return s.Draw(1)
}

func firstSessions(p Peer, most int) (sessions []Session) {
	next := p.Sessions()
	for s, ok := next(); ok && len(sessions) < most; s, ok = next() {
		sessions = append(sessions, s)
	}
	return sessions
}

func expectSessions(t *testing.T, w *World, want ...[]Session) {
	t.Helper()
	if len(w.Peers)-1 != len(want) {
		t.Fatalf("%d peers, want %d", len(w.Peers)-1, len(want))
	}
	for i, p := range w.Peers[1:] {
		if got := firstSessions(p, 3); !slices.Equal(got, want[i]) {
			t.Errorf("%s is on at %v, want %v", p.Name, got, want[i])
		}
	}
}

func TestShippedScenariosLoad(t *testing.T) {
	paths, _ := filepath.Glob("../../scenarios/*.yaml")
	if len(paths) == 0 {
		t.Fatal("no scenarios")
	}
	for _, path := range paths {
		if _, err := Load(path); err != nil {
			t.Error(err)
		}
	}
}

func TestTheReplayHasThePapersWorkAndBound(t *testing.T) {
	s, err := Load("../../scenarios/churn.yaml")
	if err != nil {
		t.Fatal(err)
	}
	s.Steps = s.Steps[:1]
	w := s.Draw(1)
	if mean, least, most := w.Work()/12_000, slices.Min(w.Times[0]), slices.Max(w.Times[0]); math.Abs(mean-168) > 0.01 || least != 43*time.Second || most > 1205*time.Second {
		t.Errorf("run times go from %v to %v, with a mean of %v s", least, most, mean)
	}
	if bound := w.Bound().Seconds(); math.Abs(bound-9887) > 1 {
		t.Errorf("the bound is %v s", bound)
	}
	if bound := s.Steady(513).Draw(1).Bound().Seconds(); math.Abs(bound-12_000*168/513.0) > 1 {
		t.Errorf("the bound on 513 cores is %v s", bound)
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	w := draw(t, "\ufeff---\r\n"+`
links: {wan: 2 MB/s}
sites: {lab: {up: 1Gbps, latency: 5ms}}
peers:
  - &lab {name: a, site: lab, count: "1,000", speed: 1..3, firewalled: 30%, unpunchable: 0.5}
  - {<<: *lab, name: b, count: 2, scattered: Yes, slots: }
steps: [{time: 1h30m, output: 1.5 GiB}]
---
`, "")
	if want := (Site{Name: "lab", LAN: 1e9, Up: 1e9, Down: 16 << 20, Latency: 5 * time.Millisecond}); *w.Peers[1].Site != want {
		t.Errorf("the site is %+v", *w.Peers[1].Site)
	}
	firewalled, unpunchable, speed := 0, 0, 0.0
	for _, p := range w.Peers[1:1001] {
		if speed += p.Speed; p.Firewalled {
			firewalled++
		}
		if p.Unpunchable {
			unpunchable++
		}
	}
	if firewalled != 300 || unpunchable != 150 || math.Abs(speed-2000) > 0.001 {
		t.Errorf("%d firewalled, %d unpunchable, speeds that add up to %v", firewalled, unpunchable, speed)
	}
	if b := w.Peers[1001:]; len(b) != 2 || b[0].Site == b[1].Site || b[0].Site.Up != 1e9 || b[0].Slots != 1 {
		t.Errorf("the second group is %+v", b)
	}
	if w.Times[0][0] != 90*time.Minute || w.Steps[0].Output != 3<<29 {
		t.Errorf("the step is %+v", w.Steps[0])
	}
}

func TestAMergeFillsInAKeyWithNoValue(t *testing.T) {
	w := draw(t, "peers: [&a {name: a, slots: 3}, {<<: *a, name: ' b ', slots: NULL}]"+oneStep, "")
	if b := w.Peers[2]; b.Slots != 3 || b.Site.Name != "b" {
		t.Errorf("the second peer is %+v at %q", b, b.Site.Name)
	}
}

func TestTimeline(t *testing.T) {
	w := draw(t, "peers: {count: 3, timeline: [{at: 0, join: 2}, {at: 1h, crash: 1, join: 1}, {at: 2h, leave: all}, {at: 3h, join: 33%}]}"+oneStep, "")
	expectSessions(t, w, []Session{{0, time.Hour, true}, {3 * time.Hour, Forever, false}},
		[]Session{{0, 2 * time.Hour, false}}, []Session{{time.Hour, 2 * time.Hour, false}})
}

func TestOfficeHours(t *testing.T) {
	const h = time.Hour
	w := draw(t, "starts: fri 14:00\npeers: {hours: mon-fri 9-18, crashes: all}"+oneStep, "")
	expectSessions(t, w, []Session{{0, 4 * h, true}, {67 * h, 76 * h, true}, {91 * h, 100 * h, true}})
}

func TestRandomSessionsHaveTheirMeans(t *testing.T) {
	w := draw(t, `peers: {count: 2000, crashes: 25%,
  sessions: {stay: {distribution: weibull, shape: 0.7, mean: 3h}, away: {distribution: exponential, mean: 1h}}}`+oneStep, "")
	var on, stay, away, crashes float64
	for _, p := range w.Peers[1:] {
		s := firstSessions(p, 2)
		if s[0].From == 0 {
			on++
		}
		if s[1].Crash {
			crashes++
		}
		stay, away = stay+(s[1].To-s[1].From).Hours(), away+(s[1].From-s[0].To).Hours()
	}
	for name, c := range map[string][2]float64{"on at the start": {on, 0.75}, "stay": {stay, 3}, "away": {away, 1}, "crashes": {crashes, 0.25}} {
		if got := c[0] / 2000; math.Abs(got/c[1]-1) > 0.1 {
			t.Errorf("%s: %v, want about %v", name, got, c[1])
		}
	}
}

func TestTracesAsPeopleSaveThem(t *testing.T) {
	for name, trace := range map[string]string{
		"plain":       "peer,from,to\na,0,60\nb,60,\na,120,180\n",
		"spreadsheet": "\ufeffUptime;;\r\n\r\nEnd;Host;Start\r\n3m;a;2m\r\n;;\r\n;\"b\";1m\r\n1m;a;0\r\n",
		"overlapping": "peer\tfrom\tto\na\t1000\t1040\na\t1030\t1060\nb\t1060\npeer\tfrom\tto\na\t1120\t1180",
		"spellings":   "peer,from,to\nPC,0,6e+01\nb,60,\npc.,1.2E2,180\n",
		"dates":       "peer,from,to\na,2024-03-01 09:00,2024-03-01T09:01:00\nb,2024-03-01T10:01:00+01:00,\na,2024-03-01 09:02:00,2024-03-01 09:03\n",
	} {
		t.Run(name, func(t *testing.T) {
			expectSessions(t, draw(t, "peers: {trace: on.csv}"+oneStep, trace),
				[]Session{{0, time.Minute, false}, {2 * time.Minute, 3 * time.Minute, false}}, []Session{{time.Minute, Forever, false}})
		})
	}
}

func TestMistakesAreLocated(t *testing.T) {
	const traced = "peers: {trace: on.csv}"
	for _, c := range []struct{ text, trace, want string }{
		{"peers: {cuont: 3}", "", "pool.yaml:1:9: unknown key \"cuont\" in a group of peers\n  did you mean \"count\"?"},
		{"peers:\n\tcount: 3", "", "pool.yaml:2:1: broken YAML"},
		{"peers: {count: 1, count: 2}", "", `1:19: the key "count" is given twice`},
		{"peers: {count: 1e9}", "", "from 1 to 100,000"},
		{"peers: {count: [1]}", "", "takes one value"},
		{"peers: []", "", "peers is empty"},
		{"name: x", "", `lacks "peers"`},
		{"peers: &a {<<: *a}", "", "stands inside the value that it names"},
		{"peers: 3", "", "must be a set of"},
		{"peers: {}\n---", "", "a second YAML document"},
		{"peers: {firewalled: 30}", "", "like 30% or 0.3"},
		{"peers: {}\nlinks: {wan: 100}", "", "give a rate with its unit"},
		{"peers: {}\nlinks: {latency: 20}", "", "like 20ms"},
		{"peers: {}\nsites: {lab: {wan: 1 Gbps}}", "", `no peer is at the site "lab"`},
		{"peers: {hours: mon, trace: on.csv}", "", "both hours and trace"},
		{"peers: {}\nsteps: {time: 1h, checkpoint: {every: 0s}}", "", "from 100ms"},
		{"peers: {count: 2}\nsteps: {time: 1h, verify: 2, checkpoint: {}}", "", "both checkpoint and verify"},
		{"peers: {}\njobs: {steps: {time: 1s}}\nsteps: {time: 1s}", "", "both steps and jobs"},
		{"peers: {}\njobs: [{count: 1000, steps: {time: 1s}}, {steps: {time: 1s}}]", "", "may have 1,000 jobs"},
		{"peers: {}\njobs: {count: 40, every: 1d, steps: {time: 1s}}", "", "after the scenario's limit"},
		{"peers: {hours: someday}", "", "write hours like"},
		{"peers: {sessions: {stay: {distribution: weibull, mean: 1h}, away: 1h}}", "", `lacks "shape"`},
		{"peers: {timeline: {at: 0, leave: 1}}", "", "only 0 are on"},
		{"peers: {timeline: [{at: 5, join: 1}, {at: 4, leave: 1}]}", "", "put the timeline in order"},
		{"peers: {trace: off.csv}", "", "off.csv: cannot be read"},
		{traced, "a,0,60\n", "on.csv:1: the trace has no line that names its columns"},
		{traced, "peer,from,to\na,0,60\nTotal,0,60\n", "on.csv:3: this row is a total"},
		{traced, "peer,from,to\na,60,0\n", "on.csv:2: this session ends at 0"},
		{traced, "peer,from,to\na,0,1,5\n", "on.csv:2: this row has more values"},
		{traced, "peer,from,to\n\na,01/02/2024,\n", `on.csv:3: "01/02/2024" is not a time`},
		{traced, "peer,from,to\na,0,2024-01-02\n", "both dates and durations"},
	} {
		if !strings.Contains(c.text, "steps:") {
			c.text += oneStep
		}
		if _, err := load(t, c.text, c.trace); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gives %v, want %s", c.text, err, c.want)
		}
	}
}
