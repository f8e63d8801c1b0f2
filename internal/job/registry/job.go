package registry

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/results"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// job is one job that this peer holds.
type job struct {
	d         *Docket
	id        string
	own       bool
	submitter peer.ID
	submitted time.Time
	dir       string
	// pin holds the inputs and results while this process lasts.
	pin *blocks.Pin
	// collector is the last coordinator's.
	collector *results.Collector
	// delivering is held while results are written.
	delivering chan struct{}
	// pinning orders changes to the lasting pin, which wait for the disk.
	pinning chan struct{}

	mu      sync.Mutex
	changed chan struct{}
	header  journal.Header
	// coordinator is set while this peer leads.
	coordinator *coordinator.Coordinator
	// feed is the last coordinator's, for as long as somebody watches.
	feed     *coordinator.Feed
	watchers int
	// fresh is set for a job that was submitted since this peer started.
	fresh bool
	// cancelled is the user's wish, and released the submitter's word that keepers may let go.
	cancelled, released bool
	// finished is set once nothing more will be done for the job.
	finished bool
	others   map[peer.ID]*holder
}

func (d *Docket) newJob(header journal.Header) *job {
	return &job{
		d: d, id: header.Summary.ID, own: header.Submitter == d.self, submitter: header.Submitter,
		submitted: header.Summary.Submitted, dir: header.Summary.Dir, pin: d.Store.NewPin(), pinning: make(chan struct{}, 1), delivering: make(chan struct{}, 1),
		changed: make(chan struct{}), header: header, others: map[peer.ID]*holder{},
		finished: header.Submitter == d.self && !header.Summary.Ended.IsZero(),
	}
}

// update changes the job's state, and wakes all who wait for that.
func (j *job) update(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
	close(j.changed)
	j.changed = make(chan struct{})
}

// amend changes the header, in the journal too.
func (j *job) amend(change func(*journal.Header)) {
	j.update(func() {
		change(&j.header)
		if !j.released {
			j.d.Journal.SetHeader(j.header)
		}
	})
}

// await returns once holds, which is called with the lock held, is true.
func (j *job) await(ctx context.Context, holds func() bool) error {
	for {
		j.mu.Lock()
		ok, changed := holds(), j.changed
		j.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (j *job) snapshot() journal.Header {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.header
}

func (j *job) ended() bool { return !j.snapshot().Summary.Ended.IsZero() }

// leader returns the job's coordinator if it runs on this peer. The job may be nil.
func (j *job) leader() *coordinator.Coordinator {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.coordinator
}

// conclude records how the job ended. Only its first call counts.
func (j *job) conclude(outcome *journal.Outcome) {
	j.amend(func(h *journal.Header) {
		if h.Summary.Ended.IsZero() && !j.released {
			h.Summary.State, h.Summary.Ended = outcome.State, time.Now().Round(0)
			j.d.Journal.SetOutcome(j.id, outcome)
		}
	})
}

// holders lists the peers that hold a job, in the order in which they lead it.
func holders(header journal.Header) []peer.ID {
	return slices.Concat([]peer.ID{header.Submitter}, header.Keepers)
}

// secure pins entries on disk in place of the job's earlier ones, until the results are delivered.
func (j *job) secure(entries []blocks.Entry) error {
	j.pinning <- struct{}{}
	defer func() { <-j.pinning }()
	j.mu.Lock()
	needless := j.header.Delivered || j.released
	j.mu.Unlock()
	if needless {
		return nil
	}
	return j.d.Store.Keep(pinPrefix+j.id, entries...)
}

// unpin makes the job's blocks evictable.
func (j *job) unpin() {
	j.pinning <- struct{}{}
	defer func() { <-j.pinning }()
	j.pin.Release()
	j.warn("unpin a job", j.d.Store.Forget(pinPrefix+j.id))
	if j.own {
		j.warn("remove a job's spool", j.folder().Abandon())
	}
}

func (j *job) warn(action string, err error) {
	if err != nil {
		j.d.Logger.Warn("cannot "+action, "job", j.id, "error", err)
	}
}

// bulkOf returns the entries of the files whose content is in the store, and not in the files themselves.
func bulkOf(files []task.File) []blocks.Entry {
	var entries []blocks.Entry
	for _, file := range files {
		if !file.Inline() {
			entries = append(entries, file.Entry)
		}
	}
	return entries
}

// printedBy returns the stdout of a job's tasks.
func printedBy(outcome *journal.Outcome) []blocks.Entry {
	var entries []blocks.Entry
	for _, t := range outcome.Tasks {
		if !t.Stdout.Inline() {
			entries = append(entries, t.Stdout.Entry)
		}
	}
	return entries
}

// folder has no Dir on a keeper.
func (j *job) folder() results.Folder {
	return results.Folder{Store: j.d.Store, Journal: j.d.Journal, Dir: j.dir, Job: j.id, Submitted: j.submitted}
}

func isOver(state jobs.State) bool {
	return state == jobs.Done || state == jobs.Failed || state == jobs.Cancelled
}
