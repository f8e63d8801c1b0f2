package snakemake

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moyai-net/moyai/internal/cli/advice"
	"github.com/moyai-net/moyai/internal/cli/errand"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/jobs"
)

const (
	// JobCommand is the subcommand of submit that calls [Relay].
	JobCommand = "snakemake-job"
	socket     = "snakemake"
)

// job is one of Snakemake's, or those that pipes join. errand.py describes its fields.
type job struct {
	Rule        string            `json:"rule"`
	Item        string            `json:"item"`
	Dir         string            `json:"dir"`
	Argv        []string          `json:"argv"`
	Scripts     []string          `json:"scripts"`
	Inputs      []string          `json:"inputs"`
	Outputs     []string          `json:"outputs"`
	Logs        []string          `json:"logs"`
	Folders     []string          `json:"folders"`
	OnlyOutputs bool              `json:"only_outputs"`
	SamePaths   bool              `json:"same_paths"`
	CannotLoad  int               `json:"cannot_load"`
	Env         map[string]string `json:"env"`
	Software    []string          `json:"software"`
	CPUs        int               `json:"cpus"`
	GPUs        int               `json:"gpus"`
	MemoryMB    int64             `json:"memory_mb"`
	Minutes     int64             `json:"minutes"`
}

// answer tells the driver how a job went.
type answer struct {
	OK bool `json:"ok"`
	// Again, if set, says why it must run again on this machine. It completes "since".
	Again string `json:"again"`
}

// Relay reads a job from the driver, has the host run it, and writes the answer back. When ctx ends, so does the job.
func Relay(ctx context.Context, driver io.ReadWriter, stdout, stderr io.Writer) error {
	var j job
	if err := json.NewDecoder(driver).Decode(&j); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, driver) // until it hangs up, or dies
		cancel()
	}()
	a, err := errand.Call[answer](ctx, socket, j, stdout, stderr)
	if ctx.Err() != nil {
		return nil // Snakemake says that it was interrupted, once for all jobs
	} else if err != nil {
		return err
	}
	return json.NewEncoder(driver).Encode(a)
}

// run is the host's side of [Relay].
func (j job) run(ctx context.Context, h *errand.Host, stdout, stderr io.Writer) (answer, error) {
	c, name := j.command(), strings.TrimSpace("rule "+j.Rule+" "+j.Item)
	c.CPUs = max(c.CPUs, h.Step.CPUs)
	asJob := j.describe(h)
	for _, notice := range advice.Before(asJob) {
		h.WarnOnce(notice, "%s", notice)
	}
	began := time.Now()
	result, hint, err := h.Try(ctx, c, stdout, stderr)
	if errors.Is(err, jobs.ErrNoPeer) {
		hint = cmp.Or(hint, "to run it on this machine, list it under localrules")
	}
	if err != nil && hint != "" {
		return answer{}, fmt.Errorf("%s: %w\n  hint: %s", name, err, hint)
	} else if err != nil {
		return answer{}, fmt.Errorf("%s: %w", name, err)
	}
	// Most rules send their errors to a log.
	inLogs := jobs.TaskReport{Step: j.Rule, Stderr: j.logTails()}
	missed := slices.Concat(result.Missed, slices.DeleteFunc(advice.Missed(asJob, inLogs), func(name string) bool {
		info, err := os.Stat(j.path(name))
		return err != nil || info.ModTime().After(began)
	}))
	switch {
	case len(result.Refused) > 0:
		return answer{Again: fmt.Sprintf("it changes %s, which is no declared output and is hidden or outside the working folder, or links to a file that a peer may not touch", errand.Few(result.Refused))}, nil
	case strings.Contains(result.Trouble, "which cannot be stored"):
		return answer{Again: "it writes what cannot come back, such as a symlink that leaves its folder"}, nil
	case len(missed) > 0:
		return answer{Again: fmt.Sprintf("it reads %s, which is not among its inputs", errand.Few(missed))}, nil
	case result.Exit == 0:
		return answer{OK: true}, nil
	case result.Exit == j.CannotLoad:
		return answer{Again: "a peer cannot rebuild a value that its run block uses"}, nil
	}
	fmt.Fprintf(stderr, "submit: %s %s\n", name, cmp.Or(result.Trouble, fmt.Sprintf("failed on %s with exit status %d", result.Peer, result.Exit)))
	if hint != "" {
		fmt.Fprintf(stderr, "  hint: %s\n", hint)
	}
	return answer{}, nil
}

func (j job) command() errand.Command {
	c := errand.Command{Step: j.Rule, Item: j.Item, Dir: j.Dir, Argv: j.Argv, In: j.Inputs, Out: j.Outputs, Folders: j.Folders,
		OnlyOut: j.OnlyOutputs, SamePaths: j.SamePaths, Env: j.Env, Software: j.Software,
		CPUs: j.CPUs, GPUs: j.GPUs, Memory: j.MemoryMB << 20, Timeout: time.Duration(j.Minutes) * time.Minute}
	for _, script := range j.Scripts {
		if compiled, err := shell.Compile(script, placeholder.Scope{}); err == nil { // bash will say what is wrong with it
			c.Needs = append(c.Needs, compiled.Programs()...)
		}
	}
	return c
}

// describe gives the job in the form that package advice reads.
func (j job) describe(h *errand.Host) *jobs.Job {
	step := h.Step
	step.Name, step.Run, step.Out, step.Software = j.Rule, cmp.Or(strings.Join(j.Scripts, "\n"), ":"), j.Outputs, slices.Concat(j.Software, step.Software)
	step.In, step.Env = nil, map[string]string{}
	maps.Copy(step.Env, h.Step.Env)
	maps.Copy(step.Env, j.Env)
	for _, name := range slices.Concat(j.Inputs, h.Shared(j.Dir)) {
		step.In = append(step.In, jobs.Input{Path: name})
	}
	return &jobs.Job{Dir: j.Dir, Steps: []jobs.Step{step}}
}

func (j job) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(j.Dir, name)
}

func (j job) logTails() string {
	const tail = 16 << 10
	var text strings.Builder
	for _, name := range j.Logs {
		if log, err := os.Open(j.path(name)); err == nil {
			_, _ = log.Seek(-tail, io.SeekEnd) // a shorter one is read from its start
			_, _ = io.CopyN(&text, log, tail)
			text.WriteByte('\n')
			log.Close()
		}
	}
	return text.String()
}
