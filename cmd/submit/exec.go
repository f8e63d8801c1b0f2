package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/advice"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/jobs"
)

// The statuses that env, timeout and docker run use likewise.
const (
	exitOwnFailure = 125
	exitCannotRun  = 126
	exitNotFound   = 127
)

// signalWithin is how long a daemon may take to pass a signal on.
const signalWithin = 5 * time.Second

// execution is one submit exec.
type execution struct {
	*launch
	step    jobs.Step
	name    string
	noStdin bool
	signals *forwarder
	// abort cancels the job, for a cause that is then the command's failure.
	abort context.CancelCauseFunc

	// exit is what the command has given, if it has ended by itself.
	exit *jobs.TaskReport
	// brokenPipe says that some of its output found no reader.
	brokenPipe bool
}

func execCommand(env *session.Env) *cobra.Command {
	misused := func(_ *cobra.Command, err error) error { return session.ExitWith(exitOwnFailure, err) }
	cmd := &cobra.Command{
		Use:   "exec [FLAGS] -- PROGRAM [ARG...]",
		Short: "Run one command, with its stdin, output, signals and exit status passed through",
		Long: `Run one command on a peer, with no shell and no placeholders. Its stdin, stdout,
stderr and signals pass through as it runs. Name the files that it reads with
--in, and those that should come back with --out.

The exit status is the command's: 126 if it cannot be run, 127 if it is not
found, and 125 if submit itself fails. The command is tried once. If its peer
vanishes it runs again, and goes on only if it repeats what it had printed.`,
		Example: `  submit exec -- sort -n < numbers > sorted
  submit exec --in a --out o -- sh -c 'sort a > o'
  submit exec --gpus 1 --software ~/envs/torch --in train.py --out model.pt -- python train.py`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return misused(cmd, errors.New("PROGRAM is missing"))
			}
			return nil
		},
		DisableFlagsInUseLine: true,
	}
	cmd.SetFlagErrorFunc(misused)
	x := &execution{launch: newLaunch(env), step: jobs.Step{Name: "exec", Retries: new(0)}}
	f := cmd.Flags()
	f.SetInterspersed(false)
	addFileFlags(f, &x.step, "none")
	f.BoolVarP(&x.noStdin, "no-stdin", "n", false, "leave stdin alone, and give the command an empty one (default: pass it on)")
	f.StringVar(&x.name, "name", "", "the job's `NAME`, which all members see (default: the program's)")
	addNeedsFlag(f, &x.step)
	addSoftwareFlags(f, &x.step)
	addStepFlags(f, &x.step, &x.vars)
	f.Lookup("retries").Usage = "how often to try the command again if it fails (default: 0)"

	var shared cobra.Command
	x.addFlags(&shared, "the working folder")
	for _, name := range []string{"dir", "resume", "wait-for-peers", "scorer", "priority", "dry-run", "local", "report"} {
		f.AddFlag(shared.Flag(name))
	}
	f.SortFlags = false
	f.Lookup("resume").Usage = "go on from the checkpoint that an earlier try has left (default: run afresh)"
	f.Lookup("wait-for-peers").Usage = "wait even if no known peer could run the command (default: fail)"
	cmd.RunE = func(cmd *cobra.Command, argv []string) error { return x.run(cmd.Context(), argv) }
	return cmd
}

func (x *execution) run(ctx context.Context, argv []string) error {
	ctx, x.abort = context.WithCancelCause(ctx)
	defer x.abort(nil)
	x.signals = forwardSignals(x.env, x.abort)
	x.spellVerbatim(argv)
	// A verified command's output is held back until its runs agree, so nothing is attached to it.
	x.options.Live, x.options.Attach = true, x.step.Verify <= 1
	x.hushed, x.watch = true, x.attend
	err := x.checkAppends(argv)
	if err == nil && !x.options.Attach && !x.noStdin {
		err = requireEmptyStdin(ctx, x.env)
	}
	if x.name == "" {
		x.name = filepath.Base(argv[0])
	}
	if err == nil {
		err = x.startStep(ctx, x.name, x.step)
	}
	return x.conclude(ctx, argv[0], err)
}

// checkAppends keeps what a command adds to a file from taking that file's place.
func (x *execution) checkAppends(argv []string) error {
	if name := advice.AppendsUnsent(x.step, argv, x.options.Dir); name != "" {
		return fmt.Errorf("the command adds to %s, and would start from an empty one that then replaces yours\n  to send yours: --in %s", name, shell.Quote(name))
	}
	return nil
}

// spellVerbatim keeps the arguments and variables from being searched for placeholders.
func (x *execution) spellVerbatim(argv []string) {
	for name, value := range x.step.Env {
		if _, spelt := x.vars["env."+name]; !spelt || value != "{env."+name+"}" {
			x.step.Env[name] = placeholder.Verbatim(name, value, &x.vars)
		}
	}
	for i, word := range argv {
		x.step.Argv = append(x.step.Argv, placeholder.Verbatim(strconv.Itoa(i), word, &x.vars))
	}
}

// attend joins the command to this process's files until its job has ended.
func (x *execution) attend(ctx context.Context, conn *session.Session, id string) error {
	staying := context.WithoutCancel(ctx)
	out := newPassage(x.env, func(pipe string) {
		if x.brokenPipe = true; x.options.Attach {
			_ = conn.ClosePipe(staying, id, pipe) // following reports a daemon that has gone
		}
	}, x.abort)
	stdin := newStdin(x.noStdin || !x.options.Attach)
	feeding, stopFeeding := context.WithCancel(ctx)
	var feeder sync.WaitGroup
	if x.options.Attach {
		feeder.Go(func() {
			if err := stdin.feed(feeding, conn, id); err != nil && feeding.Err() == nil {
				x.abort(err)
			}
		})
		x.signals.sendWith(func(name string) bool {
			ctx, cancel := context.WithTimeout(ctx, signalWithin)
			defer cancel()
			sent, _ := conn.Signal(ctx, id, name) // as above
			return sent
		})
	}

	v := voice{env: x.env, job: id, spec: x.spec, throwAway: x.throwAway}
	var ended jobs.TaskReport
	status, err := waitOrCancel(ctx, staying, x.env, conn, id, registry.Following{Deliver: true, Watcher: jobs.Watcher{
		Output: out.write,
		Task:   func(task jobs.TaskReport) { ended = task },
		Notice: func(text string) {
			out.stderr.EndLine()
			v.notice("submit: " + text)
		},
	}})
	x.signals.sendWith(nil)
	stopFeeding()
	feeder.Wait()
	stdin.leaveAfter(ended.StdinBytes)

	var reportErr error
	if status != nil {
		reportErr = x.report.write(staying, conn, status)
	}
	switch {
	case errors.Is(err, jobs.ErrTaskFailed) && ended.State == jobs.Failed:
		ended.Stderr = string(out.tail)
		err = x.explain(v, out, ended)
	case status != nil && status.FileCounts[registry.SetAside]+status.FileCounts[registry.Removed] > 0:
		out.stderr.EndLine()
		x.env.Say("%s", v.summary(staying, conn, status))
	case err == nil && !out.printed && len(x.step.In) > 0 && len(x.step.Out) == 0:
		x.env.Warn("submit: the command printed nothing, and any files that it wrote or changed are dropped; name those with --out")
	}
	if err = errors.Join(withAdvice(x.spec, err), reportErr); err != nil && ctx.Err() == nil {
		out.stderr.EndLine()
	}
	return err
}

// explain adds what this machine can tell of a failure. It returns an error unless the failure is the command's own.
func (x *execution) explain(v voice, out *passage, t jobs.TaskReport) error {
	var remarks []string
	own := t.Exit == exitCannotRun || t.Exit == exitNotFound || t.Exit != 0 && strings.HasPrefix(t.Error, "exit status ")
	if _, more, found := strings.Cut(t.Error, "; "); own && found {
		remarks = append(remarks, terminal.Clean(more))
	}
	quiet := own && (t.Signal != "" || x.brokenPipe || t.Exit > exitSignalled)
	if hint := advice.Failure(x.spec, t); hint != "" && !quiet {
		remarks = append(remarks, "hint: "+terminal.Clean(hint))
	}
	if len(x.step.Out) > 0 && t.Peer != "" && !v.throwAway {
		remarks = append(remarks, "its outputs are not brought back; to see what it had written: "+v.command("debug", t.Step, "")+" DIR")
	}
	if !own {
		where := ""
		if t.Peer != "" {
			where = " on " + terminal.Clean(t.Peer)
		}
		return fmt.Errorf("the command failed%s: %s", where, strings.Join(append([]string{t.Error}, remarks...), "\n  "))
	}
	if x.exit = &t; len(remarks) > 0 {
		out.stderr.EndLine()
		x.env.Warn("submit: %s", strings.Join(remarks, "\n  "))
	}
	return nil
}

// conclude ends this process as the command has ended.
func (x *execution) conclude(ctx context.Context, program string, err error) error {
	cause := context.Cause(ctx)
	stopped, signalled := errors.AsType[interruption](cause)
	switch {
	case signalled:
		return x.die(stopped.signal, 0)
	case errors.Is(cause, terminal.ErrStalled):
		x.env.Warn("submit: the output is not being read, so the command is cancelled")
		return x.die(x.signals.last(), 0)
	case cause != nil:
		return session.ExitWith(exitOwnFailure, cause)
	case errors.Is(err, jobs.ErrNoPeer) && strings.Contains(err.Error(), fmt.Sprintf("has no program %q", program)):
		if strings.ContainsAny(program, " =") {
			err = fmt.Errorf("%w\n  hint: there is no shell; for one, put sh -c before the command in quotes", err)
		}
		return session.ExitWith(exitNotFound, err)
	case err != nil:
		return session.ExitWith(exitOwnFailure, err)
	case x.exit != nil:
		return x.die(x.exit.Signal, x.exit.Exit)
	case x.brokenPipe: // it had printed all before it could be told
		return x.die("PIPE", 0)
	}
	return nil
}

// die ends by a signal if there is one, so that a shell stops its loop after Ctrl-C and names a crash.
// A status of 0 stands for what a shell makes of the signal.
func (x *execution) die(signal string, status int) error {
	x.env.Close()
	if number, fatal := fatalSignals[signal]; fatal {
		status = exitSignalled + int(number)
		raise(number)
	}
	if status <= 0 || status > 255 && os.PathSeparator == '/' { // Windows has wider ones, whose low byte may be 0
		status = 255
	}
	return session.Exit(status)
}
