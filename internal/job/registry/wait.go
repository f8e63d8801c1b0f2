package registry

import (
	"context"
	"errors"
	"fmt"

	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/results"
	"github.com/moyai-net/moyai/jobs"
)

// Wait follows a job to its end and writes its results. A job that ended
// badly gives both a report and an error.
func (d *Docket) Wait(ctx context.Context, name string, watcher jobs.Watcher) (*jobs.Report, error) {
	ctx, done, err := d.during(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	j, err := d.find(name)
	if err != nil {
		return nil, err
	}
	defer j.watch()()

	header := j.snapshot()
	out := newPrinter(d.Store, watcher, header.KeepOrder)
	out.tagged = header.Tag
	delivery := j.folder().Deliver(header.Delivered)
	// What cannot be written early is tried again at the end.
	outcome, err := j.relay(ctx, out, func(early []results.Result) { _, _ = j.deliver(ctx, delivery, early, false) })
	if err != nil {
		return nil, err
	}
	j.conclude(outcome)
	problem := out.finish()
	report := reportOf(j.snapshot().Summary, outcome)
	if report.Results, err = j.deliver(ctx, delivery, resultsOf(outcome), problem == nil); err != nil {
		err = fmt.Errorf("%w\n  to try again: submit wait %s", err, j.id)
	}
	if len(outcome.Results) > 0 {
		err = errors.Join(err, j.folder().Describe(report))
	}
	return report, errors.Join(verdict(outcome), problem, err)
}

// deliver writes results. If they are the last, the job counts as delivered once they are on disk.
func (j *job) deliver(ctx context.Context, delivery *results.Delivery, brought []results.Result, last bool) ([]string, error) {
	select {
	case j.delivering <- struct{}{}:
		defer func() { <-j.delivering }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	pin := j.d.Store.NewPin()
	defer pin.Release()
	delivered := j.snapshot().Delivered
	if delivered { // and so no longer pinned
		for _, result := range brought {
			pin.Add(result.File.Entry)
		}
	}
	paths, err := delivery.Write(ctx, brought)
	if err != nil || !last || delivered {
		return paths, err
	}
	j.amend(func(h *journal.Header) { h.Delivered = true })
	if len(paths) > 0 {
		// Otherwise a crash could leave a job that has yet to be delivered, and nothing to do it with.
		err = j.d.Journal.Flush()
	}
	if results.AtStep(); err == nil {
		j.unpin()
	}
	return paths, err
}

func resultsOf(outcome *journal.Outcome) []results.Result {
	brought, places := make([]results.Result, len(outcome.Results)), map[string]int{}
	for i, file := range outcome.Results {
		brought[i], places[file.Entry.Path] = results.Result{File: file, Removed: outcome.Removed[file.Entry.Path]}, i
	}
	for _, name := range outcome.Cached {
		brought[places[name]].Cached = true
	}
	for _, name := range outcome.Unforeseen {
		brought[places[name]].Unforeseen = true
	}
	return brought
}

// watch makes this peer willing to lead the job, until stop is called.
func (j *job) watch() (stop func()) {
	j.update(func() { j.watchers++ })
	return func() {
		j.update(func() {
			if j.watchers--; j.watchers == 0 && j.coordinator == nil {
				j.feed = nil
			}
		})
	}
}

// relay passes the job on to its end, and each task's results to early.
func (j *job) relay(ctx context.Context, out *printer, early func([]results.Result)) (outcome *journal.Outcome, err error) {
	for feed := (*coordinator.Feed)(nil); outcome == nil && err == nil; {
		if feed, err = j.nextFeed(ctx, feed); err == nil {
			outcome, err = relayFeed(ctx, feed, out, early)
		}
	}
	return outcome, err
}

// nextFeed waits until this peer coordinates the job anew, or knows its end.
func (j *job) nextFeed(ctx context.Context, last *coordinator.Feed) (feed *coordinator.Feed, err error) {
	err = j.await(ctx, func() bool {
		if feed = j.feed; feed == last {
			feed = nil
		}
		return feed != nil || !j.header.Summary.Ended.IsZero()
	})
	if err != nil || feed != nil {
		return feed, err
	}
	outcome, err := j.storedOutcome()
	if err != nil {
		return nil, err
	}
	return coordinator.FeedOf(outcome), nil
}

func (j *job) storedOutcome() (*journal.Outcome, error) {
	outcome, err := j.d.Journal.Outcome(j.id)
	if err == nil && outcome == nil {
		err = fmt.Errorf("%w: %s has been forgotten", ErrUnknownJob, j.id)
	}
	return outcome, err
}

// relayFeed passes a feed on until it closes. The outcome is nil if the job goes on.
func relayFeed(ctx context.Context, feed *coordinator.Feed, out *printer, early func([]results.Result)) (*journal.Outcome, error) {
	var glimpses <-chan coordinator.Glimpse
	if out.watcher.Output != nil {
		var stop func()
		glimpses, stop = feed.Follow()
		defer stop()
	}
	var seen coordinator.View
	for {
		view, changed := feed.View()
		out.progress(view.Progress)
		for _, text := range view.Notices[len(seen.Notices):] {
			out.notice(text)
		}
		var brought []results.Result
		for _, ended := range view.Ended[len(seen.Ended):] {
			brought = append(brought, ended.Results...)
		}
		if len(brought) > 0 && view.Outcome == nil {
			early(brought)
		}
		for _, ended := range view.Ended[len(seen.Ended):] {
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			out.add(ended.Task)
		}
		if seen = view; view.Closed {
			return view.Outcome, nil
		}
		select {
		case <-changed:
		case g := <-glimpses:
			out.glimpse(g)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// verdict is nil for a job that succeeded.
func verdict(outcome *journal.Outcome) error {
	switch {
	case outcome.State == jobs.Done:
		return nil
	case outcome.State == jobs.Cancelled:
		return jobs.ErrCancelled
	case outcome.NoPeer:
		return fmt.Errorf("%w: %s", jobs.ErrNoPeer, outcome.Reason)
	case outcome.Reason != "":
		return errors.New(outcome.Reason)
	}
	return jobs.ErrTaskFailed
}
