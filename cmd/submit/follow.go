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
	// ended, if set, is told of every task that ends.
	ended func(jobs.TaskReport)
	// output, if set, takes what tasks print. With [registry.Options.Live] that is all of it, as it is written.
	output func(jobs.Output)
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
	progress := f.env.Progress()
	voice := voice{env: f.env, job: id, spec: f.spec, throwAway: f.throwAway}
	following := registry.Following{Deliver: true, Quiet: f.ended == nil, Watcher: jobs.Watcher{
		Stdout: stdout, Output: f.output, Progress: progress.Update, Notice: voice.notice,
		Task: func(task jobs.TaskReport) {
			if f.ended != nil {
				f.ended(task)
			}
			voice.task(task)
		},
	}}
	wait := conn.Follow
	if f.owner {
		wait = func(ctx context.Context, id string, following registry.Following) (*registry.Status, error) {
			return waitOrCancel(ctx, staying, f.env, conn, id, following)
		}
	}
	status, err := wait(ctx, id, following)
	progress.Close()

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
