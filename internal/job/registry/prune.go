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
)

// enlist adds a new job.
func (d *Docket) enlist(j *job) error {
	d.mu.Lock()
	taken := d.jobs[j.id] != nil
	if !taken {
		d.jobs[j.id] = j
	}
	d.mu.Unlock()
	if taken {
		return errors.New("a job with that ID is already here")
	}
	j.amend(func(*journal.Header) {})
	return nil
}

func (d *Docket) forget(j *job) {
	j.release()
	d.mu.Lock()
	delete(d.jobs, j.id)
	d.mu.Unlock()
	j.unpin()
	if j.own {
		j.warn("forget a job's results", j.folder().Forget())
	}
	d.Journal.Delete(j.id)
}

func (d *Docket) pruneHourly() {
	ticker := time.NewTicker(time.Hour)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			d.prune()
		case <-d.ctx.Done():
			return
		}
	}
}

func (d *Docket) prune() {
	pinned := map[string]bool{}
	for _, name := range d.Store.Kept() {
		if id, ok := strings.CutPrefix(name, pinPrefix); ok {
			pinned[id] = true
		}
	}
	newestFirst := d.submitted()
	slices.Reverse(newestFirst)
	for place, j := range newestFirst {
		header := j.snapshot()
		if header.Summary.Ended.IsZero() {
			continue
		}
		age := time.Since(header.Summary.Ended)
		needless := header.Delivered || age > resultsLast
		switch {
		case age > recordsLast, needless && place >= mostJobs:
			d.forget(j)
		case needless && pinned[j.id]:
			j.unpin()
		}
	}
	for _, j := range d.all() {
		if ended := j.snapshot().Summary.Ended; !j.own && !ended.IsZero() && time.Since(ended) > resultsLast {
			j.release()
		}
	}
	for id := range pinned {
		if d.get(id) == nil { // a crash came between its pin and its header
			if err := d.Store.Forget(pinPrefix + id); err != nil {
				d.Logger.Warn("cannot unpin a job", "job", id, "error", err)
			}
		}
	}
}
