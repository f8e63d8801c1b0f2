package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// maxKept bounds the jobs that a peer keeps for one submitter.
const maxKept = 100

// keep takes a job into keeping, and returns once it would survive a power cut here.
func (d *Docket) keep(from peer.ID, id string, e entrust) error {
	rank := slices.Index(e.Keepers, d.self)
	switch {
	case d.Visitor:
		return errors.New("no daemon runs there")
	case !d.Network.MaySubmit(from) || !d.Network.MaySubmit(d.self):
		return errors.New("a worker neither submits nor keeps jobs")
	case !jobID.MatchString(id) || rank < 0 || len(e.Keepers) > keepersWanted || slices.Contains(e.Keepers, from),
		!(task.Call{Job: id, Submitter: from, Warrant: e.Warrant}).Warrants(d.self):
		return errors.New("the request is malformed")
	case e.Charter.Kind != blocks.File || e.Bundle.Kind != blocks.File || e.Charter.Size > maxRequest || e.Bundle.Size > maxBundle:
		return fmt.Errorf("the job is not a file of up to %d MiB", maxBundle>>20)
	}
	if j := d.get(id); j != nil {
		if j.submitter != from || j.snapshot().Job != e.Charter.CID {
			return errors.New("it holds another job with that ID")
		}
		j.amend(func(h *journal.Header) { h.Keepers = e.Keepers })
		return d.Journal.Flush()
	}
	arrived, err := d.expect(from)
	if err != nil {
		return err
	}
	defer arrived()

	j := d.newJob(journal.Header{
		Summary: jobs.Summary{ID: id, State: jobs.Running, Submitted: time.Now().Round(0)},
		Job:     e.Charter.CID, Bundle: e.Bundle.CID, Submitter: from, Keepers: e.Keepers, Warrant: e.Warrant, Unattended: true,
	})
	p, err := j.fetchPapers(e, e.Keepers[:rank])
	if err == nil {
		err = d.enlist(j)
	}
	if err != nil {
		j.pin.Release()
		return err
	}
	if err := errors.Join(j.secure(p.entries), d.Journal.Flush()); err != nil {
		d.forget(j)
		return err
	}
	d.spawn(func() { j.tendWith(p) })
	return nil
}

// expect counts a job against its submitter's limit while it arrives.
func (d *Docket) expect(from peer.ID) (arrived func(), err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	kept := d.arriving[from]
	for _, j := range d.jobs {
		if j.submitter == from {
			kept++
		}
	}
	if kept >= maxKept {
		return nil, fmt.Errorf("it already keeps %d jobs of this submitter", maxKept)
	}
	d.arriving[from]++
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.arriving[from]--; d.arriving[from] == 0 {
			delete(d.arriving, from)
		}
	}, nil
}

func (j *job) fetchPapers(e entrust, earlier []peer.ID) (*papers, error) {
	if err := j.fetch(j.d.ctx, []blocks.Entry{e.Charter, e.Bundle}, j.submitter); err != nil {
		return nil, err
	}
	p, err := j.d.readPapers(j.snapshot())
	if err != nil {
		return nil, err
	}
	if _, _, err := planner.New(p.bundle); err != nil {
		return nil, err
	}
	return p, j.fetch(j.d.ctx, p.entries, append(slices.Clone(earlier), j.submitter)...)
}

// fetch brings entries here from the first of the peers, or failing that from the others.
func (j *job) fetch(ctx context.Context, entries []blocks.Entry, from ...peer.ID) error {
	wants := make([]blocks.Want, len(entries))
	for i, entry := range entries {
		wants[i] = blocks.Want{Entry: entry, From: from[:1], Fallback: from[1:]}
	}
	return j.d.Exchange.Fetch(ctx, j.pin, wants...)
}

// adoptOutcome makes this keeper a second place to collect the results from.
// If that fails, it leads, and so collects them from the executors.
func (t *tender) adoptOutcome(from peer.ID) {
	answer, err := t.d.ask(t.ctx, from, request{Job: t.id, Inspect: true})
	if err == nil && (answer.Outcome == nil || !isOver(answer.Outcome.State)) {
		err = errors.New("the other keeper gave no outcome")
	}
	if err == nil {
		err = t.fetch(t.ctx, append(printedBy(answer.Outcome), bulkOf(answer.Outcome.Results)...), from)
	}
	if err != nil {
		t.d.Logger.Debug("taking over a job's results", "job", t.id, "error", err)
		t.update(func() { t.adopted = true })
		return
	}
	t.conclude(answer.Outcome)
	t.secureYield(answer.Outcome, bulkOf(answer.Outcome.Results))
}

func (d *Docket) dropJobsOf(removed peer.ID) {
	for _, j := range d.all() {
		if !j.own && (j.submitter == removed || removed == d.self) {
			j.release()
		}
	}
}
