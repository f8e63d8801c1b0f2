package coordinator

import (
	"context"
	"errors"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// absent returns the files that this peer would have to fetch, and pins the others.
func (c *Coordinator) absent(files []task.File) []task.File {
	var absent []task.File
	for _, file := range files {
		if !file.Inline() {
			if c.job.Pin.Add(file.Entry); !c.Store.Has(file.Entry) {
				absent = append(absent, file)
			}
		}
	}
	return absent
}

// resultsOf returns those of a task's outputs that are known to come back.
func (c *Coordinator) resultsOf(t *taskState) []task.File {
	var results []task.File
	for _, output := range t.accepted.receipt.Outputs {
		if c.graph.Fate(t.id, output.Entry.Path, c.job.KeepAll) == planner.Result {
			results = append(results, output)
		}
	}
	return results
}

// wanted returns what the submitter still has to fetch of a task: results, and stdout.
func (c *Coordinator) wanted(t *taskState) (results, printed []task.File) {
	return slices.DeleteFunc(append(c.resultsOf(t), t.lastResults...), c.job.Results.Has), c.absent([]task.File{c.printed(t, t.accepted)})
}

func (c *Coordinator) collected(t *taskState) bool {
	results, printed := c.wanted(t)
	return len(results)+len(printed) == 0
}

// printed is the part of a run's stdout that is for the submitter.
func (c *Coordinator) printed(t *taskState, a *attempt) task.File {
	if c.stepOf(t).To != "" || c.calls != nil {
		return task.File{}
	}
	return a.receipt.Stdout
}

func (c *Coordinator) collect(t *taskState) {
	t.collection++
	if t.accepted == nil { // voided since, and the Void is next in line
		return
	}
	collection := t.collection
	results, printed := c.wanted(t)
	finish := func(err error) {
		switch {
		case errors.Is(err, blocks.ErrNoSpace):
			c.end(ending{state: jobs.Failed, reason: "the results do not fit on the submitter's disk: " + err.Error()})
		case t.collection == collection && t.accepted != nil:
			c.scheduler.Collected(t.id, c.collected(t))
			c.reportIfCollected(t)
		}
	}
	if len(results)+len(printed) == 0 {
		finish(nil)
		return
	}
	c.fetch(results, printed, c.whereIs(t.id), finish)
}

// collectFailure reports a failed task with its stdout, if that can be had.
func (c *Coordinator) collectFailure(t *taskState) {
	failure := t.failure
	stdout := c.absent([]task.File{c.printed(t, failure)})
	if len(stdout) == 0 {
		c.report(t)
		return
	}
	c.fetching++
	c.fetch(nil, stdout, blocks.Want{From: []peer.ID{failure.signer()}}, func(error) {
		c.fetching--
		if t.failure == failure {
			c.report(t)
		}
	})
}

// fetch brings files to this peer, and then calls finish on the owning goroutine.
func (c *Coordinator) fetch(results, printed []task.File, holders blocks.Want, finish func(error)) {
	c.running.Go(func() {
		select {
		case c.transfers <- struct{}{}:
		case <-c.ctx.Done():
			return
		}
		err := c.fetchNow(c.ctx, results, printed, holders)
		<-c.transfers
		c.post(func() {
			if c.ending == nil {
				finish(err)
			}
		})
	})
}

// whereIs asks first the peers that are there, since each absent one costs a dial's timeout.
func (c *Coordinator) whereIs(producer planner.ID) blocks.Want {
	var there, away []peer.ID
	for _, id := range slices.Concat(c.holdersOf(producer), c.job.Keepers) {
		if w := c.workers.byID[id]; w != nil && w.present() {
			there = append(there, id)
		} else {
			away = append(away, id)
		}
	}
	if len(there) == 0 {
		there, away = away, nil
	}
	return blocks.Want{From: there, Fallback: away}
}

func (c *Coordinator) fetchNow(ctx context.Context, results, printed []task.File, holders blocks.Want) error {
	err := c.job.Results.Fetch(ctx, results, holders)
	for i := 0; i < len(printed) && err == nil; i++ {
		holders.Entry = printed[i].Entry
		err = c.Exchange.Fetch(ctx, c.job.Pin, holders)
	}
	if err != nil && ctx.Err() == nil {
		c.Logger.Debug("collecting results", "job", c.job.ID, "error", err)
	}
	return err
}

// wantLastResults asks for the outputs whose fate was open until every step
// was planned, and reports whether there are any.
func (c *Coordinator) wantLastResults() bool {
	results, _ := c.plan.Results(c.job.KeepAll)
	more := false
	for _, result := range results {
		if !c.job.Results.Has(result.File) {
			t := c.tasks[result.By]
			t.lastResults, more = append(t.lastResults, result.File), true
			c.scheduler.Want(t.id)
		}
	}
	return more
}

func (c *Coordinator) copy(t *taskState, w *worker) {
	if t.accepted == nil {
		return
	}
	files := bulkOf(t.accepted.receipt)
	w.send(task.Down{Keep: &task.Keep{Key: t.key, Files: files,
		Sources: c.sourcesFor(w, files, func(int) planner.ID { return t.id })}})
}

func (c *Coordinator) copied(w *worker, kept task.Kept) {
	t := c.keys.tasks[kept.Key]
	if t == nil {
		return
	}
	// Only an answer that was asked for is recorded, so that a worker cannot fill the journal.
	if ok := kept.Error == ""; c.scheduler.Copied(w.number, t.id, ok) && ok {
		c.record(journal.Record{Key: t.key, Holders: []peer.ID{w.id}})
	}
}
