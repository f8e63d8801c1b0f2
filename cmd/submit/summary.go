package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/jobs"
)

const (
	shortList   = 8
	longList    = 50
	stderrLines = 20
)

// newWatcher prints what tasks print, and how they fail.
func newWatcher(env *session.Env, stdout io.Writer) jobs.Watcher {
	return jobs.Watcher{
		Stdout: stdout,
		Notice: func(text string) { env.Warn("%s", text) },
		Task: func(task jobs.TaskReport) {
			if task.State == jobs.Failed {
				env.Fail("%s", describeFailure(task))
			} else if task.Stderr != "" {
				env.Say("%s", task.Stderr)
			}
		},
	}
}

func describeFailure(task jobs.TaskReport) string {
	text := fmt.Sprintf("step %q", task.Step)
	if task.Item != "" {
		text += fmt.Sprintf(", item %q,", task.Item)
	}
	text += " failed"
	if task.Peer != "" {
		text += " on " + terminal.Clean(task.Peer)
	}
	exit := fmt.Sprintf("exit status %d", task.Exit)
	if task.Exit != 0 && !strings.Contains(task.Error, exit) {
		text += " with " + exit
	}
	if task.Attempts > 1 {
		text += fmt.Sprintf(" (tried %d times)", task.Attempts)
	}
	if task.Error != "" {
		text += ": " + strings.TrimSpace(terminal.Indent("  ", task.Error))
	}
	if stderr := strings.TrimRight(task.Stderr, "\r\n"); stderr != "" && stderr != task.Error {
		lines := strings.Split(terminal.Indent("  | ", stderr), "\n")
		text += "\n" + strings.Join(lines[max(0, len(lines)-stderrLines):], "\n")
	}
	return text
}

// summary says how a job stands, what it has written and what failed.
func summary(r *jobs.Report) string {
	lines := []string{headline(r)}
	if len(r.Results) > 0 {
		lines = append(lines, "results"+resultsFolder(r.Dir)+": "+terminal.Few(r.Results, shortList))
	}
	if len(r.SetAside) > 0 {
		var moves []string
		for _, move := range r.SetAside {
			moves = append(moves, move.From+" as "+move.To)
		}
		lines = append(lines, "yours, changed or in a result's way, and set aside: "+terminal.Few(moves, longList))
	}
	if len(r.Removed) > 0 {
		lines = append(lines, "removed, since the job's folders no longer have them: "+terminal.Few(r.Removed, shortList))
	}
	if len(r.Intermediates) > 0 {
		lines = append(lines, "intermediates, not brought back (see --keep-all): "+terminal.Few(r.Intermediates, shortList))
	}
	failed := map[string][]string{}
	for _, task := range r.Tasks {
		if task.State == jobs.Failed && task.Item != "" {
			failed[task.Step] = append(failed[task.Step], task.Item)
		}
	}
	for _, step := range r.Steps {
		switch name := terminal.Clean(step.Name); {
		case len(failed[step.Name]) > 0:
			lines = append(lines, "failed items of "+name+": "+terminal.Few(failed[step.Name], longList))
		case step.Failed > 0:
			lines = append(lines, "failed step: "+name)
		}
	}
	return strings.Join(append(lines, hints(r)...), "\n  ")
}

// hints explains the failures of commands that work in a shell.
func hints(r *jobs.Report) (lines []string) {
	const brokenPipe = 141
	var missing, cut bool
	for _, task := range r.Tasks {
		if task.State == jobs.Failed {
			missing = missing || strings.Contains(strings.ToLower(task.Stderr), "no such file or directory")
			cut = cut || task.Exit == brokenPipe
		}
	}
	if missing {
		lines = append(lines, "a task's folder has only its item, what in (--in) names, and the folders for what out (--out) names")
	}
	if cut {
		lines = append(lines, "exit status 141 is a broken pipe, as before | head; in a job file, start the script with: set +o pipefail")
	}
	return lines
}

// gaveNothing reports whether a job ran tasks, and they left neither a result nor any stdout.
func gaveNothing(r *jobs.Report) bool {
	return len(r.Tasks) > 0 && len(r.Results) == 0 &&
		!slices.ContainsFunc(r.Tasks, func(task jobs.TaskReport) bool { return task.StdoutBytes > 0 })
}

func headline(r *jobs.Report) string {
	var total jobs.StepProgress
	for _, step := range r.Steps {
		total.Total += step.Total
		total.Done += step.Done
		total.Cached += step.Cached
		total.Running += step.Running
		total.Failed += step.Failed
		total.Skipped += step.Skipped
	}
	total.Planned = true
	text := fmt.Sprintf("job %s (%s) %s after %s: %s", r.ID, terminal.Clean(r.Name), r.State, terminal.Duration(took(r)), terminal.Counts(total))
	peers, dropped := map[string]bool{}, 0
	for _, task := range r.Tasks {
		if task.State == jobs.Cancelled {
			dropped++
		}
		if task.Peer != "" && !task.Cached {
			peers[task.Peer] = true
		}
	}
	if dropped > 0 && r.State != jobs.Cancelled {
		text += ", " + terminal.Count(dropped, "task") + " given up"
	}
	if len(peers) > 0 {
		text += ", on " + terminal.Few(slices.Sorted(maps.Keys(peers)), shortList)
	}
	return text
}

// took leaves out the time that a detached job's results waited to be collected.
func took(r *jobs.Report) time.Duration {
	if len(r.Keepers) == 0 || r.State != jobs.Done {
		return elapsed(r.Summary)
	}
	var worked time.Duration
	for _, task := range r.Tasks {
		worked = max(worked, task.Started.Sub(r.Submitted)+time.Duration(task.Seconds*float64(time.Second)))
	}
	if worked > 0 {
		return min(worked, elapsed(r.Summary))
	}
	return elapsed(r.Summary)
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
