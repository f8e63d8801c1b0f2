package server

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"slices"

	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

// The arguments and answers of the routes for jobs.
type (
	Submission struct {
		Posted
		// Dir is the folder that the job's paths start from.
		Dir          string   `json:"dir"`
		ResultsDir   string   `json:"results_dir"`
		Open         bool     `json:"open"`
		Live         bool     `json:"live"`
		Attach       bool     `json:"attach"`
		KeepAll      bool     `json:"keep_all"`
		Resume       bool     `json:"resume"`
		Redo         []string `json:"redo"`
		Detach       bool     `json:"detach"`
		WaitForPeers bool     `json:"wait_for_peers"`
		KeepOrder    bool     `json:"keep_order"`
		Tag          bool     `json:"tag"`
		// Priority takes the place of the job's own.
		Priority *int `json:"priority"`
	}
	Addition struct {
		Ref
		Posted
	}
	// Selection names some tasks of a job.
	Selection struct {
		Ref
		Step string  `json:"step,omitempty"`
		Item *string `json:"item,omitempty"`
	}
	TaskQuery struct {
		Selection
		State  jobs.State `json:"state"`
		Brief  bool       `json:"brief"`
		Cursor string     `json:"cursor"`
	}
	TaskPage struct {
		Tasks []jobs.TaskReport `json:"tasks"`
		Next  string            `json:"next,omitempty"`
	}
	FileQuery struct {
		Ref
		Cursor string `json:"cursor"`
	}
	FilePage struct {
		Files []registry.File `json:"files"`
		Next  string          `json:"next,omitempty"`
	}
	Following struct {
		Ref
		Cursor string `json:"cursor,omitempty"`
		Quiet  bool   `json:"quiet,omitempty"`
		Live   bool   `json:"live,omitempty"`
	}
	Debugging struct {
		Selection
		Dir string `json:"dir"`
	}
)

// The routes for jobs.
var (
	Jobs = route("GET /v1/jobs", Page, func(ctx context.Context, c Call, _ None) ([]jobs.Summary, error) {
		return c.Registry().Jobs(ctx)
	})
	Submit = route("POST /v1/jobs", Owner, func(ctx context.Context, c Call, s Submission) (jobs.Summary, error) {
		return submitTo(ctx, c.Registry().Submit, s)
	})
	Plan = route("POST /v1/plan", Owner, func(ctx context.Context, c Call, s Submission) (registry.Plan, error) {
		return submitTo(ctx, c.Registry().Plan, s)
	})
	Packings = route("GET /v1/packings", Owner, func(_ context.Context, c Call, _ None) ([]registry.Packing, error) {
		return c.Registry().Packings(), nil
	})
	Job = route("GET /v1/jobs/{id}", Page, func(ctx context.Context, c Call, job Ref) (*registry.Status, error) {
		return c.Registry().Status(ctx, job.ID)
	})
	Add = route("POST /v1/jobs/{id}/steps", Owner, func(ctx context.Context, c Call, a Addition) (None, error) {
		return None{}, c.Registry().Add(ctx, a.ID, a.Job)
	})
	Finish = route("POST /v1/jobs/{id}/finish", Owner, func(ctx context.Context, c Call, job Ref) (None, error) {
		return None{}, c.Registry().Finish(ctx, job.ID)
	})
	Cancel = route("POST /v1/jobs/{id}/cancel", Page, func(ctx context.Context, c Call, job Ref) (None, error) {
		return None{}, c.Registry().Cancel(ctx, job.ID)
	})
	Why = route("GET /v1/jobs/{id}/why", Page, func(ctx context.Context, c Call, job Ref) ([]jobs.Hold, error) {
		return c.Registry().Why(ctx, job.ID)
	})
	Tasks = route("GET /v1/jobs/{id}/tasks", Owner, func(ctx context.Context, c Call, q TaskQuery) (page TaskPage, err error) {
		if !slices.Contains([]jobs.State{"", jobs.Waiting, jobs.Running, jobs.Done, jobs.Failed, jobs.Skipped, jobs.Cancelled}, q.State) {
			return page, badRequest("%q is not a state", q.State)
		}
		page.Tasks, page.Next, err = c.Registry().Tasks(ctx, q.ID, registry.Query{Step: q.Step, Item: q.Item, State: q.State, Brief: q.Brief}, q.Cursor)
		return page, err
	})
	Files = route("GET /v1/jobs/{id}/files", Owner, func(ctx context.Context, c Call, q FileQuery) (page FilePage, err error) {
		page.Files, page.Next, err = c.Registry().Files(ctx, q.ID, q.Cursor)
		return page, err
	})
	Events = route("GET /v1/jobs/{id}/events", Owner, func(ctx context.Context, c Call, f Following) (Event, error) {
		return c.follow(ctx, f, false)
	})
	Wait = route("POST /v1/jobs/{id}/wait", Owner, func(ctx context.Context, c Call, f Following) (Event, error) {
		return c.follow(ctx, f, true)
	})
	Output = route("GET /v1/jobs/{id}/output", Owner, func(ctx context.Context, c Call, s Selection) (Event, error) {
		return c.end(nil, c.Registry().Output(ctx, s.ID, registry.Query{Step: s.Step, Item: s.Item}, c.sendOutput))
	})
	Debug = route("POST /v1/jobs/{id}/debug", Owner, func(ctx context.Context, c Call, d Debugging) (registry.Debugged, error) {
		if err := absolute("dir", d.Dir); err != nil {
			return registry.Debugged{}, err
		}
		return c.Registry().Debug(ctx, d.ID, registry.Query{Step: d.Step, Item: d.Item}, d.Dir)
	})
)

// absolute refuses a path that would start from the daemon's working folder.
func absolute(argument, path string) error {
	if !filepath.IsAbs(path) {
		return badRequest("%s must be an absolute path, not %q", argument, path)
	}
	return nil
}

func submitTo[Out any](ctx context.Context, take func(context.Context, *jobs.Job, registry.Options) (Out, error), s Submission) (out Out, err error) {
	if err := cmp.Or(absolute("dir", s.Dir), absolute("results_dir", cmp.Or(s.ResultsDir, s.Dir))); err != nil {
		return out, err
	}
	if s.Job.Dir = s.Dir; s.Priority != nil {
		s.Job.Priority = *s.Priority
	}
	return take(ctx, s.Job, registry.Options{Redo: s.Redo, Open: s.Open, Live: s.Live, Attach: s.Attach, Options: jobs.Options{Dir: s.ResultsDir, KeepAll: s.KeepAll,
		Resume: s.Resume, Detach: s.Detach, WaitForPeers: s.WaitForPeers, KeepOrder: s.KeepOrder, Tag: s.Tag}})
}

func (c Call) follow(ctx context.Context, f Following, deliver bool) (Event, error) {
	c.events.prompt = true
	// Waking the client for a cursor that follows only quiet tasks would slow a job of many small ones.
	told := false
	tell := func(e Event) {
		told = true
		c.events.send(e)
	}
	following := registry.Following{Deliver: deliver, Quiet: f.Quiet, From: f.Cursor,
		Reached: func(cursor string) {
			if told && cursor != "" {
				told = false
				c.events.send(Event{Cursor: cursor})
			}
		},
		Watcher: jobs.Watcher{
			Stdout:   chunks(func(p []byte) { tell(Event{Stdout: p}) }),
			Task:     func(task jobs.TaskReport) { tell(Event{Task: &task}) },
			Progress: c.events.progress(),
			Notice:   func(text string) { c.events.send(Event{Notice: text}) },
		}}
	if f.Live {
		following.Output = func(o jobs.Output) { tell(Event{Live: new(Live(o))}) }
	}
	return c.end(c.Registry().Follow(ctx, f.ID, following))
}

func (c Call) sendOutput(task jobs.TaskReport, stdout, stderr io.Reader) error {
	err := c.sendPrinted(stdout, stderr)
	if task.Stderr = ""; err == nil {
		c.events.send(Event{Task: &task})
	}
	return err
}
