package registry

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/failover"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

// maxKept bounds the jobs that a peer keeps for one submitter.
const maxKept = 100

// keep takes a job into keeping, and returns once it would survive a power cut here.
func (r *Registry) keep(from peer.ID, id string, e entrust) error {
	if e.Warrant == nil {
		return errMalformed
	}
	header := journal.Header{
		Summary: jobs.Summary{ID: id, State: jobs.Running, Submitted: time.Now().Round(0)}, Job: e.Charter.CID, Bundle: e.Bundle.CID,
		Submitter: e.Warrant.Signer, Keepers: e.Keepers, Line: e.Line, Warrant: e.Warrant, Unattended: true, Detached: len(e.Line) > 0,
	}
	header.Steer(e.Steering)
	if err := r.checkEntrust(from, header, e); err != nil {
		return err
	}
	if j := r.get(id); j != nil {
		if j.submitter != header.Submitter || j.snapshot().Job != e.Charter.CID {
			return errors.New("it holds another job with that ID")
		}
		if from == j.submitter {
			j.amend(func(h *journal.Header) { h.Keepers, h.Line = e.Keepers, e.Line })
		}
		j.learnSteering(e.Steering)
		return r.Journal.Flush()
	}
	arrived, err := r.expect(header.Submitter)
	if err != nil {
		return err
	}
	defer arrived()
	j := r.newJob(header)
	// The first keeper spares the submitter's link a second copy.
	if j.definition, err = j.fetchPapers(e, from, e.Keepers[:slices.Index(e.Keepers, r.self)]); err == nil {
		err = r.enlist(j)
	}
	if err != nil {
		j.pin.Release()
		return err
	}
	if err := errors.Join(j.pinOnDisk(j.definition.entries), r.Journal.Flush()); err != nil {
		r.forget(j)
		return err
	}
	r.spawn(j.tend)
	return nil
}

var errMalformed = errors.New("the request is malformed")

func (r *Registry) checkEntrust(from peer.ID, header journal.Header, e entrust) error {
	id, submitter := header.Summary.ID, header.Submitter
	if len(e.Keepers) > failover.KeepersWanted || !soundLine(header) {
		return errMalformed
	}
	holders := holdersOf(header)
	switch {
	case r.Visitor:
		return errors.New("no daemon runs there")
	case !r.Network.MaySubmit(from) || !r.Network.MaySubmit(submitter) || !r.Network.MaySubmit(r.self):
		return errors.New("a worker neither submits nor keeps jobs")
	case !jobID().MatchString(id), !slices.Contains(e.Keepers, r.self), slices.Index(holders, r.self) < 1, !slices.Contains(holders, from),
		!(task.Announcement{Job: id, Submitter: submitter, Warrant: e.Warrant}).Warrants(r.self):
		return errMalformed
	case e.Charter.Kind != blocks.File || e.Bundle.Kind != blocks.File || e.Charter.Size > maxRequest || e.Bundle.Size > maxBundle:
		return fmt.Errorf("the job is not a file of up to %d MiB", maxBundle>>20)
	case r.closureOf(submitter, id) != nil:
		return errors.New("its submitter has closed the job")
	}
	return nil
}

// soundLine reports whether the submitter has signed every warrant of a job's line, and no holder comes twice.
func soundLine(header journal.Header) bool {
	if len(header.Line) > longestLine {
		return false
	}
	holders := holdersOf(header)
	for i := range header.Line {
		if !(task.Announcement{Job: header.Summary.ID, Submitter: header.Submitter, Warrant: &header.Line[i]}).Warrants(holders[i+1]) {
			return false
		}
	}
	return len(slices.Compact(slices.Sorted(slices.Values(holders)))) == len(holders)
}

// learnLine takes a line that lengthens the one that this keeper has.
func (j *job) learnLine(line []wire.Signed[task.Warrant]) {
	longer := j.snapshot()
	known := holdersOf(longer)
	if longer.Line = line; len(line) >= len(known) && soundLine(longer) && slices.Equal(holdersOf(longer)[:len(known)], known) {
		j.amend(func(h *journal.Header) {
			if len(line) > len(h.Line) {
				h.Line = line
			}
		})
	}
}

// expect counts a job against its submitter's limit while it arrives.
func (r *Registry) expect(from peer.ID) (arrived func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	kept := r.arriving[from]
	for _, j := range r.jobs {
		if j.submitter == from {
			kept++
		}
	}
	if kept >= maxKept {
		return nil, fmt.Errorf("it already keeps %d jobs of this submitter", maxKept)
	}
	r.arriving[from]++
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.arriving[from]--; r.arriving[from] == 0 {
			delete(r.arriving, from)
		}
	}, nil
}

func (j *job) fetchPapers(e entrust, from peer.ID, earlier []peer.ID) (*definition, error) {
	if err := j.r.fetch(j.r.ctx, j.pin, []blocks.Entry{e.Charter, e.Bundle}, from); err != nil {
		return nil, err
	}
	p, err := j.r.readDefinition(j.snapshot())
	if err != nil {
		return nil, err
	}
	if _, _, err := planner.New(p.bundle); err != nil {
		return nil, err
	}
	return p, j.r.fetch(j.r.ctx, j.pin, p.entries, append(slices.Clone(earlier), from)...)
}

func (r *Registry) dropJobsOf(removed peer.ID) {
	for _, j := range r.all() {
		if !j.own && (j.submitter == removed || removed == r.self) {
			j.close()
		}
	}
}
