package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/moyai-net/moyai/internal/cli/advice"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

const (
	shortList = 8
	longList  = 50
)

// summary says how a job stands, what it has written and what failed.
func (v voice) summary(ctx context.Context, conn *session.Session, s *registry.Status) string {
	lines := []string{headline(s)}
	list := func(fate registry.Fate, heading string, limit int) {
		var paths []string
		for _, file := range s.Files {
			if file.Fate == fate && file.To != "" {
				paths = append(paths, file.Path+" as "+file.To)
			} else if file.Fate == fate {
				paths = append(paths, file.Path)
			}
		}
		if len(paths) > 0 {
			lines = append(lines, heading+": "+terminal.FewOf(paths, s.FileCounts[fate], limit))
		}
	}
	list(registry.Result, "results"+resultsFolder(s.Dir), shortList)
	list(registry.SetAside, "yours, changed or in a result's way, and set aside", longList)
	list(registry.Removed, "removed, since the job's folders no longer have them", shortList)
	list(registry.Intermediate, "intermediates, not brought back (see --keep-all)", shortList)
	return strings.Join(append(lines, v.failures(ctx, conn, s)...), "\n  ")
}

// failures names the first failed items of each step, and explains those of commands that work in a shell.
func (v voice) failures(ctx context.Context, conn *session.Session, s *registry.Status) (lines []string) {
	var hints []string
	var debug string
	for _, step := range s.Steps {
		if step.Failed == 0 {
			continue
		}
		var items []string
		hint, asked := "", 0
		for task, err := range conn.Tasks(ctx, s.ID, registry.Query{Step: step.Name, State: jobs.Failed}) {
			if err != nil {
				lines = append(lines, "cannot list what failed: "+err.Error())
				break
			}
			if asked++; hint == "" && asked <= shortList {
				hint = advice.Failure(cmp.Or(v.spec, &jobs.Job{Dir: s.Dir}), task)
			}
			if debug == "" && task.Peer != "" && !v.throwAway {
				debug = v.command("debug", task.Step, task.Item)
			}
			if task.Item != "" {
				if items = append(items, task.Item); len(items) == longList {
					break
				}
			}
		}
		if hint != "" {
			hints = append(hints, "hint: "+terminal.Clean(hint))
		}
		if name := terminal.Clean(step.Name); len(items) > 0 {
			lines = append(lines, "failed items of "+name+": "+terminal.FewOf(items, step.Failed, longList))
		} else {
			lines = append(lines, "failed step: "+name)
		}
	}
	lines = append(lines, hints...)
	if debug != "" {
		lines = append(lines, "to get a failed task's folder: "+debug+" DIR")
	}
	return lines
}

func totalOf(s *registry.Status) jobs.StepProgress {
	total := jobs.StepProgress{Planned: true}
	for _, step := range s.Steps {
		total.Total += step.Total
		total.Done += step.Done
		total.Cached += step.Cached
		total.Running += step.Running
		total.Failed += step.Failed
		total.Skipped += step.Skipped
	}
	return total
}

func headline(s *registry.Status) string {
	state := stateOf(s.Summary)
	if s.State == jobs.Cancelled && s.CancelledBy != "" {
		state += " by " + terminal.Clean(s.CancelledBy)
	}
	text := fmt.Sprintf("job %s (%s) %s after %s: %s", s.ID, terminal.Clean(s.Name), state, terminal.Duration(s.Took(time.Now())), terminal.Counts(totalOf(s)))
	if s.Cancelled > 0 && s.State != jobs.Cancelled {
		text += ", " + terminal.Count(s.Cancelled, "task") + " given up"
	}
	if len(s.Peers) > 0 {
		text += ", on " + terminal.Few(s.Peers, shortList)
	}
	if s.Priority != 0 {
		text += fmt.Sprintf("; priority %d", s.Priority)
	}
	return text
}

func stateOf(job jobs.Summary) string {
	if job.Held && (job.State == jobs.Waiting || job.State == jobs.Running) {
		return "held"
	}
	return string(job.State)
}

func elapsed(job jobs.Summary) time.Duration {
	if job.Ended.IsZero() {
		return max(0, time.Since(job.Submitted))
	}
	return max(0, job.Ended.Sub(job.Submitted))
}

// resultsFolder says where results lie as seen from here, and nothing if they lie here.
func resultsFolder(dir string) string {
	if here, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(here, dir); err == nil && filepath.IsLocal(relative) {
			dir = relative
		}
	}
	if dir == "." {
		return ""
	}
	return " in " + terminal.Clean(dir)
}
