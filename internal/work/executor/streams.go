package executor

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/runner"
	"github.com/moyai-net/moyai/internal/work/stream"
)

// starveFor is how long a reader may hold its slot with nothing to read while
// another task waits for one. The time in which it did read is added, and each attempt doubles it.
const starveFor = 2 * time.Second

var (
	errStarved = errors.New("given back: its stream was idle, and another task needed the slot")
	errReread  = errors.New("given back: a writer was run again, and gave other output")
)

// pipes connect a task to its streams. Either may be nil.
type pipes struct {
	stdin  io.ReadCloser
	stdout io.Writer
}

// executeWriter spools a task's stdout for readers to follow. The spool lasts until release is called.
func (e *Executor) executeWriter(r *run, read *[]byte) (result runner.Result, failure *task.Failure, release func()) {
	if r.flow == (task.Flow{}) {
		result, failure = e.executeReader(r, nil, read)
		return result, failure, func() {}
	}
	spool, err := e.config.Streams.Create(r.flow)
	if err != nil {
		return result, peerFault("could not spool its stdout: %v", err), func() {}
	}
	if result, failure = e.executeReader(r, spool, read); failure != nil {
		spool.End(errCancelled)
	} else if spool.End(nil) > runner.MaxStdout {
		result.StdoutFile = spool.Path()
	} else if result.Stdout, err = os.ReadFile(spool.Path()); err != nil {
		failure = peerFault("could not spool its stdout: %v", err)
	}
	return result, failure, spool.Release
}

// executeReader feeds a task its stream, and sets read to the digest of that.
func (e *Executor) executeReader(r *run, stdout io.Writer, read *[]byte) (runner.Result, *task.Failure) {
	if r.merge == nil {
		return e.execute(r.ctx, r, pipes{stdout: stdout})
	}
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	stdin, feed := io.Pipe()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(ctx.Err()) })()
	merged := make(chan error, 1)
	go func() {
		var err error
		if *read, err = r.merge.Run(ctx, feed); err == nil {
			feed.Close()
		} else if ctx.Err() != nil {
			err = nil
		} else {
			cancel()
		}
		merged <- err
	}()
	result, failure := e.execute(ctx, r, pipes{stdin, stdout})
	if stdin.Close(); failure != nil {
		cancel()
	}
	switch err := <-merged; {
	case errors.Is(err, stream.ErrChanged):
		e.mu.Lock()
		defer e.mu.Unlock()
		e.giveBack(errReread, func(other *run) bool { return other == r })
		return result, peerFault("%v", err)
	case err != nil:
		return result, inputFailure(err)
	}
	return result, failure
}

func (e *Executor) fetchParts(ctx context.Context, pin *blocks.Pin, feeds []task.Feed) error {
	var files []task.File
	var sources task.Sources
	for _, feed := range feeds {
		feed.Stdout.Entry.Path = "stdout"
		if err := feed.Stdout.Entry.Validate(); err != nil {
			return err
		}
		files, sources.Groups = append(files, feed.Stdout), append(sources.Groups, feed.Sources.Groups...)
	}
	return e.fetch(ctx, pin, files, sources)
}

func (e *Executor) feed(s *session, feed *task.Feed) error {
	e.learn(feed.Sources.Peers)
	e.mu.Lock()
	defer e.mu.Unlock()
	if r := s.runs[feed.Reader]; r != nil && r.merge != nil {
		return r.merge.Tell(*feed)
	}
	return nil
}

// hungry reports whether a task still needs its coordinator: for news of writers, or since it is attached.
func (r *run) hungry() bool {
	if r.merge == nil {
		return r.spec.Attached
	}
	hungry, _ := r.merge.Hungry()
	return hungry
}

// relieveSlots gives back a reader that may be waiting for the very task that waits for its slot.
func (e *Executor) relieveSlots() {
	at := slices.IndexFunc(e.running, func(r *run) bool {
		if r.merge == nil || r.aborted {
			return false
		}
		_, starved := r.merge.Hungry()
		return starved > starveFor<<min(max(r.attempt-1, 0), 8)+time.Since(r.since)-starved
	})
	if at < 0 {
		return
	}
	waiting := len(e.resuming) > 0
	for _, j := range e.jobs {
		waiting = waiting || j.share.Ready() > 0
	}
	if waiting {
		starved := e.running[at]
		e.giveBack(errStarved, func(r *run) bool { return r == starved })
	}
}
