package registry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/results"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// Logs tells a watcher of the tasks that have ended so far or, if it takes output, follows the job to its end.
func (r *Registry) Logs(ctx context.Context, name string, watcher jobs.Watcher) error {
	return r.with(ctx, name, func(ctx context.Context, j *job) error {
		out, err := j.newPrinter(Following{Watcher: watcher})
		if err != nil {
			return err
		}
		if watcher.Output != nil {
			defer j.watch()()
			_, err = j.relay(ctx, out, nil)
		} else {
			err = j.eachEnded(ctx, Query{}, func(t journal.Task) error {
				out.tell(t, true)
				return nil
			})
		}
		return errors.Join(err, out.finish())
	})
}

// Output gives the whole stdout and stderr of each task that a query picks, and that has ended.
func (r *Registry) Output(ctx context.Context, name string, q Query, use func(_ jobs.TaskReport, stdout, stderr io.Reader) error) error {
	return r.with(ctx, name, func(ctx context.Context, j *job) error {
		q.Brief = false
		return j.eachEnded(ctx, q, func(t journal.Task) error {
			stdout, err := r.open(t.Stdout)
			if err != nil {
				return cannotPrint(t, err)
			}
			defer stdout.Close()
			stderr := r.openStderr(t)
			defer stderr.Close()
			if j.snapshot().Tag {
				stdout, stderr = tagged(stdout, t.Report.Item), tagged(stderr, t.Report.Item)
				defer stdout.Close()
				defer stderr.Close()
			}
			return use(t.Report, stdout, stderr)
		})
	})
}

// eachEnded calls use with what the task printed in this peer's store.
func (j *job) eachEnded(ctx context.Context, q Query, use func(journal.Task) error) error {
	found := q.Step == "" && q.Item == nil
	err := j.eachTask(ctx, q, func(page []journal.Task, where peer.ID) error {
		pin := j.r.Store.NewPin()
		defer pin.Release()
		for _, t := range page {
			if found = true; t.Report.State != jobs.Done && t.Report.State != jobs.Failed && t.Report.State != jobs.Skipped {
				continue
			}
			if where != j.r.self {
				_ = j.r.fetch(ctx, pin, bulkOf([]task.File{t.Stdout, {Entry: t.WholeStderr}}), where) // reading tells what is missing
			}
			if err := cmp.Or(context.Cause(ctx), use(t)); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && !found {
		return j.noSuchTask(q)
	}
	return err
}

func (j *job) noSuchTask(q Query) error {
	text := fmt.Sprintf("job %s has no %s", j.id, strings.TrimSpace(string(q.State)+" task"))
	if q.Step != "" {
		text += fmt.Sprintf(" of a step %q", q.Step)
	}
	if q.Item != nil {
		text += fmt.Sprintf(" with the item %q", *q.Item)
	}
	return &jobs.Error{Message: text, Remedy: "list its tasks with: submit status --json " + j.id}
}

func cannotPrint(t journal.Task, err error) error {
	return fmt.Errorf("cannot print the stdout of step %q: %w", t.Report.Step, results.ExplainLoss(err))
}

func (r *Registry) open(file task.File) (io.ReadCloser, error) {
	if file.Inline() {
		return io.NopCloser(bytes.NewReader(file.Data)), nil
	}
	return r.Store.Open(file.Entry.CID)
}

// openStderr gives the end that the journal has, if the whole is gone.
func (r *Registry) openStderr(t journal.Task) io.ReadCloser {
	if t.WholeStderr.CID.Defined() {
		if whole, err := r.Store.Open(t.WholeStderr.CID); err == nil {
			return whole
		}
	}
	text := t.Report.Stderr
	if lost := t.Report.StderrBytes - int64(len(text)); lost > 0 {
		text = fmt.Sprintf("[the first %d bytes of this stderr are no longer kept]\n", lost) + text
	} else if t.WholeStderr == (blocks.Entry{}) && len(text) == task.MaxStderr {
		text = "[this stderr may be cut: the task's peer runs a release that sends only its last 16 KiB]\n" + text
	}
	return io.NopCloser(strings.NewReader(text))
}

// expandStderr gives a report as much of the end of the stderr as reports show.
func (r *Registry) expandStderr(t *journal.Task) {
	size := t.WholeStderr.Size
	if int64(len(t.Report.Stderr)) >= min(size, task.MaxStderr) {
		return
	}
	whole, err := r.Store.Open(t.WholeStderr.CID)
	if err != nil {
		return
	}
	defer whole.Close()
	end := make([]byte, min(size, task.MaxStderr))
	if _, err = io.CopyN(io.Discard, whole, size-int64(len(end))); err == nil {
		if _, err = io.ReadFull(whole, end); err == nil {
			t.Report.Stderr = string(end)
		}
	}
}

func tagged(text io.Reader, tag string) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		_, err := io.Copy(&tagger{w: writer, tag: tag}, text)
		writer.CloseWithError(err)
	}()
	return reader
}
