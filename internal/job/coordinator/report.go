package coordinator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// ErrStopped means that the coordinator no longer runs.
var ErrStopped = errors.New("the job's coordinator has stopped")

// Inspect returns how the job stands, and why its waiting tasks wait.
func (c *Coordinator) Inspect(ctx context.Context) (*journal.Outcome, []jobs.Hold, error) {
	var outcome *journal.Outcome
	var holds []jobs.Hold
	done := make(chan struct{})
	c.post(func() {
		outcome, holds = c.snapshot(), c.holds()
		close(done)
	})
	select {
	case <-done:
		return outcome, holds, nil
	case <-c.ctx.Done():
		if outcome := c.feed.Outcome(); outcome != nil {
			return outcome, nil, nil
		}
		return nil, nil, ErrStopped
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
}

func (c *Coordinator) snapshot() *journal.Outcome {
	outcome := &journal.Outcome{State: jobs.Waiting, Steps: c.progress(), After: c.predecessors(), Coordinator: c.Network.Self().Name,
		Tasks: make([]journal.Task, 0, len(c.tasks))}
	for _, t := range c.tasks {
		if phase := c.scheduler.Phase(t.id); phase != scheduler.Removed && (!t.gate || phase == scheduler.Failed) {
			outcome.Tasks = append(outcome.Tasks, c.describe(t))
			if phase == scheduler.Sent || phase == scheduler.Running || phase == scheduler.Copying {
				outcome.State = jobs.Running
			}
		}
	}
	slices.SortFunc(outcome.Tasks, func(a, b journal.Task) int {
		return cmp.Or(cmp.Compare(a.Step, b.Step), cmp.Compare(a.Branch, b.Branch), cmp.Compare(a.Number, b.Number))
	})
	return outcome
}

func (c *Coordinator) describe(t *taskState) journal.Task {
	described := journal.Task{Step: c.stepOf(t).row}
	report := &described.Report
	report.Step, report.State, report.Attempts = c.stepOf(t).Name, jobs.Waiting, c.scheduler.Attempts(t.id)
	if c.plan != nil {
		_, described.Number, report.Item = c.plan.Task(t.id)
		report.Number, described.Branch = described.Number, c.plan.Branch(t.step)
	}
	last := t.accepted
	switch phase := c.scheduler.Phase(t.id); {
	case last != nil:
		report.State = jobs.Done
	case phase == scheduler.Failed:
		last, report.State, report.Error = t.failure, jobs.Failed, t.problem
	case phase == scheduler.Skipped:
		report.State = jobs.Skipped
	case phase == scheduler.Running:
		report.State, report.Started = jobs.Running, t.started
		report.Peer = c.workers.byNumber[c.scheduler.Runners(t.id)[0]].name
	}
	if last == nil {
		return described
	}
	record, receipt := &last.record, &last.receipt
	report.Peer, report.Cached, report.Started = record.PeerName, record.Cached, record.Started
	report.Attempts = max(report.Attempts, record.Attempts)
	report.Seconds, report.Stderr = receipt.Wall.Seconds(), string(receipt.Stderr)
	if receipt.Failure != nil {
		report.Exit, report.Error = receipt.Failure.Exit, cmp.Or(t.problem, receipt.Failure.Reason)
	}
	report.StdoutBytes = receipt.Stdout.Entry.Size
	if stdout := c.printed(t, last); len(c.absent([]task.File{stdout})) == 0 {
		described.Stdout = stdout
	}
	return described
}

// reportIfCollected tells the watchers of a success once its results are here.
func (c *Coordinator) reportIfCollected(t *taskState) {
	if !t.reported && !c.provisional(t) && c.collected(t) {
		c.report(t)
	}
}

// provisional reports whether a success rests on the word of a peer that may
// yet be outvoted. Such output is held back, since printing cannot be undone.
func (c *Coordinator) provisional(t *taskState) bool {
	return c.verifies && c.calls == nil && (c.stepOf(t).Verify <= 1 || !t.independent)
}

func (c *Coordinator) report(t *taskState) {
	if t.reported || c.scheduler.Phase(t.id) == scheduler.Removed {
		return
	}
	if t.reported = true; t.batch != nil {
		c.answer(t)
		return
	}
	ended := Ended{Task: c.describe(t)}
	if t.accepted != nil && t.independent && ended.Branch == 0 && c.ending == nil {
		for _, output := range c.resultsOf(t) {
			ended.Results = append(ended.Results, c.bring(t, output))
		}
	}
	c.feed.add(ended)
}

// setAccepted changes a task's receipt, and keeps its step's counts true.
func (c *Coordinator) setAccepted(t *taskState, a *attempt) {
	c.steps[t.step].count(t.accepted, -1)
	c.steps[t.step].count(a, +1)
	t.accepted = a
}

func (s *stepState) count(a *attempt, by int) {
	if a == nil {
		return
	}
	if a.record.Cached {
		s.cached += by
	}
	for _, output := range a.receipt.Outputs {
		s.bytes += int64(by) * output.Entry.Size
	}
}

func (c *Coordinator) progress() []jobs.StepProgress {
	progress := slices.Repeat([]jobs.StepProgress{{Planned: c.first == nil}}, len(c.rows))
	left := c.scheduler.TimeLeft()
	for i, counts := range c.scheduler.Counts() {
		step := c.steps[i]
		row := &progress[step.row]
		row.Name, row.Planned = step.Name, row.Planned && c.plan.Planned(i)
		row.Total += counts.Total
		row.Running += counts.Running
		row.Done += counts.Done
		row.Failed += counts.Failed
		row.Skipped += counts.Skipped
		row.Cached += min(step.cached, counts.Done)
		row.Bytes += step.bytes
		row.SecondsLeft = max(row.SecondsLeft, int(left[i].Round(time.Second).Seconds()))
	}
	return progress
}

func (c *Coordinator) publishProgress() {
	progress := c.progress()
	c.feed.setProgress(progress)
	c.noteStall(progress)
}
