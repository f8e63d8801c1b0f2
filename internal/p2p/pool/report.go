package pool

import (
	"strings"
	"unicode"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/jobs"
)

const (
	// maxJobs bounds the jobs in one report, and maxText each text in it, in bytes.
	maxJobs, maxText = 500, 128
	// maxReport has room for a report at those limits.
	maxReport = 192 << 10
	// maxCount keeps sums of claims from overflowing.
	maxCount = 1 << 30
)

var jobID = lazy.Regexp(`^[0-9a-f]{16}$`)

// Report is all that a peer tells any member of itself. Nobody vouches for it.
type Report struct {
	Slots   int `cbor:"1,keyasint,omitzero"`
	Running int `cbor:"2,keyasint,omitzero"`
	// Busy is what the peer tells coordinators too: why it takes no tasks.
	Busy    string `cbor:"3,keyasint,omitzero"`
	Version string `cbor:"4,keyasint,omitzero"`
	// CPUSecondsGiven went to other members' tasks.
	CPUSecondsGiven int64 `cbor:"5,keyasint,omitzero"`
	// Jobs are those that it coordinates, and those that it serves for a coordinator which cannot report.
	Jobs []LiveJob `cbor:"6,keyasint,omitempty"`
	// Unlisted counts the jobs that did not fit.
	Unlisted int `cbor:"7,keyasint,omitzero"`
}

// LiveJob is a job in a [Report].
type LiveJob struct {
	ID   string `cbor:"1,keyasint"`
	Name string `cbor:"2,keyasint,omitzero"`
	// Submitter is empty for the reporter's own job.
	Submitter peer.ID    `cbor:"3,keyasint,omitzero"`
	State     jobs.State `cbor:"4,keyasint,omitzero"`
	Counts    Counts     `cbor:"5,keyasint,omitzero"`
	// Served means that the reporter is only an executor, and counts only the tasks that it runs.
	Served bool `cbor:"6,keyasint,omitzero"`
}

// Counts are a job's tasks, as far as they have been planned.
type Counts struct {
	Total   int `json:"total" cbor:"1,keyasint,omitzero"`
	Running int `json:"running" cbor:"2,keyasint,omitzero"`
	Done    int `json:"done" cbor:"3,keyasint,omitzero"`
	Failed  int `json:"failed" cbor:"4,keyasint,omitzero"`
}

// tidy holds a report to its limits, and makes its text safe to print.
func (r *Report) tidy() {
	r.Busy, r.Version = tidyText(r.Busy), tidyText(r.Version)
	r.CPUSecondsGiven = max(r.CPUSecondsGiven, 0)
	tidyCounts(&r.Slots, &r.Running, &r.Unlisted)
	var listed []LiveJob
	for _, j := range r.Jobs {
		switch {
		case !jobID().MatchString(j.ID):
		case len(listed) == maxJobs:
			r.Unlisted++
		default:
			j.Name, j.State = tidyText(j.Name), jobs.State(tidyText(string(j.State)))
			tidyCounts(&j.Counts.Total, &j.Counts.Running, &j.Counts.Done, &j.Counts.Failed)
			listed = append(listed, j)
		}
	}
	r.Jobs = listed
}

func tidyCounts(counts ...*int) {
	for _, count := range counts {
		*count = min(max(*count, 0), maxCount)
	}
}

func tidyText(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(text[:min(len(text), maxText)], "?"))
}
