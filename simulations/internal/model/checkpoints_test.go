package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/moyai-net/moyai/simulations/internal/outcome"
	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

func TestCheckpointsThatCanBeWorkedOutOnPaper(t *testing.T) {
	// A task of 100 s saves every 10 s. Its peer goes at 35 s, and a crash is noticed at about 42 s.
	// From then on only the submitter can hold copies: of the two that are kept, and of each later one.
	const text = links + `
peers: [{timeline: [{at: 0s, join: 1}, {at: 35s, %s: 1}]}, {timeline: {at: 1s, join: 1}}]
steps: {time: 100s, checkpoint: {every: 10s, size: %s}}`
	for name, c := range map[string]struct {
		goes, size        string
		policy            outcome.Policy
		seconds, repeated float64
		// moved is the MiB of checkpoints, and submitter the part that went from or to the submitter.
		moved, submitter int64
	}{
		"a leaving peer saves a last one":       {goes: "leave", size: "1K", seconds: 100},
		"and stays until it has been fetched":   {goes: "leave", size: "1M", seconds: 101, moved: 4 + 2 + 6, submitter: 2 + 6},
		"a crash loses the work since the last": {goes: "crash", size: "1K", seconds: 42.5 + 70, repeated: 5},
		"and one that was still on its way":     {goes: "crash", size: "7M", seconds: 42.5 + 80, repeated: 15, moved: 7 * (2 + 2 + 7), submitter: 7 * (2 + 7)},
		"a master holds them all":               {goes: "crash", size: "1M", policy: outcome.Master, seconds: 42.5 + 1 + 70, repeated: 5, moved: 10, submitter: 10},
		"the baseline has none":                 {goes: "leave", size: "1M", policy: outcome.NoCheckpoints, seconds: 135, repeated: 35},
	} {
		t.Run(name, func(t *testing.T) {
			r := complete(t, draw(t, fmt.Sprintf(text, c.goes, c.size), 1), cmp.Or(c.policy, outcome.Moyai))
			end := r.End()
			if math.Abs(end.At.Seconds()-c.seconds) > 0.5 || math.Abs(end.Repeated-c.repeated) > 0.1 {
				t.Errorf("took %v and repeated %v s, want %v s and %v s", end.At, end.Repeated, c.seconds, c.repeated)
			}
			if r.CheckpointBytes != c.moved<<20 || end.Bytes[outcome.Submitter] != c.submitter<<20 {
				t.Errorf("%d MiB moved, %d from or to the submitter; want %d and %d", r.CheckpointBytes>>20, end.Bytes[outcome.Submitter]>>20, c.moved, c.submitter)
			}
		})
	}
}

func TestLongTasksOnPeersThatLeaveMeetTheirTarget(t *testing.T) {
	s, err := scenario.Load("../../scenarios/overnight.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var repeated, overBound []float64
	for seed := range uint64(3) {
		w := s.Draw(seed + 1)
		end := complete(t, w, outcome.Moyai).End()
		repeated, overBound = append(repeated, end.Repeated/w.Work()), append(overBound, end.At.Seconds()/w.Bound().Seconds())
	}
	slices.Sort(repeated)
	slices.Sort(overBound)
	if repeated[1] > 0.05 || overBound[1] > 1.5 {
		t.Errorf("repeated %.3f of the work, and took %.2f times the bound", repeated, overBound)
	}
}
