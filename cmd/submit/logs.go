package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func logsCommand(env *session.Env) *cobra.Command {
	var follow bool
	standIn := func(ctx context.Context, c node.Config) (*session.Session, error) {
		if follow {
			return session.Submitter(ctx, c)
		}
		return session.Reader(ctx, c)
	}
	cmd := aboutJob(env, standIn, &cobra.Command{
		Use:   "logs",
		Short: "Print what a job's tasks printed",
		Long: `Print the stdout, the end of the stderr and the failures of the tasks that have ended.

With -f, go on until the job ends, and show running tasks too: every 0.4 s, up to
the last 16 KiB of each one's stdout and stderr. Ctrl-C ends only the following.`,
		Example: `  submit logs last
  submit logs -f last`,
	}, func(ctx context.Context, conn *session.Session, job string) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		stdout := &haltingWriter{w: env.Terminal, halt: stop}
		watcher := newWatcher(env, stdout)
		if follow {
			watcher.Output = (&tail{env: env, stdout: stdout}).show
		}
		err := conn.Logs(ctx, job, watcher)
		return cmp.Or(stdout.err, err)
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "show running tasks too, until the job ends (default: only those that have ended)")
	return cmd
}

// tail shows several tasks' output as tail(1) does, with a heading wherever the task changes.
type tail struct {
	env     *session.Env
	stdout  *haltingWriter
	heading string
}

func (t *tail) show(o jobs.Output) {
	if heading := terminal.Clean(strings.TrimSpace(o.Step+" "+o.Item) + " on " + o.Peer); heading != t.heading {
		t.heading = heading
		t.env.Say("==> %s <==", heading)
	}
	if o.Skipped > 0 {
		t.env.Warn("(%s skipped)", terminal.Bytes(o.Skipped))
	}
	if o.Stderr {
		t.env.Say("%s", o.Data)
	} else {
		_, _ = t.stdout.Write(o.Data)
	}
}
