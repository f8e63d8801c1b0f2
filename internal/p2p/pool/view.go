package pool

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/p2p/network"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/relay"
)

// View is the pool as its members describe it.
type View struct {
	// Loads has every member, by its ID.
	Loads map[string]Load
	// Jobs are ordered by submitter, and then by ID.
	Jobs []Job
}

// Load is a peer's own claim of what it does.
type Load struct {
	// Answered is false if the peer has not said, and then only State and the age are set.
	Answered bool `json:"answered"`
	Slots    int  `json:"slots"`
	Running  int  `json:"running"`
	// State says why it takes no tasks, or why that is not known. It is empty if it takes them.
	State           string `json:"state"`
	Version         string `json:"version"`
	CPUSecondsGiven int64  `json:"cpu_seconds_given"`
	// UnlistedJobs counts those of its jobs that the view lacks.
	UnlistedJobs int `json:"unlisted_jobs,omitempty"`
	// AgeSeconds is how long ago it was asked.
	AgeSeconds int `json:"age_seconds"`
}

// Job is a live job of any member.
type Job struct {
	ID          string     `json:"id"`
	Name        string     `json:"name"`
	Submitter   string     `json:"submitter"`
	SubmitterID string     `json:"submitter_id"`
	State       jobs.State `json:"state"`
	Counts
	// Partial means that its coordinator is of release 0.1, so that only Running is known, from its executors.
	Partial bool `json:"partial,omitempty"`
	// Holders are its submitter, and the members that say that they coordinate it.
	Holders []peer.ID `json:"-"`
}

func (p *Pool) view(answers map[peer.ID]answer) View {
	type key struct {
		submitter peer.ID
		id        string
	}
	view, found := View{Loads: map[string]Load{}}, map[key]Job{}
	for _, member := range p.network.Members() {
		a := answers[member.ID]
		view.Loads[member.ID.String()] = a.load(member.Path, p.network.Mismatch(member.ID))
		for _, live := range a.Jobs {
			submitter, known := p.network.Member(cmp.Or(live.Submitter, member.ID))
			if known && submitter.Role.MaySubmit() && (live.Served || member.Role.MaySubmit()) {
				k := key{submitter.ID, live.ID}
				found[k] = found[k].with(live, member.ID, submitter)
			}
		}
	}
	view.Jobs = slices.SortedFunc(maps.Values(found), func(a, b Job) int {
		return cmp.Or(cmp.Compare(a.Submitter, b.Submitter), cmp.Compare(a.ID, b.ID), cmp.Compare(a.SubmitterID, b.SubmitterID))
	})
	return view
}

func (a answer) load(path relay.Path, mismatch string) Load {
	load := Load{Slots: a.Slots, Running: a.Running, State: a.Busy, Version: a.Version, CPUSecondsGiven: a.CPUSecondsGiven, UnlistedJobs: a.Unlisted}
	if !a.at.IsZero() {
		load.AgeSeconds = int(time.Since(a.at).Seconds())
	}
	switch {
	case mismatch != "":
		load.State = "it " + mismatch
	case isUnsupported(a.err):
		load.State = "unknown: its release is too old to say"
	case a.at.IsZero(), a.err != nil && path == relay.None:
		load.State = "not connected"
	case a.err != nil:
		load.State = "unknown: it did not answer"
	case a.Slots == 0:
		load.Answered, load.State = true, "it has no slots"
	default:
		load.Answered = true
	}
	return load
}

// with adds what one more member says of a job. The submitter's word goes before a keeper's, and that before the executors'.
func (j Job) with(live LiveJob, from peer.ID, submitter network.Member) Job {
	if j.ID == "" {
		j = Job{ID: live.ID, Name: live.Name, Submitter: submitter.Name, SubmitterID: submitter.ID.String(), State: jobs.Waiting,
			Partial: true, Holders: []peer.ID{submitter.ID}}
	}
	switch {
	case !live.Served:
		if j.Partial || from == submitter.ID {
			j.Name, j.State, j.Counts, j.Partial = live.Name, live.State, live.Counts, false
		}
		if !slices.Contains(j.Holders, from) {
			j.Holders = append(j.Holders, from)
		}
	case j.Partial && live.Counts.Running > 0:
		j.State, j.Running = jobs.Running, j.Running+live.Counts.Running
	}
	return j
}
