package registry

import (
	"context"
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/jobs"
)

// Status is how a job stands. It does not grow with the job's tasks or files.
type Status struct {
	jobs.Summary
	Coordinator string              `json:"coordinator"`
	Steps       []jobs.StepProgress `json:"steps"`
	After       map[string][]string `json:"after,omitempty"`
	// Error says why the job ended before its tasks did.
	Error     string `json:"error,omitempty"`
	Open      bool   `json:"open"`
	Delivered bool   `json:"delivered"`
	// Cancelled counts the tasks that were given up, and Peers ran those that were not cached.
	Cancelled   int      `json:"cancelled"`
	Peers       []string `json:"peers"`
	StdoutBytes int64    `json:"stdout_bytes"`
	// LastEnded is when the last task did.
	LastEnded time.Time `json:"last_ended,omitzero"`
	// Files has the first few of each fate.
	Files      []File       `json:"files"`
	FileCounts map[Fate]int `json:"file_counts"`
}

// Fate is what became of a path.
type Fate string

// A Result is listed once it has been written.
const (
	Result       Fate = "result"
	Intermediate Fate = "intermediate"
	SetAside     Fate = "set_aside"
	Removed      Fate = "removed"
)

// File is a path in a job's folder.
type File struct {
	Path string `json:"path"`
	Fate Fate   `json:"fate"`
	// To is where what was set aside went.
	To string `json:"to,omitempty"`
}

// Status describes a job as it stands.
func (r *Registry) Status(ctx context.Context, name string) (status *Status, err error) {
	err = r.with(ctx, name, func(ctx context.Context, j *job) error {
		answer, _, err := j.inquire(ctx, question{})
		if err == nil {
			status, err = j.statusOf(answer.Outcome, nil)
		}
		return err
	})
	return status, err
}

// statusOf takes the results that have been written, if those may not be all.
func (j *job) statusOf(outcome *journal.Outcome, written *journal.Sample) (*Status, error) {
	header, totals := j.snapshot(), outcome.Totals
	s := &Status{Summary: header.Summary, Coordinator: outcome.Coordinator, Steps: outcome.Steps, After: outcome.After, Error: outcome.Reason,
		Open: header.Open, Delivered: header.Delivered && !header.Calls, Cancelled: totals.Cancelled, Peers: append([]string{}, totals.Peers...),
		StdoutBytes: totals.StdoutBytes, LastEnded: totals.LastEnded, Files: []File{}, FileCounts: map[Fate]int{}}
	if s.State = outcome.State; header.Delivered {
		written = &totals.Results
	}
	for _, list := range []struct {
		fate   Fate
		sample *journal.Sample
	}{{Result, written}, {Intermediate, &totals.Intermediates}} {
		if list.sample != nil {
			s.Files, s.FileCounts[list.fate] = append(s.Files, filesOf(list.sample.First, list.fate)...), list.sample.Count
		}
	}
	if header.Summary.Ended.IsZero() || totals.Results.Count > 0 { // otherwise nothing was moved, and the journal need not be waited for
		moved, err := j.moved()
		for _, file := range moved {
			if s.FileCounts[file.Fate]++; s.FileCounts[file.Fate] <= journal.SampleSize {
				s.Files = append(s.Files, file)
			}
		}
		return s, err
	}
	return s, nil
}

func filesOf(paths []string, fate Fate) (files []File) {
	for _, path := range paths {
		files = append(files, File{Path: path, Fate: fate})
	}
	return files
}

// moved lists what delivery has set aside and removed.
func (j *job) moved() (files []File, err error) {
	var report jobs.Report
	err = j.folder().Describe(&report)
	for _, move := range report.SetAside {
		files = append(files, File{Path: move.From, Fate: SetAside, To: move.To})
	}
	return append(files, filesOf(report.Removed, Removed)...), err
}

// Files returns a page of what has become of a job's paths. next is empty at the end.
func (r *Registry) Files(ctx context.Context, name, cursor string) (files []File, next string, err error) {
	err = r.with(ctx, name, func(_ context.Context, j *job) error {
		list, page := 0, 0
		if _, err := fmt.Sscanf(cursor, "%d.%d", &list, &page); cursor != "" && (err != nil || list < 0 || page < 0 || page > jobs.MaxTasks) {
			return badCursor(cursor)
		}
		log, err := j.log()
		for ; list < 3 && err == nil; list, page = list+1, 0 {
			if files, err = j.filePage(log, list, page); len(files) > 0 {
				next = fmt.Sprintf("%d.%d", list, page+1)
				break
			}
		}
		return err
	})
	return files, next, err
}

// filePage reads the lists of results, of intermediates, and of what was moved.
func (j *job) filePage(log *journal.Log, list, page int) (files []File, _ error) {
	switch header := j.snapshot(); {
	case list == 0 && header.Delivered:
		results, err := log.Results().Page(page)
		for _, result := range results {
			files = append(files, File{Path: result.File.Entry.Path, Fate: Result})
		}
		return files, err
	case list == 1 && !header.Summary.Ended.IsZero():
		paths, err := log.Intermediates().Page(page)
		return filesOf(paths, Intermediate), err
	case list == 2:
		moved, err := j.moved()
		moved = moved[min(page*journal.PageRows, len(moved)):]
		return moved[:min(len(moved), journal.PageRows)], err
	}
	return nil, nil
}

// Report puts all pages of a job in one value, for a Go program that asks for that.
func (r *Registry) Report(ctx context.Context, status *Status) (*jobs.Report, error) {
	report := &jobs.Report{Summary: status.Summary, Coordinator: status.Coordinator, Steps: status.Steps, After: status.After, Tasks: []jobs.TaskReport{}}
	err := r.with(ctx, status.ID, func(ctx context.Context, j *job) error {
		return j.eachTask(ctx, Query{}, func(page []journal.Task, _ peer.ID) error {
			for _, t := range page {
				report.Tasks = append(report.Tasks, t.Report)
			}
			return nil
		})
	})
	files, cursor := status.Files, ""
	if status.Delivered && err == nil {
		files = nil
		for more := true; more && err == nil; more = cursor != "" {
			var page []File
			page, cursor, err = r.Files(ctx, status.ID, cursor)
			files = append(files, page...)
		}
	}
	for _, file := range files {
		switch file.Fate {
		case Result:
			report.Results = append(report.Results, file.Path)
		case Intermediate:
			report.Intermediates = append(report.Intermediates, file.Path)
		case SetAside:
			report.SetAside = append(report.SetAside, jobs.Move{From: file.Path, To: file.To})
		case Removed:
			report.Removed = append(report.Removed, file.Path)
		}
	}
	return report, err
}
