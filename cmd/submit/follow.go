package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"github.com/moyai-net/moyai/internal/command"
	"github.com/moyai-net/moyai/internal/control"
	"github.com/moyai-net/moyai/internal/web"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// follower waits for a job, and shows it.
type follower struct {
	env *command.Env
	// owner is true when the job ends with this command, and false when the command only looks on.
	owner bool
	// terse leaves out the closing summary when there is nothing to report but success.
	terse      bool
	reportFile string
	// ifNothing, if set, is said when the job succeeds and nothing comes back.
	ifNothing string
	// ended, if set, is told of every task that ends.
	ended func(jobs.TaskReport)
}

func (f *follower) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.reportFile, "report", "", "write a report to this `FILE`: a web page if it ends in .html, or else every task as JSON (default: none)")
}

// checkReportFile finds a mistyped path before the job has run, not after.
func (f *follower) checkReportFile() error {
	if f.reportFile == "" {
		return nil
	}
	if info, err := os.Stat(f.reportFile); err == nil && info.IsDir() {
		return command.Usage("--report %s is a folder\n  name a file", f.reportFile)
	}
	if info, err := os.Stat(filepath.Dir(f.reportFile)); err != nil || !info.IsDir() {
		return command.Usage("--report %s: there is no folder %s", f.reportFile, filepath.Dir(f.reportFile))
	}
	return nil
}

func (f *follower) follow(ctx context.Context, session *command.Session, id string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stdout := &haltingWriter{w: f.env.Terminal, halt: stop}
	progress := f.env.Progress()
	watcher := newWatcher(f.env, stdout)
	watcher.Progress = progress.Update
	if show := watcher.Task; f.ended != nil {
		session.EveryTask = true
		watcher.Task = func(task jobs.TaskReport) {
			f.ended(task)
			show(task)
		}
	}

	wait := session.Wait
	if f.owner {
		wait = func(ctx context.Context, id string, watcher jobs.Watcher) (*jobs.Report, error) {
			return waitOrCancel(ctx, f.env, session, id, watcher)
		}
	}
	report, err := wait(ctx, id, watcher)
	progress.Close()

	var reportErr error
	if report != nil && f.reportFile != "" {
		reportErr = writeReport(f.reportFile, report)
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
func waitOrCancel(ctx context.Context, env *command.Env, session *command.Session, id string, watcher jobs.Watcher) (*jobs.Report, error) {
	waiting, stopWaiting := context.WithCancel(context.WithoutCancel(ctx))
	var cancelling sync.WaitGroup
	defer cancelling.Wait()
	defer stopWaiting()
	cancelling.Go(func() {
		select {
		case <-waiting.Done():
		case <-ctx.Done():
			defer env.SayIfSlow("cancelling the job and saving its finished results; Ctrl-C again stops at once")()
			if err := session.Cancel(waiting, id); err != nil && waiting.Err() == nil {
				env.Warn("could not cancel the job: %v", err)
			}
			<-waiting.Done()
		}
	})
	return session.Wait(waiting, id, watcher)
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

func writeReport(path string, report *jobs.Report) error {
	encode := func(r *jobs.Report) ([]byte, error) { return json.MarshalIndent(withEmptyLists(*r), "", "  ") }
	if extension := strings.ToLower(filepath.Ext(path)); extension == ".html" || extension == ".htm" {
		encode = web.Report
	}
	data, err := encode(report)
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o666)
}

// withEmptyLists spares a script the difference between null and [].
func withEmptyLists(r jobs.Report) jobs.Report {
	r.Tasks = append([]jobs.TaskReport{}, r.Tasks...)
	r.Results = append([]string{}, r.Results...)
	r.Intermediates = append([]string{}, r.Intermediates...)
	return r
}
