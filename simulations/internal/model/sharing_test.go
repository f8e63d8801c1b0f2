package model

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/moyai-net/moyai/simulations/internal/outcome"
	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

func TestFiveMembersKeepThePoolBusyAndShareIt(t *testing.T) {
	t.Parallel()
	s, err := scenario.Load("../../scenarios/shared.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if r := complete(t, s.Draw(1), outcome.Moyai); !(r.Use() > 0.95 && r.Unfairness() < 0.1) || r.Contested < r.End().At/2 {
		t.Errorf("%.3f of the slots were busy, and the shares were %.2f for %v", r.Use(), r.Shares(), r.Contested)
	}
}

func TestSharingThatCanBeWorkedOutOnPaper(t *testing.T) {
	// The second of two slots is idle while the wide task waits.
	r := complete(t, draw(t, links+`
peers: {slots: 2}
jobs:
- {submitter: a, steps: [{time: 10s}, {time: 10s, cpus: 2}]}
- {submitter: b, at: 2s, steps: {time: 30s, cpus: 2}}`, 1), outcome.Moyai)
	got, want := []float64{r.End().At.Seconds(), r.Offered, r.Busy}, []float64{50, 2 * (8 + 30), 8 + 2*30}
	for i := range got {
		if math.Abs(got[i]-want[i]) > 0.2 {
			t.Errorf("the end, and the slot-seconds offered and busy, are %.1f, not %v", got, want)
		}
	}
}

func TestOneTaskJobsWaitForNoBusyPeerAndFetchLittleTwice(t *testing.T) {
	t.Parallel()
	// Half of the pool is taken for an hour, and the other half for a minute.
	const pool = links + `
submitter: {site: lab}
peers: {site: lab, count: 8, slots: 2}
jobs:
- {submitter: a, steps: {tasks: 4, cpus: 2, time: 1h}}
- {submitter: a, at: 1s, steps: {tasks: 4, cpus: 2, time: 1m}}
- {submitter: b, at: 2s, count: 80, steps: {time: 10s, input: 1M}}
limit: 170s`
	r, err := Run(t.Context(), draw(t, pool, 1), outcome.Moyai)
	if err != nil {
		t.Fatal(err)
	}
	if end := r.End(); end.Done != 84 || end.Bytes[outcome.Submitter]+end.Bytes[outcome.LAN] > 2*80<<20 {
		t.Errorf("%d tasks are done, and %v bytes have moved", end.Done, end.Bytes)
	}
}

func TestRandomJobsOnOnePoolEndAndRepeat(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := fmt.Sprintf(`
peers:
- {count: 2, slots: 3}
- {count: %d, slots: 2, scattered: true, crashes: 30%%, sessions: {stay: {distribution: exponential, mean: 2m}, away: 20s}}
jobs:
`, 1+random.IntN(6))
		for range 2 + random.IntN(4) {
			step := func() string {
				return fmt.Sprintf("{tasks: %d, time: {distribution: exponential, mean: 8s, max: 30s}, input: %dK, output: %dK, cpus: %d, %s}", 1+random.IntN(12),
					1<<random.IntN(14), 1<<random.IntN(10), 1+random.IntN(3), []string{"copies: 1", "copies: 2", "verify: 2", "checkpoint: {every: 3s, size: 1M}"}[random.IntN(4)])
			}
			text += fmt.Sprintf("- {submitter: s%d, at: %ds, count: %d, priority: %d, steps: [%s, %s]}\n", random.IntN(3), random.IntN(60), 1+random.IntN(3), random.IntN(3)-1, step(), step())
		}
		w := draw(t, text, seed)
		if r := complete(t, w, outcome.Moyai); r.End().At < w.Bound() || !reflect.DeepEqual(r, complete(t, w, outcome.Moyai)) {
			t.Errorf("seed %d ended at %v, before its bound of %v, or differently the second time", seed, r.End().At, w.Bound())
		}
	}
}
