package registry

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/moyai-net/moyai/internal/job/journal"
)

const (
	pinPrefix = "job/"

	// resultsLast is how long results that nobody has collected stay pinned.
	resultsLast = 7 * 24 * time.Hour
	// A submitter remembers its ended jobs for recordsLast, and no more than mostJobs of them.
	recordsLast = 30 * 24 * time.Hour
	mostJobs    = 1000
	// mostCallJobs are remembered beside those, so that a program's calls push no job out.
	mostCallJobs = 20
)

// enlist adds a new job.
func (r *Registry) enlist(j *job) error {
	r.mu.Lock()
	taken := r.jobs[j.id] != nil
	if !taken {
		r.jobs[j.id] = j
	}
	r.mu.Unlock()
	if taken {
		return errors.New("a job with that ID is already here")
	}
	j.amend(func(*journal.Header) {})
	return nil
}

func (r *Registry) forget(j *job) {
	j.update(func() { j.forgotten = true })
	r.mu.Lock()
	delete(r.jobs, j.id)
	r.mu.Unlock()
	j.unpin()
	if j.dir != "" {
		j.warn("forget a job's results", j.folder().Forget())
	}
	r.Journal.Delete(j.id)
}

func (r *Registry) pruneHourly() {
	ticker := time.NewTicker(time.Hour)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			r.prune()
		case <-r.ctx.Done():
			return
		}
	}
}

func (r *Registry) prune() {
	pinned := map[string]bool{}
	for _, name := range r.Store.Kept() {
		if id, ok := strings.CutPrefix(name, pinPrefix); ok {
			pinned[id] = true
		}
	}
	// needed has the jobs that remembered ones refer to, and the folders whose jobs a running one may yet refer to.
	needed, places := map[string]bool{}, map[bool]int{}
	for _, j := range slices.Backward(r.submitted()) {
		header := j.snapshot()
		places[header.Calls]++
		age := time.Since(header.Summary.Ended)
		needless := header.Delivered || age > resultsLast
		tooMany := places[header.Calls] > mostJobs || header.Calls && places[true] > mostCallJobs
		switch {
		case !locked(j, func() bool { return j.retired }):
			needed[header.Source] = !header.Calls
		case (age > recordsLast || needless && tooMany) && !needed[j.id] && !needed[header.Source]:
			r.forget(j)
			continue
		case needless && pinned[j.id]:
			j.unpin()
		}
		for _, id := range header.Resumes {
			needed[id] = true
		}
	}
	for _, j := range r.all() {
		header := j.snapshot()
		if ended := header.Summary.Ended; !j.own && (!ended.IsZero() && time.Since(ended) > resultsLast || ended.IsZero() && header.Finished && time.Since(j.submitted) > recordsLast) {
			j.close()
		}
	}
	for id := range pinned {
		if r.get(id) == nil { // a crash came between its pin and its header
			if err := r.Store.Forget(pinPrefix + id); err != nil {
				r.Logger.Warn("cannot unpin a job", "job", id, "error", err)
			}
		}
	}
}
