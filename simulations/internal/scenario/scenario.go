// Package scenario reads a description of a pool and a workload, and draws
// from it the [World] that an engine runs.
package scenario

import (
	"slices"
	"time"
)

// Scenario is a scenario file with its defaults filled in.
type Scenario struct {
	Name string
	Seed uint64
	// Limit is the simulated time after which a run gives up.
	Limit time.Duration
	// Workers is how many peers the job takes on at once.
	Workers int
	// Submitter is the site of the peers that submit, whose names are Submitters. They are reachable, stay on and run no task.
	Submitter  *Site
	Submitters []string
	Jobs       []Job
	Groups     []Group
	// Steps are those of all jobs.
	Steps []Step
}

// Site is a LAN and its link to all other sites. Rates are in bits a second.
type Site struct {
	Name string
	// LAN is each peer's own link. Up and Down are shared by the site's peers.
	LAN, Up, Down float64
	// Latency is one way, from the site to the middle of the internet.
	Latency time.Duration
}

// Group is a number of peers that are alike.
type Group struct {
	Name         string
	Count, Slots int
	// Speeds, which divide run times, are spread evenly from Slowest to Fastest.
	Slowest, Fastest float64
	Site             *Site
	// Scattered puts each peer at a site of its own that is like Site.
	Scattered bool
	// Firewalled is a share of the peers, and Unpunchable a share of those.
	Firewalled, Unpunchable float64

	// churn is nil for a group that is always on.
	churn churn
}

// Step is a number of tasks that are alike. They share out the outputs of the
// step before, and the outputs of the last step go to the submitter.
type Step struct {
	Name  string
	Tasks int
	// First is set if no step of its job is before it.
	First bool
	// Time is how long a task runs on a peer of speed 1.
	Time Distribution
	// Input is the size of a file from the submitter that each task has for itself.
	Input, Output        int64
	CPUs, Copies, Verify int
	Checkpoint           Checkpoint
}

// Checkpoint is the restart state of a step's tasks. All of it changes each time.
type Checkpoint struct {
	// Every is 0 for a step that has none.
	Every time.Duration
	Size  int64
}

// HasCheckpoints reports whether any step has.
func (s *Scenario) HasCheckpoints() bool {
	return slices.ContainsFunc(s.Steps, func(step Step) bool { return step.Checkpoint.Every > 0 })
}

// Steady returns the scenario with a pool of so many cores that never leave,
// on peers like those of its first group.
func (s *Scenario) Steady(cores int) *Scenario {
	steady, whole, rest := *s, s.Groups[0], s.Groups[0]
	whole.Count, whole.churn = cores/whole.Slots, nil
	rest.Name, rest.Count, rest.Slots, rest.churn = rest.Name+"-rest", 1, cores%whole.Slots, nil
	if steady.Groups = []Group{whole}; rest.Slots > 0 {
		steady.Groups = append(steady.Groups, rest)
	}
	return &steady
}
