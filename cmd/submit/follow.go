package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/moyai-net/moyai/internal/api/control"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// follower waits for a job, and shows it.
type follower struct {
	env *session.Env
	// owner is true when the job ends with this command, and false when the command only looks on.
	owner bool
	// terse leaves out the closing summary when there is nothing to report but success.
	terse  bool
	report reportFile
	// ifNothing, if set, is said when the job succeeds and nothing comes back.
	ifNothing string
	// ended, if set, is told of every task that ends.
	ended func(jobs.TaskReport)
}

func (f *follower) follow(ctx context.Context, conn *session.Session, id string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stdout := &haltingWriter{w: f.env.Terminal, halt: stop}
	progress := f.env.Progress()
	watcher := newWatcher(f.env, stdout)
	watcher.Progress = progress.Update
	if show := watcher.Task; f.ended != nil {
		conn.EveryTask = true
		watcher.Task = func(task jobs.TaskReport) {
			f.ended(task)
			show(task)
		}
	}

	wait := conn.Wait
	if f.owner {
		wait = func(ctx context.Context, id string, watcher jobs.Watcher) (*jobs.Report, error) {
			return waitOrCancel(ctx, f.env, conn, id, watcher)
		}
	}
	report, err := wait(ctx, id, watcher)
	progress.Close()

	var reportErr error
	if report != nil {
		reportErr = f.report.write(report)
	}
	switch {
	case stdout.err != nil:
		return stdout.err
	case errors.Is(err, control.ErrDaemonStopped), errors.Is(err, node.ErrClosed):
		return fmt.Errorf("%w\n  once it runs again, take the job up with: submit wait %s", err, id)
	case errors.Is(err, context.Canceled):
		f.env.Say("the job is not cancelled; return to it with: submit wait %s", id)
	case report != nil && (err != nil || !f.terse || len(report.Results) > 0):
		f.env.Say("%s", summary(report))
	case report != nil && f.ifNothing != "" && gaveNothing(report):
		f.env.Warn("%s", f.ifNothing)
	}
	return errors.Join(err, reportErr)
}

// waitOrCancel cancels the job when ctx ends, and still waits for it, so that
// its finished results are written.
func waitOrCancel(ctx context.Context, env *session.Env, conn *session.Session, id string, watcher jobs.Watcher) (*jobs.Report, error) {
	waiting, stopWaiting := context.WithCancel(context.WithoutCancel(ctx))
	var cancelling sync.WaitGroup
	defer cancelling.Wait()
	defer stopWaiting()
	cancelling.Go(func() {
		select {
		case <-waiting.Done():
		case <-ctx.Done():
			defer env.SayIfSlow("cancelling the job and saving its finished results; Ctrl-C again stops at once")()
			if err := conn.Cancel(waiting, id); err != nil && waiting.Err() == nil {
				env.Warn("could not cancel the job: %v", err)
			}
			<-waiting.Done()
		}
	})
	return conn.Wait(waiting, id, watcher)
}

// haltingWriter calls halt at its first failure, and discards the rest.
type haltingWriter struct {
	w    io.Writer
	halt func()
	err  error
}

func (h *haltingWriter) Write(p []byte) (int, error) {
	if h.err == nil {
		if _, h.err = h.w.Write(p); h.err != nil {
			h.halt()
		}
	}
	return len(p), nil
}
