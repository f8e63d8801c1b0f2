package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/moyai-net/moyai/internal/cli/errand"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/job/image"
	"github.com/moyai-net/moyai/internal/machine/zone"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/jobs"
)

// toolGrace is how long a tool has to act on a Ctrl-C that may have reached it too.
const toolGrace = time.Second

// errHelped means that a command has shown its help, and has nothing more to do.
var errHelped = errors.New("help was shown")

// tool runs another program, such as make, whose commands become the errands of one job.
type tool struct {
	*launch
	cmd  *cobra.Command
	step jobs.Step
	name string
}

// newTool adds submit's flags to a command, but for those that the program has too.
func newTool(env *session.Env, cmd *cobra.Command, theirs ...string) *tool {
	t, f := &tool{launch: newLaunch(env), cmd: cmd}, cmd.Flags()
	cmd.DisableFlagParsing, f.SortFlags = true, false
	f.Var(inFlag(&t.step), "in", "a file, folder or glob to send with every task (repeats; default: none)")
	f.StringVar(&t.name, "name", "", "the job's `NAME`, which all members see (default: "+cmd.Name()+")")
	f.StringSliceVar(&t.step.Needs, "needs", nil, "another `PROGRAM` that the peer must have (repeats; default: those that the command names)")
	addSoftwareFlags(f, &t.step)
	var step, shared pflag.FlagSet
	addStepFlags(&step, &t.step, &t.vars)
	step.Lookup("retries").Usage = "how often to try a failed task again (default: 0)"
	others := &cobra.Command{}
	t.addFlags(others, "")
	for _, name := range []string{"wait-for-peers", "scorer", "priority", "local"} {
		shared.AddFlag(others.Flags().Lookup(name))
	}
	step.VisitAll(func(flag *pflag.Flag) {
		if !strings.HasPrefix(flag.Name, "checkpoint") && flag.Name != "copies" && !slices.Contains(theirs, flag.Name) {
			f.AddFlag(flag)
		}
	})
	f.AddFlagSet(&shared)
	return t
}

// parse takes submit's own flags from the start of the line, and returns the rest. It may return [errHelped].
func (t *tool) parse(args []string) (rest []string, _ error) {
	f := t.cmd.Flags()
	f.AddFlagSet(t.cmd.InheritedFlags())
	own := func(word string) *pflag.Flag {
		name, long := strings.CutPrefix(word, "--")
		if name, _, _ = strings.Cut(name, "="); !long {
			return nil
		}
		return f.Lookup(name)
	}
	end := 0
	for ; end < len(args) && own(args[end]) != nil; end++ {
		if own(args[end]).NoOptDefVal == "" && !strings.Contains(args[end], "=") && end+1 < len(args) {
			end++
		}
	}
	if err := f.Parse(args[:end]); err != nil {
		return nil, session.Usage("%w\n  see %s --help", err, t.cmd.CommandPath())
	}
	if help, _ := f.GetBool("help"); help {
		return nil, cmp.Or(t.cmd.Help(), errHelped)
	}
	if rest = args[end:]; len(rest) > 0 && rest[0] == "--" {
		return rest[1:], nil
	}
	if at := slices.IndexFunc(rest, func(word string) bool { return own(word) != nil && word != "--help" }); at >= 0 {
		return nil, session.Usage("%s is a flag of submit, and those stand before the arguments of %s\n  if it is meant for %[2]s, put -- before all of those", rest[at], t.cmd.Name())
	}
	return rest, nil
}

// run starts the program that prepare makes, and exits as that does.
func (t *tool) run(ctx context.Context, name string, prepare func(*errand.Host) (*exec.Cmd, error)) error {
	return t.host(ctx, name, func(h *errand.Host) error {
		program, err := prepare(h)
		if err != nil {
			return err
		}
		return runHosted(ctx, h, program)
	})
}

// host keeps a job open for as long as use runs.
func (t *tool) host(ctx context.Context, name string, use func(*errand.Host) error) (err error) {
	job, err := t.job(ctx, name)
	if err != nil {
		return err
	}
	conn, err := t.open(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	if conn.Alone {
		t.env.Say("no network of other peers yet: running on this machine")
	}
	if err := conn.Ready(ctx); err != nil {
		return err
	}
	h, err := errand.Start(ctx, errand.Config{Client: conn.Client, Job: job, Options: t.options, Step: t.step, Warn: t.env.Warn})
	if err != nil {
		return err
	}
	stopShowing := showPacking(ctx, t.env, conn, &jobs.Job{Dir: job.Dir, Steps: []jobs.Step{t.step}})
	err = use(h)
	stopShowing()
	return cmp.Or(h.Close(), err)
}

// job checks the flags, and returns a job with no steps.
func (t *tool) job(ctx context.Context, name string) (job jobs.Job, err error) {
	job = jobs.Job{Name: cmp.Or(t.name, name), Scorer: t.scorer, SearchPaths: searchPaths(), TimeZone: zone.Setting(), Priority: *cmp.Or(t.priority, new(0))}
	if job.Dir, err = os.Getwd(); err != nil {
		return job, err
	}
	scope, values := placeholder.Scope{Names: slices.Sorted(maps.Keys(t.vars))}, placeholder.Values{CPUs: t.step.CPUs}
	for _, name := range scope.Names {
		values.Named = append(values.Named, t.vars[name])
	}
	for name, value := range t.step.Env {
		t.step.Env[name] = placeholder.Compile(value, scope).Fill(values)
	}
	sample := t.step
	sample.Name, sample.Argv, sample.In, sample.Env = name, []string{name}, nil, nil
	job.Steps = []jobs.Step{sample}
	if err = cmp.Or(t.check(), job.Validate()); err == nil {
		err = image.AddSettings(ctx, &job)
	}
	job.Steps = nil
	return job, err
}

// runHosted runs a program on this command's terminal, and returns its exit status as an error.
func runHosted(ctx context.Context, h *errand.Host, program *exec.Cmd) error {
	program.Env = append(program.Environ(), errand.DirVariable+"="+h.Dir())
	program.Stdin, program.Stdout, program.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := program.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(toolGrace, func() { _ = program.Process.Signal(syscall.SIGTERM) })
	})()
	err := program.Wait()
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case ctx.Err() != nil:
		return ctx.Err()
	case exited && exit.ExitCode() > 0:
		return session.Exit(exit.ExitCode())
	case err != nil:
		return fmt.Errorf("%s: %w", program.Args[0], err)
	}
	return nil
}
