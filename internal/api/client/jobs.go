package client

import (
	"context"
	"io"
	"iter"
	"slices"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

func submission(job *jobs.Job, o registry.Options) server.Submission {
	return server.Submission{Posted: server.Posted{Job: job}, Dir: job.Dir, ResultsDir: o.Dir, Open: o.Open, Live: o.Live, Attach: o.Attach, KeepAll: o.KeepAll,
		Resume: o.Resume, Redo: o.Redo, Detach: o.Detach, WaitForPeers: o.WaitForPeers, KeepOrder: o.KeepOrder, Tag: o.Tag}
}

func selection(job string, q registry.Query) server.Selection {
	return server.Selection{Ref: server.Ref{ID: job}, Step: q.Step, Item: q.Item}
}

func (c *Client) Plan(ctx context.Context, job *jobs.Job, options registry.Options) (registry.Plan, error) {
	return call(ctx, c, server.Plan, submission(job, options))
}

func (c *Client) Submit(ctx context.Context, job *jobs.Job, options registry.Options) (jobs.Summary, error) {
	return call(ctx, c, server.Submit, submission(job, options))
}

func (c *Client) Packings(ctx context.Context) ([]registry.Packing, error) {
	return call(ctx, c, server.Packings, server.None{})
}

func (c *Client) Cancel(ctx context.Context, job string) error {
	return errorOf(call(ctx, c, server.Cancel, server.Ref{ID: job}))
}

func (c *Client) Jobs(ctx context.Context) ([]jobs.Summary, error) {
	return call(ctx, c, server.Jobs, server.None{})
}

func (c *Client) Status(ctx context.Context, job string) (*registry.Status, error) {
	return call(ctx, c, server.Job, server.Ref{ID: job})
}

func (c *Client) Why(ctx context.Context, job string) ([]jobs.Hold, error) {
	return call(ctx, c, server.Why, server.Ref{ID: job})
}

func (c *Client) Debug(ctx context.Context, job string, q registry.Query, dir string) (registry.Debugged, error) {
	return call(ctx, c, server.Debug, server.Debugging{Selection: selection(job, q), Dir: dir})
}

// Tasks lists the tasks that match, and holds one page of them at a time.
func (c *Client) Tasks(ctx context.Context, job string, q registry.Query) iter.Seq2[jobs.TaskReport, error] {
	return Pages(func(cursor string) ([]jobs.TaskReport, string, error) {
		page, err := call(ctx, c, server.Tasks, server.TaskQuery{Selection: selection(job, q), State: q.State, Brief: q.Brief, Cursor: cursor})
		return page.Tasks, page.Next, err
	})
}

// Files lists a job's files, as [Client.Tasks] does its tasks.
func (c *Client) Files(ctx context.Context, job string) iter.Seq2[registry.File, error] {
	return Pages(func(cursor string) ([]registry.File, string, error) {
		page, err := call(ctx, c, server.Files, server.FileQuery{Ref: server.Ref{ID: job}, Cursor: cursor})
		return page.Files, page.Next, err
	})
}

// Pages joins pages of rows. An error ends it.
func Pages[Row any](read func(cursor string) (rows []Row, next string, err error)) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for cursor := ""; ; {
			rows, next, err := read(cursor)
			if err != nil {
				yield(*new(Row), err)
				return
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
			if cursor = next; next == "" {
				return
			}
		}
	}
}

func (c *Client) Follow(ctx context.Context, job string, f registry.Following) (*registry.Status, error) {
	route := server.Events
	if f.Deliver {
		route = server.Wait
	}
	following := server.Following{Ref: server.Ref{ID: job}, Cursor: f.From, Quiet: f.Quiet, Live: f.Output != nil}
	var steps []jobs.StepProgress
	places := map[string]int{}
	return stream(ctx, c, route, following, func(e server.Event) (err error) {
		switch {
		case e.Stdout != nil && f.Stdout != nil:
			_, err = f.Stdout.Write(e.Stdout)
		case e.Task != nil && f.Task != nil:
			f.Task(*e.Task)
		case e.Progress != nil && f.Progress != nil:
			for _, step := range e.Progress {
				if at, known := places[step.Name]; known {
					steps[at] = step
				} else {
					places[step.Name], steps = len(steps), append(steps, step)
				}
			}
			f.Progress(slices.Clone(steps))
		case e.Live != nil && f.Output != nil:
			f.Output(jobs.Output(*e.Live))
		case e.Notice != "" && f.Notice != nil:
			f.Notice(e.Notice)
		case e.Cursor != "" && f.Reached != nil:
			f.Reached(e.Cursor)
		}
		return err
	})
}

// Output writes the whole stdout and stderr of each ended task that matches, and then tells of the task.
func (c *Client) Output(ctx context.Context, job string, q registry.Query, stdout, stderr io.Writer, tell func(jobs.TaskReport)) error {
	return errorOf(stream(ctx, c, server.Output, selection(job, q), func(e server.Event) (err error) {
		switch {
		case e.Stdout != nil:
			_, err = stdout.Write(e.Stdout)
		case e.Stderr != nil:
			_, err = stderr.Write(e.Stderr)
		case e.Task != nil:
			tell(*e.Task)
		}
		return err
	}))
}
