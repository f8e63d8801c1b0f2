package coordinator

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/job/results"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// salvageFor is how long a job that is cut short goes on fetching the results that have finished.
const salvageFor = 3 * time.Second

// ending says why a job is over.
type ending struct {
	state  jobs.State
	reason string
	noPeer bool
}

// end sends the workers home, publishes the outcome and stops the coordinator.
func (c *Coordinator) end(how ending) {
	if c.ending != nil {
		return
	}
	c.ending = &how
	c.remember()
	for w := range c.workers.connected {
		w.send(task.Down{End: true})
	}
	if c.calls != nil {
		c.feed.finish(&journal.Outcome{State: how.state, Reason: how.reason})
		c.cancel()
		return
	}
	results, intermediates := c.plan.Results(c.job.KeepAll)
	if how.state != jobs.Done {
		c.salvage(results)
	}

	outcome := c.snapshot()
	outcome.State, outcome.Reason, outcome.NoPeer, outcome.Intermediates = how.state, how.reason, how.noPeer, intermediates
	outcome.Removed = map[string][]string{}
	for _, result := range results {
		if !c.job.Results.Has(result.File) {
			continue
		}
		path, brought := result.File.Entry.Path, c.bring(c.tasks[result.By], result.File)
		outcome.Results = append(outcome.Results, result.File)
		if !c.plan.DeclaredByJob(path) {
			outcome.Unforeseen = append(outcome.Unforeseen, path)
		}
		if brought.Cached {
			outcome.Cached = append(outcome.Cached, path)
		}
		if len(brought.Removed) > 0 {
			outcome.Removed[path] = brought.Removed
		}
	}
	for i := range outcome.Tasks {
		switch report := &outcome.Tasks[i].Report; report.State {
		case jobs.Waiting, jobs.Running:
			report.State = jobs.Cancelled
		case jobs.Failed:
			if outcome.State == jobs.Done && c.scheduler.Halted().Succeeded == 0 {
				outcome.State = jobs.Failed
			}
		}
	}
	for i := range outcome.Steps {
		outcome.Steps[i].Running, outcome.Steps[i].SecondsLeft = 0, 0
	}
	for _, t := range c.tasks {
		if t.accepted != nil {
			c.report(t)
		}
	}
	c.feed.finish(outcome)
	c.cancel()
}

func (c *Coordinator) salvage(results []planner.Written) {
	ctx, cancel := context.WithTimeout(c.ctx, salvageFor)
	defer cancel()
	var fetches errgroup.Group
	fetches.SetLimit(cap(c.transfers))
	for _, result := range results {
		if !c.job.Results.Has(result.File) && ctx.Err() == nil {
			holders := c.whereIs(result.By)
			fetches.Go(func() error { return c.fetchNow(ctx, []task.File{result.File}, nil, holders) })
		}
	}
	if fetches.Wait() != nil {
		c.feed.notice("some finished results had not arrived yet; --resume brings them without running their tasks again")
	}
}

func (c *Coordinator) bring(t *taskState, output task.File) results.Result {
	return results.Result{File: output, Cached: t.accepted.record.Cached, Removed: c.plan.Removed(t.id, output)}
}
