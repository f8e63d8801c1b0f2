package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/moyai-net/moyai/internal/cli/flagvalue"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func logsCommand(env *session.Env) *cobra.Command {
	var follow bool
	var which registry.Query
	standIn := func(ctx context.Context, c node.Config) (*session.Session, error) {
		if follow {
			return session.Submitter(ctx, c)
		}
		return session.Reader(ctx, c)
	}
	cmd := aboutJob(env, standIn, &cobra.Command{
		Use:   "logs",
		Short: "Print what a job's tasks printed",
		Long: `Print the whole stdout of the tasks that have ended to stdout, and their whole
stderr and their failures to stderr.

With -f, go on until the job ends, and show running tasks too: every 0.4 s, up to
the last 16 KiB of each one's stdout and stderr. Ctrl-C ends only the following.`,
		Example: `  submit logs last
  submit logs last --step align --item sample7 2> sample7.err
  submit logs -f last`,
	}, func(ctx context.Context, conn *session.Session, job string) error {
		status, err := conn.Status(ctx, job)
		if err != nil {
			return err
		}
		v := voice{env: env, job: status.ID}
		if follow {
			return followLogs(ctx, v, conn, status, which)
		}
		return printLogs(ctx, v, conn, which)
	})
	addTaskFlags(cmd.Flags(), &which)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "show running tasks too, until the job ends (default: only those that have ended)")
	return cmd
}

func addTaskFlags(f *pflag.FlagSet, which *registry.Query) {
	f.StringVar(&which.Step, "step", "", "only the tasks of the step with this `NAME` (default: of any)")
	f.Var(flagvalue.Func("ITEM", func(item string) error {
		which.Item = &item
		return nil
	}), "item", "only the tasks with this item (default: with any)")
}

func printLogs(ctx context.Context, v voice, conn *session.Session, which registry.Query) error {
	stderr := v.env.Relay()
	err := conn.Output(ctx, v.job, which, v.env.Terminal, stderr, func(task jobs.TaskReport) {
		if stderr.EndTask(); task.State == jobs.Failed {
			stderr.EndLine()
			v.failure(task)
		}
	})
	if err != nil {
		stderr.EndLine()
	}
	return err
}

func followLogs(ctx context.Context, v voice, conn *session.Session, status *registry.Status, which registry.Query) error {
	if which.Step != "" && status.Ended.IsZero() && !slices.ContainsFunc(status.Steps, func(s jobs.StepProgress) bool { return s.Name == which.Step }) {
		v.env.Warn("the job has no step %q so far", which.Step)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	t, matched := &tail{voice: v, stdout: &haltingWriter{w: v.env.Terminal, halt: stop}}, false
	wanted := func(step, item string) bool {
		is := (which.Step == "" || which.Step == step) && (which.Item == nil || *which.Item == item)
		matched = matched || is
		return is
	}
	ended, err := conn.Follow(ctx, v.job, registry.Following{Quiet: true, Watcher: jobs.Watcher{
		Notice: v.notice,
		Output: func(o jobs.Output) {
			if wanted(o.Step, o.Item) {
				t.show(o)
			}
		},
		Task: func(task jobs.TaskReport) {
			if wanted(task.Step, task.Item) && task.State == jobs.Failed {
				v.failure(task)
			}
		},
	}})
	switch {
	case t.stdout.err != nil || ended == nil:
		return cmp.Or(t.stdout.err, err)
	case !matched && which != registry.Query{}:
		// This says so if the step or the item was mistyped.
		return printLogs(ctx, v, conn, which)
	case ended.State != jobs.Done:
		// How the job ended is not this command's failure.
		return nil
	}
	return err
}

// tail shows several tasks' output as tail(1) does, with a heading wherever the task changes.
type tail struct {
	voice
	stdout  *haltingWriter
	heading string
}

func (t *tail) show(o jobs.Output) {
	if heading := terminal.Clean(strings.TrimSpace(o.Step+" "+o.Item) + " on " + o.Peer); heading != t.heading {
		t.heading = heading
		t.env.Say("==> %s <==", heading)
	}
	if o.Skipped > 0 {
		t.env.Warn("(%s skipped; once the task has ended, see all with: %s)", terminal.Bytes(o.Skipped), t.command("logs", o.Step, o.Item))
	}
	if o.Stderr {
		t.env.Say("%s", o.Data)
	} else {
		_, _ = t.stdout.Write(o.Data)
	}
}
