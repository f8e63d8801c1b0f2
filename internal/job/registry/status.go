package registry

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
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
	Open        bool                `json:"open"`
	Delivered   bool                `json:"delivered"`
	// Unwritten counts the results that wait to be delivered, and WriteError says why the last try at that failed.
	Unwritten  int    `json:"unwritten,omitzero"`
	WriteError string `json:"write_error,omitempty"`
	// Cancelled counts the tasks that were given up, and Peers ran those that were not cached.
	Cancelled   int      `json:"cancelled"`
	Peers       []string `json:"peers"`
	StdoutBytes int64    `json:"stdout_bytes"`
	// LastEnded is when the last task did.
	LastEnded time.Time `json:"last_ended,omitzero"`
	// CancelledAt is when the founder or an admin cancelled it.
	CancelledAt time.Time `json:"cancelled_at,omitzero"`
	// Checkpoints says that some task has made one.
	Checkpoints bool `json:"checkpoints,omitzero"`
	// Files has the first few of each fate.
	Files      []File       `json:"files"`
	FileCounts map[Fate]int `json:"file_counts"`
}

// Took is the job's time so far. It leaves out the time that a detached job's outcome waited for its submitter.
func (s *Status) Took(now time.Time) time.Duration {
	took := max(cmp.Or(s.Ended, now).Sub(s.Submitted), 0)
	if len(s.Keepers) > 0 && (s.State == jobs.Done || s.State == jobs.Failed) && s.LastEnded.After(s.Submitted) {
		return min(s.LastEnded.Sub(s.Submitted), took)
	}
	if s.CancelledAt.After(s.Submitted) {
		return min(s.CancelledAt.Sub(s.Submitted), took)
	}
	return took
}

// Paged reports whether [Registry.Files] lists a fate. It lacks what a failed delivery wrote, and what only a keeper knows.
func (s *Status) Paged(fate Fate) bool {
	return (fate != Result || s.Delivered) && (fate != Intermediate || !s.Ended.IsZero())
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
	s := &Status{Summary: header.Summary, Coordinator: outcome.Coordinator, Steps: outcome.Steps, After: outcome.After,
		Open: header.Open, Delivered: header.Delivered && !header.Calls, Cancelled: totals.Cancelled, Peers: append([]string{}, totals.Peers...),
		StdoutBytes: totals.StdoutBytes, LastEnded: totals.LastEnded, Checkpoints: totals.Checkpoints, Files: []File{}, FileCounts: map[Fate]int{}}
	if signed := j.r.orderFor(j.id); signed != nil && s.CancelledBy != "" {
		given, _ := signed.Peek() // it was checked when it came
		s.CancelledAt = given.At
	}
	if s.State, s.Error = outcome.State, outcome.Reason; header.Delivered {
		written = &totals.Results
	} else {
		s.Unwritten, s.WriteError = totals.Results.Count, header.WriteError
	}
	for _, list := range []struct {
		fate   Fate
		sample *journal.Sample
	}{{Result, written}, {Intermediate, &totals.Intermediates}} {
		if list.sample != nil {
			s.Files, s.FileCounts[list.fate] = append(s.Files, filesOf(list.sample.First, list.fate)...), list.sample.Count
		}
	}
	if !header.Summary.Ended.IsZero() && totals.Results.Count == 0 { // nothing was moved, and the journal need not be waited for
		return s, nil
	}
	count := func(file File) bool {
		if s.FileCounts[file.Fate]++; s.FileCounts[file.Fate] <= journal.SampleSize {
			s.Files = append(s.Files, file)
		}
		return true
	}
	return s, errors.Join(j.eachMoved(SetAside, "", count), j.eachMoved(Removed, "", count))
}

func filesOf(paths []string, fate Fate) (files []File) {
	for _, path := range paths {
		files = append(files, File{Path: path, Fate: fate})
	}
	return files
}

// eachMoved tells of what delivery has set aside, or removed, from a path on.
func (j *job) eachMoved(fate Fate, first string, use func(File) bool) error {
	if fate == Removed {
		return j.folder().Removed(first, func(name string) bool { return use(File{Path: name, Fate: fate}) })
	}
	return j.folder().SetAside(first, func(from, to string) bool { return use(File{Path: from, Fate: fate, To: to}) })
}

// Files returns a page of what has become of a job's paths. next is empty at the end.
func (r *Registry) Files(ctx context.Context, name, cursor string) (files []File, next string, err error) {
	err = r.with(ctx, name, func(_ context.Context, j *job) error {
		fates := []Fate{Result, Intermediate, SetAside, Removed}
		fate, encoded, _ := strings.Cut(cmp.Or(cursor, string(Result)), ".")
		place, err := hex.DecodeString(encoded)
		list := slices.Index(fates, Fate(fate))
		if err != nil || list < 0 {
			return badCursor(cursor)
		}
		for from := string(place); list < len(fates) && err == nil; list, from = list+1, "" {
			if files, from, err = j.filePage(fates[list], from); len(files) > 0 {
				next = fmt.Sprintf("%s.%x", fates[list], from)
				break
			}
		}
		return err
	})
	return files, next, err
}

// filePage reads the files of one fate from a place on, which is a path or a page's number, and returns the next place.
func (j *job) filePage(fate Fate, from string) (files []File, next string, err error) {
	if fate == SetAside || fate == Removed {
		err = j.eachMoved(fate, from, func(file File) bool {
			files, next = append(files, file), cmp.Or(file.To, file.Path)+"\x00"
			return len(files) < journal.PageRows
		})
		return files, next, err
	}
	page, err := strconv.Atoi(cmp.Or(from, "0"))
	if err != nil || page < 0 || page > jobs.MaxTasks {
		return nil, "", badCursor(from)
	}
	log, err := j.log()
	switch header := j.snapshot(); {
	case err != nil:
	case fate == Result && header.Delivered:
		var results []journal.Result
		results, err = log.Results().Page(page)
		for _, result := range results {
			files = append(files, File{Path: result.File.Entry.Path, Fate: fate})
		}
	case fate == Intermediate && !header.Summary.Ended.IsZero():
		var paths []string
		paths, err = log.Intermediates().Page(page)
		files = filesOf(paths, fate)
	}
	return files, strconv.Itoa(page + 1), err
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
	files := slices.DeleteFunc(slices.Clone(status.Files), func(file File) bool { return status.Paged(file.Fate) })
	for cursor, more := "", true; more && err == nil; more = cursor != "" {
		var page []File
		page, cursor, err = r.Files(ctx, status.ID, cursor)
		files = append(files, slices.DeleteFunc(page, func(file File) bool { return !status.Paged(file.Fate) })...)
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
