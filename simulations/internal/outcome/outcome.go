// Package outcome holds what an engine measured in one run.
package outcome

import (
	"slices"
	"time"

	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

// Policy is how the job is run: as Moyai does it, or as a baseline does.
type Policy string

const (
	Moyai Policy = "moyai"
	// Master sends every output to the submitter, and every input from there.
	Master Policy = "master"
	// NoReplication leaves each output on the one peer that made it.
	NoReplication Policy = "no-replication"
	// Random gives a task to any peer with room, wherever its inputs are.
	Random Policy = "random"
	// FirstFree gives it to the first peer with room.
	FirstFree Policy = "first-free"
	// NoCheckpoints starts every run of a task from its beginning.
	NoCheckpoints Policy = "no-checkpoints"
)

// Baselines returns the policies to compare Moyai with.
func Baselines(s *scenario.Scenario) []Policy {
	policies := []Policy{Master, NoReplication, Random, FirstFree}
	if s.HasCheckpoints() {
		policies = append(policies, NoCheckpoints)
	}
	return policies
}

// Path is the way that data takes between two peers.
type Path int

const (
	LAN Path = iota
	Direct
	Punched
	Relayed
	// Submitter is any path that starts or ends at the submitter.
	Submitter
	// Paths is the number of paths.
	Paths
)

func (p Path) String() string {
	return [...]string{"lan", "direct", "punched", "relayed", "submitter"}[p]
}

// PathBetween returns the best path between two peers that are not the submitter.
func PathBetween(a, b *scenario.Peer) Path {
	switch {
	case a.Site == b.Site:
		return LAN
	case !a.Firewalled || !b.Firewalled:
		return Direct
	case a.Unpunchable || b.Unpunchable:
		return Relayed
	}
	return Punched
}

// Sample is the state of a run at one moment.
type Sample struct {
	At time.Duration
	// Peers and Slots count those that are on, without the submitter.
	Peers, Slots  int
	Running, Done int
	// Bytes counts the files moved so far.
	Bytes [Paths]int64
	// Work includes what running tasks have done so far.
	Work
}

// PastLimit is the problem of a job that was still running at the scenario's limit.
const PastLimit = "the job had not ended at the scenario's limit"

// Run is one run of a world.
type Run struct {
	// Problem says why the job did not end with the right files, if it did not.
	Problem string
	// Timeline's last sample is the end of the run.
	Timeline []Sample
	// Started counts the runs of tasks, Resumed those that began at a checkpoint, and Saved the checkpoints.
	Started, Resumed, Saved int
	// CheckpointBytes is the checkpoints' part of the bytes that moved. Real nodes do not tell.
	CheckpointBytes int64
	// Intermediate counts the bytes of intermediates that moved, and ViaSubmitter
	// those that the submitter sent, received or relayed. Real nodes do not tell.
	Intermediate, ViaSubmitter int64
	// Only the model measures this.
	Sharing

	every, due time.Duration
}

// maxSamples bounds a timeline, however long the run.
const maxSamples = 1000

// Due reports whether the timeline wants a sample.
func (r *Run) Due(now time.Duration) bool { return now >= r.due }

// Record adds a sample. A full timeline is thinned to half as many.
func (r *Run) Record(s Sample) {
	if len(r.Timeline) == maxSamples {
		for i := range maxSamples / 2 {
			r.Timeline[i] = r.Timeline[2*i]
		}
		r.Timeline, r.every = slices.Delete(r.Timeline, maxSamples/2, maxSamples), 2*max(r.every, time.Second)
	}
	r.Timeline, r.due = append(r.Timeline, s), s.At+max(r.every, time.Second)
}

// End returns the last sample.
func (r *Run) End() Sample { return r.Timeline[len(r.Timeline)-1] }
