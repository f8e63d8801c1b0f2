package registry

import (
	"context"
	"errors"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/jobs"
)

var errNotLeading = errors.New("it does not coordinate the job")

// Jobs lists the jobs that this peer has submitted, oldest first.
func (d *Docket) Jobs(ctx context.Context) ([]jobs.Summary, error) {
	ctx, done, err := d.during(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	summaries := []jobs.Summary{}
	for _, j := range d.submitted() {
		_, state, err := j.locate(ctx)
		if err != nil {
			return nil, err
		}
		summary := j.snapshot().Summary
		summary.State = state
		summaries = append(summaries, summary)
	}
	return summaries, nil
}

// locate returns the peer that knows best how the job stands, or none if no peer runs it.
func (j *job) locate(ctx context.Context) (where peer.ID, state jobs.State, err error) {
	err = j.await(ctx, func() bool {
		where, state = "", jobs.Waiting
		if j.coordinator != nil || !j.header.Summary.Ended.IsZero() {
			where, state = j.d.self, j.header.Summary.State
			return true
		}
		for id, other := range j.others {
			if isOver(other.standing.Ended) {
				where, state = id, other.standing.Ended
			} else if other.standing.Leading && where == "" {
				where, state = id, jobs.Running
			}
		}
		// A peer that is willing is about to lead.
		return j.settled() && !j.willing() && !j.cancelled
	})
	return where, state, err
}

func (j *job) inspectHere(ctx context.Context) (*journal.Outcome, []jobs.Hold, error) {
	if c := j.leader(); c != nil {
		if outcome, holds, err := c.Inspect(ctx); !errors.Is(err, coordinator.ErrStopped) {
			return outcome, holds, err
		}
	}
	if !j.ended() {
		return nil, nil, errNotLeading
	}
	outcome, err := j.storedOutcome()
	return outcome, nil, err
}

// sight is a job as its coordinator sees it.
type sight struct {
	job     *job
	where   peer.ID
	outcome *journal.Outcome
	holds   []jobs.Hold
}

func (d *Docket) inspect(ctx context.Context, name string, use func(context.Context, sight) error) error {
	ctx, done, err := d.during(ctx)
	if err != nil {
		return err
	}
	defer done()
	var s sight
	if s.job, err = d.find(name); err != nil {
		return err
	}
	if s.where, _, err = s.job.locate(ctx); err != nil {
		return err
	}
	switch s.where {
	case "":
		s.holds = []jobs.Hold{{Reason: "no peer that is on coordinates the job; take it up with: submit wait " + s.job.id}}
	case d.self:
		s.outcome, s.holds, err = s.job.inspectHere(ctx)
	default:
		var answer reply
		answer, err = d.ask(ctx, s.where, request{Job: s.job.id, Inspect: true})
		s.outcome, s.holds = answer.Outcome, answer.Holds
	}
	if err != nil {
		return err
	}
	if s.outcome == nil {
		s.outcome = &journal.Outcome{State: jobs.Waiting}
	}
	return use(ctx, s)
}

// Report describes a job as it stands.
func (d *Docket) Report(ctx context.Context, name string) (report *jobs.Report, err error) {
	err = d.inspect(ctx, name, func(_ context.Context, s sight) error {
		header := s.job.snapshot()
		report = reportOf(header.Summary, s.outcome)
		if header.Delivered {
			for _, result := range s.outcome.Results {
				report.Results = append(report.Results, result.Entry.Path)
			}
		}
		return s.job.folder().Describe(report)
	})
	return report, err
}

// Why explains what each of a job's waiting tasks waits for.
func (d *Docket) Why(ctx context.Context, name string) (holds []jobs.Hold, err error) {
	err = d.inspect(ctx, name, func(_ context.Context, s sight) error {
		holds = s.holds
		return nil
	})
	return holds, err
}

// Logs tells a watcher of the tasks that have ended so far or, if it takes output, follows the job to its end.
func (d *Docket) Logs(ctx context.Context, name string, watcher jobs.Watcher) error {
	if watcher.Output != nil {
		return d.followLogs(ctx, name, watcher)
	}
	return d.inspect(ctx, name, func(ctx context.Context, s sight) error {
		if s.where != d.self && s.where != "" {
			if err := s.job.fetch(ctx, printedBy(s.outcome), s.where); err != nil {
				return err
			}
		}
		out := newPrinter(d.Store, watcher, false)
		out.tagged = s.job.snapshot().Tag
		view, _ := coordinator.FeedOf(s.outcome).View()
		for _, ended := range view.Ended {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			out.add(ended.Task)
		}
		return out.finish()
	})
}

func reportOf(summary jobs.Summary, outcome *journal.Outcome) *jobs.Report {
	summary.State = outcome.State
	report := &jobs.Report{Summary: summary, Coordinator: outcome.Coordinator, Steps: outcome.Steps, After: outcome.After,
		Intermediates: outcome.Intermediates, Tasks: make([]jobs.TaskReport, len(outcome.Tasks))}
	for i, t := range outcome.Tasks {
		report.Tasks[i] = t.Report
	}
	return report
}
