package executor

import (
	"errors"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
)

var errOverruled = errors.New("cancelled by an admin")

// Served is a job that this peer has offered to work for.
type Served struct {
	ID, Name  string
	Submitter peer.ID
	Running   int
}

// FirstReleaseJobs lists the jobs whose coordinators cannot tell the pool of them.
func (e *Executor) FirstReleaseJobs() (served []Served) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, j := range e.jobs {
		if !slices.ContainsFunc(j.sessions, func(s *session) bool { return s.outbox != nil && len(s.features) == 0 }) {
			continue
		}
		one := Served{ID: j.id, Name: j.name, Submitter: j.submitter}
		for _, r := range e.running {
			if r.job == j {
				one.Running++
			}
		}
		served = append(served, one)
	}
	return served
}

// DropJob ends all work for the job with an ID, whatever its coordinator wants, and reports whether there was such a job.
// An empty submitter stands for any.
func (e *Executor) DropJob(id string, submitter peer.ID) (had bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	cause := errCancelled
	if submitter == "" {
		cause = errOverruled
	}
	e.dropJobs(cause, func(j *job) bool {
		matches := j.id == id && (submitter == "" || j.submitter == submitter)
		had = had || matches
		return matches
	})
	return had
}
