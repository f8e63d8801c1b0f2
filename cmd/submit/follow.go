package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// follower waits for a job, and shows it.
type follower struct {
	env *session.Env
	// spec is nil unless this command submitted the job.
	spec *jobs.Job
	// owner is true when the job ends with this command, and false when the command only looks on.
	owner bool
	// throwAway is true when the job's record ends with this command.
	throwAway bool
	// terse leaves out the closing summary when there is nothing to report but success.
	terse  bool
	report reportFile
	// ifNothing, if set, is said when the job succeeds and nothing comes back.
	ifNothing string
	// intercept, if set, may change the watcher of a job before it is followed. That is then told of every task.
	intercept func(conn *session.Session, id string, w *jobs.Watcher)
	// noProgress leaves the screen to the tasks' own output.
	noProgress bool
}

func (f *follower) follow(ctx context.Context, conn *session.Session, id string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Leaving ends the following and not the job, whose output then stays for submit wait.
	staying, leave := context.WithCancel(context.WithoutCancel(ctx))
	defer leave()
	stdout := &haltingWriter{w: f.env.Terminal, halt: func() {
		if f.owner && f.env.HungUp() {
			leave()
		} else {
			stop()
		}
	}}
	voice := voice{env: f.env, job: id, spec: f.spec, throwAway: f.throwAway}
	following := registry.Following{Deliver: true, Quiet: f.intercept == nil, Watcher: jobs.Watcher{
		Stdout: stdout, Notice: voice.notice, Task: voice.task,
	}}
	endProgress := func() {}
	if !f.noProgress {
		progress := f.env.Progress()
		following.Progress, endProgress = progress.Update, progress.Close
	}
	if f.intercept != nil {
		f.intercept(conn, id, &following.Watcher)
	}
	wait := conn.Follow
	if f.owner {
		wait = func(ctx context.Context, id string, following registry.Following) (*registry.Status, error) {
			return waitOrCancel(ctx, staying, f.env, conn, id, following)
		}
	}
	status, err := wait(ctx, id, following)
	endProgress()

	// A job that Ctrl-C has cancelled still gets its report and summary.
	ctx = context.WithoutCancel(ctx)
	var reportErr error
	if status != nil {
		reportErr = f.report.write(ctx, conn, status)
	}
	if errors.Is(stdout.err, terminal.ErrStalled) {
		f.env.Warn("stdout is not being read, so the rest of it is left out")
		stdout.err = nil
	}
	switch {
	case stdout.err != nil && f.env.HungUp():
		return fmt.Errorf("%w, and the job is not cancelled; return to it with: submit wait %s", session.ErrHungUp, id)
	case stdout.err != nil:
		return stdout.err
	case errors.Is(err, server.ErrStopped), errors.Is(err, node.ErrClosed):
		return fmt.Errorf("%w\n  once it runs again, take the job up with: submit wait %s", err, id)
	case errors.Is(err, context.Canceled):
		f.env.Say("the job is not cancelled; return to it with: submit wait %s", id)
	case status != nil && (err != nil || !f.terse || status.FileCounts[registry.Result] > 0):
		f.env.Say("%s", voice.summary(ctx, conn, status))
	case status != nil && f.ifNothing != "" && status.StdoutBytes == 0 && totalOf(status).Total > 0:
		f.env.Warn("%s", f.ifNothing)
	}
	return errors.Join(withAdvice(f.spec, err), reportErr)
}

// waitOrCancel cancels the job when ctx ends, and waits for it while staying lasts, so that
// its finished results are written.
func waitOrCancel(ctx, staying context.Context, env *session.Env, conn *session.Session, id string, following registry.Following) (*registry.Status, error) {
	waiting, stopWaiting := context.WithCancel(staying)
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
	return conn.Follow(waiting, id, following)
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
