package scenario

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"time"
)

// World is a scenario with all its chances drawn. Every engine and baseline
// that runs it meets the same peers, departures and run times.
type World struct {
	*Scenario
	Seed uint64
	// Peers starts with the submitters.
	Peers []Peer
	// Times has the run time of each task of each step.
	Times [][]time.Duration
}

// Peer is one machine.
type Peer struct {
	Name  string
	Slots int
	Speed float64
	Site  *Site
	// No hole can be punched between two firewalled peers if either is unpunchable.
	Firewalled, Unpunchable bool
	// AlwaysOn says that its group has no churn.
	AlwaysOn bool
	// Sessions returns a new reader of the times when the peer is on.
	Sessions func() Sessions
}

// Draw settles everything that the scenario leaves to chance.
func (s *Scenario) Draw(seed uint64) *World {
	w := &World{Scenario: s, Seed: seed}
	for _, name := range s.Submitters {
		w.Peers = append(w.Peers, Peer{Name: name, Speed: 1, Site: s.Submitter, Sessions: func() Sessions { return alwaysOn(0, nil) }})
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for _, step := range s.Steps {
		w.Times = append(w.Times, step.Time.drawAll(random, step.Tasks))
	}
	for _, g := range s.Groups {
		speeds, firewalled, churn := random.Perm(g.Count), 0, g.churn
		if churn == nil {
			churn = alwaysOn
		}
		for i := range g.Count {
			stream := uint64(len(w.Peers))
			p := Peer{
				Name: fmt.Sprintf("%s-%d", g.Name, i+1), Slots: g.Slots, Site: g.Site, Firewalled: among(i, g.Firewalled),
				AlwaysOn: g.churn == nil,
				Speed:    g.Slowest + (g.Fastest-g.Slowest)*float64(speeds[i])/float64(max(g.Count-1, 1)),
				Sessions: func() Sessions { return churn(i, rand.New(rand.NewPCG(seed, stream))) },
			}
			if p.Firewalled {
				p.Unpunchable = among(firewalled, g.Unpunchable)
				firewalled++
			}
			if g.Scattered {
				own := *g.Site
				own.Name, p.Site = p.Name, &own
			}
			w.Peers = append(w.Peers, p)
		}
	}
	return w
}

// among picks a share of the numbers from 0 up, evenly, so that any run of them has its share.
func among(i int, share float64) bool {
	return math.Round(float64(i+1)*share) > math.Round(float64(i)*share)
}

// Reads returns the tasks of the step before whose outputs a task reads, from first to just before end.
func (s *Scenario) Reads(step, item int) (first, end int) {
	if s.Steps[step].First {
		return 0, 0
	}
	before, tasks := int64(s.Steps[step-1].Tasks), int64(s.Steps[step].Tasks)
	first = int(int64(item) * before / tasks)
	return first, max(first+1, int(int64(item+1)*before/tasks))
}

// Tasks counts the tasks of all steps.
func (s *Scenario) Tasks() int {
	tasks := 0
	for _, step := range s.Steps {
		tasks += step.Tasks
	}
	return tasks
}

// Work is the core-seconds that the job takes at speed 1 if nothing is repeated.
func (w *World) Work() float64 {
	work := 0.0
	for i, step := range w.Steps {
		for _, t := range w.Times[i] {
			work += t.Seconds() * float64(step.CPUs*step.Verify)
		}
	}
	return work
}

// Bound returns a time before which no scheduler could finish: the latest of when
// the pool has given enough core-seconds, the longest chain of tasks on the fastest
// peer, and when whole tasks could be through. It is at most the scenario's limit.
func (w *World) Bound() time.Duration {
	// Sessions may never run out, so look only as far as is needed.
	for horizon := time.Minute; ; horizon *= 2 {
		if bound := w.boundWithin(horizon); bound < horizon || horizon >= w.Limit {
			return min(max(bound, w.wholeTasksBound()), w.Limit)
		}
	}
}

// wholeTasksBound is when the slots could have got through any one step, given that none can share a task.
func (w *World) wholeTasksBound() (bound time.Duration) {
	for _, times := range w.Times {
		shortest := max(slices.Min(times).Seconds(), 1e-9)
		tenths := sort.Search(int(w.Limit/(time.Second/10)), func(tenths int) bool {
			var done float64
			for _, p := range w.Peers[len(w.Submitters):] {
				done += float64(p.Slots) * math.Floor(float64(tenths+1)/10*p.Speed/shortest)
			}
			return done >= float64(len(times))
		})
		bound = max(bound, time.Duration(tenths)*time.Second/10)
	}
	return bound
}

func (w *World) boundWithin(horizon time.Duration) time.Duration {
	type change struct {
		at    time.Duration
		cores float64
	}
	changes, fastest := []change{{at: horizon}}, 0.0
	for _, p := range w.Peers[len(w.Submitters):] {
		fastest = max(fastest, p.Speed)
		next, cores := p.Sessions(), float64(p.Slots)*p.Speed
		for s, ok := next(); ok && s.From < horizon; s, ok = next() {
			changes = append(changes, change{s.From, cores}, change{min(s.To, horizon), -cores})
		}
	}
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(a.at, b.at) })
	left, cores, since := w.Work(), 0.0, time.Duration(0)
	for _, c := range changes {
		given := cores * (c.at - since).Seconds()
		if given >= left && cores > 0 {
			return max(since+seconds(left/cores), seconds(w.longestChain().Seconds()/fastest))
		}
		left, cores, since = left-given, cores+c.cores, c.at
	}
	return horizon
}

func (w *World) longestChain() time.Duration {
	var before []time.Duration
	for step, times := range w.Times {
		chains := slices.Clone(times)
		for item := range chains {
			if first, end := w.Reads(step, item); end > first {
				chains[item] += slices.Max(before[first:end])
			}
		}
		before = chains
	}
	return slices.Max(before)
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
