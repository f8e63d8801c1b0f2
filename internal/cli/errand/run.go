package errand

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/moyai-net/moyai/internal/cli/advice"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

const (
	runSocket = "run"
	// exitTrouble is the status of an errand that failed with none of its own.
	exitTrouble = 125
	// fewPaths is how many a message names.
	fewPaths = 4
)

// Command is an errand. Its words and paths are taken as they stand, and its paths start from Dir.
type Command struct {
	// Step and Item name its task.
	Step, Item string
	Dir        string
	Argv       []string
	// In are sent if they exist. Folders are there, but empty.
	In, Folders []string
	// Out are what it is meant to write. Their folders are there, and older files of these names are replaced.
	Out []string
	// OnlyOut drops all its other changes.
	OnlyOut bool
	// Cautious makes no change if it wrote over a file that is in neither In nor Out. Otherwise that is set aside.
	Cautious bool
	// SamePaths lets it name its files by their absolute paths, and takes a peer with the namespaces sandbox.
	SamePaths bool
	// The rest add to the host's defaults, or replace them.
	Env             map[string]string
	Needs, Software []string
	Image           string
	CPUs, GPUs      int
	Memory          int64
	Timeout         time.Duration
}

// Result says how an errand ended. Its paths start from [Command.Dir].
type Result struct {
	Exit int
	Peer string
	// Trouble says why it failed, if not by its command's own exit.
	Trouble string
	Wrote   []string
	// Refused are changes that may not be made, so that none was. Nothing has been printed then.
	Refused []string
	// Missed are files of this machine that it did not find, by its stderr.
	Missed []string
}

// Run has the host of this process run an errand, and prints why if that fails. An error means that it could not be run.
func Run(ctx context.Context, c Command, stdout, stderr io.Writer) (Result, error) {
	return Call[Result](ctx, runSocket, c, stdout, stderr)
}

// Run is what the function of that name calls.
func (h *Host) Run(ctx context.Context, c Command, stdout, stderr io.Writer) (Result, error) {
	result, hint, err := h.Try(ctx, c, stdout, stderr)
	switch {
	case len(result.Refused) > 0 && !c.Cautious:
		err = fmt.Errorf("%s changed %s, which only a declared output may; none of its files came back", c.Item, Few(result.Refused))
	case result.Trouble != "":
		fmt.Fprintf(stderr, "submit: %s %s\n", c.Item, result.Trouble)
	}
	if hint != "" {
		fmt.Fprintf(stderr, "submit: hint: %s\n", hint)
	}
	return result, err
}

// Try is [Host.Run], but prints only what the command does. The hint gives the likely cause of a failure.
func (h *Host) Try(ctx context.Context, c Command, stdout, stderr io.Writer) (result Result, hint string, err error) {
	began, job := time.Now(), h.jobOf(c)
	ran, err := h.Client.RunErrand(ctx, h.ID, job, registry.Errand{Dir: c.Dir, Item: c.Item, Folders: c.Folders, OnlyOut: c.OnlyOut, Cautious: c.Cautious, SamePaths: c.SamePaths}, stdout, stderr)
	if errors.Is(err, jobs.ErrNoPeer) {
		hint = strings.Join(advice.Unserved(job, err.Error()), "; ")
	}
	if err != nil {
		return Result{}, terminal.Clean(hint), err
	}
	label := cmp.Or(c.Item, c.Step)
	for _, move := range ran.SetAside {
		h.Warn("%s was in the way of what %s wrote, and is set aside as %s", terminal.Clean(move.From), label, terminal.Clean(move.To))
	}
	if len(ran.Outdated) > 0 {
		h.Warn("%s changed while %s was being made, so that is out of date already", Few(ran.Outdated), label)
	}
	t := ran.Task
	result = Result{Exit: t.Exit, Peer: terminal.Clean(t.Peer), Wrote: ran.Wrote, Refused: ran.Refused}
	if t.State != jobs.Done && t.Error != fmt.Sprint("exit status ", t.Exit) {
		result.Exit, result.Trouble = cmp.Or(t.Exit, exitTrouble), "failed on "+cmp.Or(result.Peer, "the pool")+": "+terminal.Clean(t.Error)
	}
	if job.Dir, t.Item = c.Dir, ""; t.Stderr != "" {
		result.Missed = slices.DeleteFunc(advice.Missed(job, t), func(name string) bool {
			info, err := os.Stat(filepath.Join(c.Dir, name))
			return err != nil || info.ModTime().After(began) || slices.Contains(ran.Wrote, name)
		})
	}
	if result.Exit != 0 && len(ran.Refused) == 0 {
		hint = advice.Failure(job, t)
	}
	return result, terminal.Clean(hint), nil
}

func (h *Host) jobOf(c Command) *jobs.Job {
	job, s := h.Job, h.Step
	s.Name, s.Argv, s.Out, s.In = c.Step, c.Argv, c.Out, nil
	for _, name := range slices.Concat(c.In, h.Shared(c.Dir)) {
		s.In = append(s.In, jobs.Input{Path: name})
	}
	s.Env = map[string]string{}
	maps.Copy(s.Env, h.Step.Env)
	maps.Copy(s.Env, c.Env)
	s.Needs, s.Software = slices.Concat(s.Needs, c.Needs), slices.Concat(c.Software, s.Software)
	s.Image, s.Timeout = cmp.Or(c.Image, s.Image), cmp.Or(c.Timeout, s.Timeout)
	s.CPUs, s.GPUs, s.Memory = cmp.Or(c.CPUs, s.CPUs), cmp.Or(c.GPUs, s.GPUs), cmp.Or(c.Memory, s.Memory)
	job.Steps = []jobs.Step{s}
	return &job
}

// Shared lists, from a working folder, the inputs of every errand. One that the job's folder lacks is looked for in that one.
func (h *Host) Shared(dir string) (names []string) {
	for _, in := range h.Step.In {
		matches := find(h.Job.Dir, in.Path)
		if len(matches) == 0 {
			matches = find(dir, in.Path)
		}
		for _, match := range matches {
			if relative, err := filepath.Rel(dir, match); err == nil {
				names = append(names, relative)
			}
		}
	}
	return names
}

// find gives the absolute paths that a path or a glob stands for.
func find(dir, pattern string) []string {
	base, rest := doublestar.SplitPattern(filepath.ToSlash(pattern))
	if !filepath.IsAbs(pattern) {
		base, pattern = filepath.Join(dir, base), filepath.Join(dir, pattern)
	}
	if _, err := os.Stat(pattern); err == nil {
		return []string{pattern}
	}
	matches, _ := doublestar.Glob(os.DirFS(base), rest) // a bad pattern matches nothing
	for i, match := range matches {
		matches[i] = filepath.Join(base, match)
	}
	return matches
}

// Few names the first of some paths, which may come from another peer.
func Few(paths []string) string { return terminal.Clean(terminal.Few(paths, fewPaths)) }
