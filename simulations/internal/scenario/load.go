package scenario

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/machine/availability"
	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
)

const (
	maxFileSize = 256 << 10
	maxPeers    = 100_000
	maxSlots    = 4096
	maxTasks    = 5_000_000
	maxCopies   = 16
	// maxSessions bounds what the timelines of one file list.
	maxSessions = 5_000_000

	defaultLimit           = 30 * 24 * time.Hour
	defaultCheckpointEvery = 10 * time.Minute
	// With this share of unpunchable peers, seven in ten holes between two firewalls are punched.
	defaultUnpunchable = 0.16
)

var siteKeys = []string{"lan", "wan", "up", "down", "latency"}

// loader holds what a file's parts share.
type loader struct {
	reader
	file string
	// usual has the links of sites that state none.
	usual Site
	sites map[string]*Site
	// unused holds the sites that were described, and that no peer is at yet.
	unused map[string]*yamlfile.Node
	starts time.Duration
	// sessions counts those of all timelines.
	sessions int
}

// Load reads a scenario file. A mistake in it is a [*yamlfile.Error].
func Load(path string) (*Scenario, error) {
	text, err := yamlfile.ReadText(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	root, err := format.Parse(path, text)
	if err != nil {
		return nil, err
	}
	if root.Null {
		return nil, mistake(path, 0, "the file is empty", "a scenario needs peers and steps")
	}
	l := loader{
		file:  path,
		usual: Site{LAN: 1e9, Up: 100e6, Down: 100e6, Latency: 10 * time.Millisecond},
		sites: map[string]*Site{}, starts: (24 + 9) * time.Hour,
	}
	s := l.scenario(root)
	if l.Err != nil {
		return nil, l.Err
	}
	return s, nil
}

func (l *loader) scenario(root *yamlfile.Node) *Scenario {
	m := l.mapping(root, "the scenario", "name", "seed", "limit", "starts", "workers", "links", "sites", "submitter", "peers", "steps", "jobs")
	s := &Scenario{Name: strings.TrimSuffix(filepath.Base(l.file), filepath.Ext(l.file)),
		Seed: 1, Limit: defaultLimit, Workers: coordinator.MaxExecutors}
	l.usual = l.site(m.get("links"), "links")
	sites := l.mapping(m.get("sites"), "sites")
	for _, name := range sites.keys {
		site := l.site(sites.get(name), fmt.Sprintf("site %q", name))
		site.Name, l.sites[name] = name, &site
	}
	l.unused = sites.values
	submitter := "submitter"
	for _, key := range m.keys {
		switch n := m.get(key); key {
		case "name":
			s.Name = l.Text(n, key)
		case "seed":
			s.Seed = uint64(l.count(n, key, 0, math.MaxInt32))
		case "limit":
			s.Limit = l.duration(n, key, time.Second)
		case "starts":
			l.starts = l.timeOfWeek(n, key)
		case "workers":
			s.Workers = l.count(n, key, 1, maxPeers)
		case "submitter":
			submitter = l.Text(l.mapping(n, key, "site").need("site"), "site")
		}
	}
	s.Submitter = l.siteNamed(submitter)
	l.addGroups(s, m.need("peers"))
	l.addJobs(s, m)
	for _, name := range slices.Sorted(maps.Keys(l.unused)) {
		l.Fail(l.unused[name].At, fmt.Sprintf("no peer is at the site %q", name), "name it as a group's site, or remove it")
	}
	return s
}

func (l *loader) site(n *yamlfile.Node, what string) Site {
	site, m := l.usual, l.mapping(n, what, siteKeys...)
	for _, key := range siteKeys {
		switch n := m.get(key); {
		case n == nil:
		case key == "lan":
			site.LAN = l.rate(n, key)
		case key == "wan":
			site.Up = l.rate(n, key)
			site.Down = site.Up
		case key == "up":
			site.Up = l.rate(n, key)
		case key == "down":
			site.Down = l.rate(n, key)
		default:
			if site.Latency = l.duration(n, key, time.Microsecond); site.Latency > time.Second {
				l.refuse(n, key, "give at most 1s, with its unit, like 20ms")
			}
		}
	}
	return site
}

func (l *loader) siteNamed(name string) *Site {
	delete(l.unused, name)
	if l.sites[name] == nil {
		site := l.usual
		site.Name, l.sites[name] = name, &site
	}
	return l.sites[name]
}

func (l *loader) addGroups(s *Scenario, list *yamlfile.Node) {
	peers, names := 0, map[string]bool{}
	for i, n := range l.list(list, "peers") {
		g := l.group(n, i)
		if names[g.Name] {
			l.Fail(n.At, fmt.Sprintf("two groups are named %q", g.Name), "rename one; groups may still share a site")
		}
		if peers += g.Count; peers > maxPeers {
			l.Fail(n.At, "there are more peers than the limit of "+humanize.Comma(maxPeers), "")
		}
		s.Groups, names[g.Name] = append(s.Groups, g), true
	}
}

func (l *loader) group(n *yamlfile.Node, index int) Group {
	m := l.mapping(n, "a group of peers", "name", "count", "slots", "speed", "site", "scattered", "firewalled", "unpunchable",
		"timeline", "sessions", "hours", "trace", "jitter", "crashes")
	g := Group{Name: fmt.Sprintf("group%d", index+1), Count: 1, Slots: 1, Slowest: 1, Fastest: 1, Unpunchable: defaultUnpunchable}
	for _, key := range m.keys {
		switch n := m.get(key); key {
		case "name":
			g.Name = l.Text(n, key)
		case "count":
			g.Count = l.count(n, key, 1, maxPeers)
		case "slots":
			g.Slots = l.count(n, key, 1, maxSlots)
		case "speed":
			g.Slowest, g.Fastest = l.speeds(n, key)
		case "scattered":
			g.Scattered = l.Flag(n, key)
		case "firewalled":
			g.Firewalled = l.share(n, key)
		case "unpunchable":
			g.Unpunchable = l.share(n, key)
		}
	}
	if m.has("site") {
		g.Site = l.siteNamed(l.Text(m.get("site"), "site"))
	} else {
		g.Site = l.siteNamed(g.Name)
	}
	l.addChurn(&g, m)
	return g
}

func (l *loader) addChurn(g *Group, m mapping) {
	kind := ""
	for _, key := range []string{"timeline", "sessions", "hours", "trace"} {
		if m.has(key) && kind != "" {
			l.Fail(m.get(key).At, fmt.Sprintf("a group cannot have both %s and %s", kind, key), "split it into two groups")
		} else if m.has(key) {
			kind = key
		}
	}
	crashes, jitter := 0.0, time.Duration(0)
	if m.has("crashes") {
		if crashes = l.share(m.get("crashes"), "crashes"); kind == "" || kind == "timeline" {
			l.Fail(m.get("crashes").At, "crashes goes with sessions, hours or trace", "in a timeline, write crash in place of leave")
		}
	}
	if m.has("jitter") {
		if jitter = l.duration(m.get("jitter"), "jitter", 0); kind != "hours" {
			l.Fail(m.get("jitter").At, "jitter goes only with hours", "")
		}
	}
	switch n := m.get(kind); kind {
	case "timeline":
		g.churn = l.timeline(n, g.Count)
	case "sessions":
		lengths := l.mapping(n, kind, "stay", "away")
		g.churn = alternating(l.distribution(lengths.need("stay"), "stay", time.Second),
			l.distribution(lengths.need("away"), "away", time.Second), crashes)
	case "hours":
		hours, err := availability.Within(l.Text(n, kind))
		if err != nil {
			l.Fail(n.At, err.Error(), "")
		}
		g.churn = weekly(hours, l.starts, jitter, crashes)
	case "trace":
		if m.has("count") {
			l.Fail(m.get("count").At, "a group with a trace has the peers that the trace names", "remove count")
		}
		l.addTrace(g, l.Text(n, kind), crashes)
	}
}

func (l *loader) addTrace(g *Group, path string, crashes float64) {
	if l.Err != nil {
		return
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(l.file), filepath.FromSlash(strings.ReplaceAll(path, `\`, "/")))
	}
	t, err := readTrace(path)
	g.Count, g.churn, l.Err = len(t), t.churn(crashes), err
}

func (l *loader) addSteps(s *Scenario, list *yamlfile.Node) {
	peers, widest, tasks := 0, 0, s.Tasks()
	for _, g := range s.Groups {
		peers, widest = peers+g.Count, max(widest, g.Slots)
	}
	for i, n := range l.list(list, "steps") {
		m := l.mapping(n, "a step", "name", "tasks", "time", "input", "output", "cpus", "copies", "verify", "checkpoint")
		step := Step{Name: fmt.Sprintf("step%d", i+1), First: i == 0, Tasks: 1, CPUs: 1, Copies: 1, Verify: 1,
			Time: l.distribution(m.need("time"), "time", time.Millisecond)}
		for _, key := range m.keys {
			switch n := m.get(key); key {
			case "name":
				step.Name = l.Text(n, key)
			case "tasks":
				step.Tasks = l.count(n, key, 1, maxTasks)
			case "input":
				step.Input = l.size(n, key)
			case "output":
				step.Output = l.size(n, key)
			case "cpus":
				step.CPUs = l.count(n, key, 1, widest)
			case "copies":
				step.Copies = l.count(n, key, 1, min(peers, maxCopies))
			case "verify":
				step.Verify = l.count(n, key, 1, min(peers, maxCopies))
			case "checkpoint":
				step.Checkpoint = l.checkpoint(n)
			}
		}
		if m.has("checkpoint") && step.Verify > 1 {
			l.Fail(m.get("checkpoint").At, "a step cannot have both checkpoint and verify", "keep one, as in a job file")
		}
		if tasks += step.Tasks; tasks > maxTasks {
			l.Fail(n.At, "there are more tasks than the limit of "+humanize.Comma(maxTasks), "")
		}
		s.Steps = append(s.Steps, step)
	}
}

func (l *loader) checkpoint(n *yamlfile.Node) Checkpoint {
	m := l.mapping(n, "checkpoint", "every", "size")
	c := Checkpoint{Every: defaultCheckpointEvery}
	if m.has("every") {
		c.Every = l.duration(m.get("every"), "every", 100*time.Millisecond)
	}
	if m.has("size") {
		c.Size = l.size(m.get("size"), "size")
	}
	return c
}
