package model

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/moyai-net/moyai/simulations/internal/outcome"
	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

func draw(t *testing.T, text string, seed uint64) *scenario.World {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pool.yaml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	s, err := scenario.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return s.Draw(seed)
}

func complete(t *testing.T, w *scenario.World, policy outcome.Policy) *outcome.Run {
	t.Helper()
	r, err := Run(t.Context(), w, policy)
	if err != nil {
		t.Fatal(err)
	}
	if r.Problem != "" || r.End().Done != w.Tasks() {
		t.Fatalf("seed %d, %s: %d of %d tasks are done: %s", w.Seed, policy, r.End().Done, w.Tasks(), r.Problem)
	}
	return r
}

// In these, a link of 1 MiB/s carries 19 MiB in 20 s.
const (
	links = "links: {wan: 1 MB/s, lan: 100 MB/s, latency: 1ms}\n"
	// In departure, the peer that made a file goes while it runs the reader, and another comes.
	departure = links + `
peers: {count: 2, timeline: [{at: 0s, join: 1}, {at: 14s, join: 1}, {at: 15s, %s: 1}]}
steps: [{time: 10s, output: 1M}, {time: 20s}]`
	// In exchange, each of two peers needs what the other made.
	exchange = links + `
peers: {count: 2, scattered: true, %s}
steps: [{tasks: 2, time: 1s, output: 19M}, {time: 1s}]`
)

func TestRunsThatCanBeWorkedOutOnPaper(t *testing.T) {
	type mebibytes map[outcome.Path]int64
	for name, c := range map[string]struct {
		text    string
		policy  outcome.Policy
		seconds float64
		moved   mebibytes
		// via is the MiB of intermediates through the submitter.
		via int64
	}{
		"slots, speed and width": {text: links + "peers: {count: 2, slots: 4, speed: 2}\nsteps: {tasks: 12, time: 10s, cpus: 2}", seconds: 15},
		"the limit on workers":   {text: links + "workers: 2\npeers: {count: 8}\nsteps: {tasks: 8, time: 10s}", seconds: 40},
		"a waiting peer takes a crashed one's place after the lease": {seconds: 5 + 7 + 10,
			text: links + "workers: 1\npeers: {count: 2, timeline: [{at: 0s, join: 1}, {at: 1s, join: 1}, {at: 4.5s, crash: 1}]}\nsteps: {time: 10s}"},
		"transfers share a link": {text: links + "peers: {count: 3}\nsteps: {tasks: 3, time: 1s, input: 19M}",
			seconds: 61, moved: mebibytes{outcome.Submitter: 57}},
		"a file enters a site once": {seconds: 1 + 20 + 50, moved: mebibytes{outcome.Direct: 19, outcome.LAN: 38},
			text: links + "peers: [{}, {count: 3, timeline: {at: 0.5s, join: all}}]\nsteps: [{time: 1s, output: 19M}, {tasks: 4, time: 50s}]"},
		"a leaving peer hands over": {text: fmt.Sprintf(departure, "leave"), seconds: 15 + 20, moved: mebibytes{outcome.LAN: 1}},
		// The lease ends at about 22 s, and the file is made again.
		"a crash loses the file": {text: fmt.Sprintf(departure, "crash"), seconds: 22.5 + 10 + 20},
		"a master does not":      {text: fmt.Sprintf(departure, "crash"), policy: outcome.Master, seconds: 22.5 + 1 + 20, moved: mebibytes{outcome.Submitter: 2}, via: 2},
		"direct":                 {text: fmt.Sprintf(exchange, "firewalled: 50%"), seconds: 22, moved: mebibytes{outcome.Direct: 19}},
		"punched":                {text: fmt.Sprintf(exchange, "firewalled: all, unpunchable: none"), seconds: 22, moved: mebibytes{outcome.Punched: 19}},
		"relayed by the submitter": {text: fmt.Sprintf(exchange, "firewalled: all, unpunchable: all"),
			seconds: 22, moved: mebibytes{outcome.Relayed: 19}, via: 19},
		"through a master": {text: fmt.Sprintf(exchange, ""), policy: outcome.Master,
			seconds: 1 + 40 + 20 + 1, moved: mebibytes{outcome.Submitter: 57}, via: 57},
	} {
		t.Run(name, func(t *testing.T) {
			r := complete(t, draw(t, c.text, 1), cmp.Or(c.policy, outcome.Moyai))
			if took := r.End().At.Seconds(); math.Abs(took-c.seconds) > 0.5 {
				t.Errorf("took %v s, want %v", took, c.seconds)
			}
			for path, bytes := range r.End().Bytes {
				if want := c.moved[outcome.Path(path)] << 20; bytes != want {
					t.Errorf("%v: %d bytes, want %d", outcome.Path(path), bytes, want)
				}
			}
			if r.ViaSubmitter != c.via<<20 {
				t.Errorf("%d bytes of intermediates passed the submitter, want %d MiB", r.ViaSubmitter, c.via)
			}
		})
	}
}

func TestCopiesSpareWorkAndPlacementSparesBytes(t *testing.T) {
	w := draw(t, links+`
peers: {count: 4, timeline: [{at: 0s, join: all}, {at: 45s, crash: 1}]}
steps: [{tasks: 20, time: 10s, output: 1M, copies: 2}, {time: 1s}]`, 1)
	if with, without := complete(t, w, outcome.Moyai), complete(t, w, outcome.NoReplication); without.Started-with.Started != 4 {
		t.Errorf("%d runs with copies and %d without, though the crashed peer had made 4 files", with.Started, without.Started)
	}
	w = draw(t, links+"peers: {count: 40}\nsteps: [{tasks: 5, time: 10s, output: 1M}, {tasks: 5, time: 1s}]", 1)
	if placed, random := complete(t, w, outcome.Moyai), complete(t, w, outcome.Random); placed.Intermediate != 0 || random.Intermediate < 3<<20 {
		t.Errorf("%d bytes moved with placement, and %d without", placed.Intermediate, random.Intermediate)
	}
}

func TestRandomWorldsEndAndRepeat(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := fmt.Sprintf("limit: 1d\nworkers: %d\nlinks: {wan: %d Mbit/s}\npeers:\n", 4+random.IntN(12), 1+random.IntN(50))
		for range 2 {
			text += fmt.Sprintf("- {count: %d, slots: %d, scattered: %v, firewalled: 70%%, unpunchable: 50%%, crashes: 50%%,\n"+
				"   sessions: {stay: {distribution: exponential, mean: 100s}, away: {distribution: exponential, mean: %ds}}}\n",
				3+random.IntN(5), 2+random.IntN(2), random.IntN(2) == 0, 2+random.IntN(40))
		}
		text += "steps:\n"
		for range 1 + random.IntN(3) {
			text += fmt.Sprintf("- {tasks: %d, time: {distribution: exponential, mean: 8s, max: 30s}, input: %dK, output: %dK, cpus: %d, copies: %d, verify: %d}\n",
				1+random.IntN(50), 1<<random.IntN(10), 1<<random.IntN(12), 1+random.IntN(2), 1+random.IntN(3), 1+random.IntN(4)/3)
		}
		if seed%3 > 0 {
			text += fmt.Sprintf("- {tasks: %d, time: 150s, checkpoint: {every: %ds, size: %dK}}\n", 1+random.IntN(20), 1+random.IntN(20), 1<<random.IntN(13))
		}
		w := draw(t, text, seed)
		policy := append([]outcome.Policy{outcome.Moyai}, outcome.Baselines(w.Scenario)...)[seed%5]
		r := complete(t, w, policy)
		if r.End().At < w.Bound() || math.Abs(r.End().Useful-w.Work()) > 0.001 || r.End().Repeated < -0.001 {
			t.Errorf("seed %d: ended at %v after %+v; the bound is %v, and the work %v", seed, r.End().At, r.End().Work, w.Bound(), w.Work())
		}
		if !reflect.DeepEqual(r, complete(t, draw(t, text, seed), policy)) {
			t.Errorf("seed %d gave two different runs", seed)
		}
	}
}

func TestTheChurnReplayMeetsItsTarget(t *testing.T) {
	s, err := scenario.Load("../../scenarios/churn.yaml")
	if err != nil {
		t.Fatal(err)
	}
	r := complete(t, s.Draw(1), outcome.Moyai)
	if r.End().At.Seconds() > 11_200 || r.ViaSubmitter*100 >= r.Intermediate {
		t.Errorf("ended at %v, with %d of %d bytes of intermediates through the submitter", r.End().At, r.ViaSubmitter, r.Intermediate)
	}
}

func TestPlacementOnAMixedPoolMeetsItsTarget(t *testing.T) {
	s, err := scenario.Load("../../scenarios/mixed.yaml")
	if err != nil {
		t.Fatal(err)
	}
	median := func(policy outcome.Policy) float64 {
		var ends []float64
		for seed := range uint64(9) {
			ends = append(ends, complete(t, s.Draw(seed+1), policy).End().At.Seconds())
		}
		return slices.Sorted(slices.Values(ends))[4]
	}
	placed, naive, bound := median(outcome.Moyai), min(median(outcome.Random), median(outcome.FirstFree)), s.Draw(1).Bound().Seconds()
	if placed > 0.75*naive || placed > 1.15*bound || placed < bound {
		t.Errorf("ended after %.0f s; the better baseline takes %.0f s, and the bound is %.0f s", placed, naive, bound)
	}
}
