package stream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

// A flow that broke is tried again after firstRetry, and then less and less often.
const firstRetry, lastRetry = time.Second, time.Minute

// lane carries one writer's output into a merge.
type lane struct {
	*Merge
	told chan struct{}
	// These two are guarded by Merge.mu. Once feed has ended, it no longer changes.
	feed      task.Feed
	interrupt context.CancelFunc

	// taken hashes every byte that the lane has accepted, so that another run of the writer can be checked against it.
	taken blocks.Hasher
	// line is the start of a line that the reader has not been given.
	line []byte
	// holding is set while the lane holds the turn, because the reader has the start of a line too long to buffer.
	holding bool
}

// follow passes on a writer's flows, one after another if it is run again, until it has ended.
func (l *lane) follow(ctx context.Context) error {
	var drained task.Flow
	for retry, tries := firstRetry, 0; ; tries++ {
		flowing, interrupt := context.WithCancel(ctx)
		l.mu.Lock()
		feed := l.feed
		l.interrupt = interrupt
		l.mu.Unlock()

		var err error
		if feed.Flow != drained && (!feed.Ended || tries == 0 && !l.hub.store.Has(feed.Stdout.Entry)) {
			feed.Mirror = feed.Mirror && retry == firstRetry // the disk may be why it broke
			if err = l.hub.follow(flowing, feed, l.newReplay(flowing)); err == nil {
				drained = feed.Flow
			}
		}
		interrupt()
		switch {
		case errors.Is(err, ErrChanged):
			return ErrChanged
		case feed.Ended:
			return l.play(ctx, l)
		}
		select {
		case <-l.told:
		case <-time.After(retry):
			retry = min(2*retry, lastRetry)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// whole reports whether the lane has accepted exactly the writer's final output.
func (l *lane) whole() bool {
	taken, final := l.taken.Entry(), l.feed.Stdout.Entry
	return taken.Size == final.Size && (final.Size == 0 || taken.CID == final.CID)
}

// finish takes the rest of a part that is inline or in the store, and ends its last line.
func (l *lane) finish(ctx context.Context) (err error) {
	if !l.whole() {
		content := io.NopCloser(bytes.NewReader(l.feed.Stdout.Data))
		if !l.feed.Stdout.Inline() {
			if content, err = l.hub.store.Open(l.feed.Stdout.Entry.CID); err != nil {
				return err
			}
		}
		defer content.Close()
		if _, err := io.Copy(l.newReplay(ctx), content); err != nil {
			return err
		}
		if !l.whole() {
			return ErrChanged
		}
	}
	if len(l.line) > 0 || l.holding {
		err = l.pass(ctx, []byte("\n"))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unread -= feedWeight + len(l.feed.Stdout.Data)
	l.feed, l.line = task.Feed{}, nil
	return err
}

// pass gives the reader the lines that p completes. It takes all of p or, with an error, none.
func (l *lane) pass(ctx context.Context, p []byte) error {
	if l.writers == 1 {
		l.give(p)
		return nil
	}
	complete := bytes.LastIndexByte(p, '\n') + 1
	if complete == 0 && !l.holding && len(l.line)+len(p) <= batchSize {
		l.line = append(l.line, p...)
		return nil
	}
	if !l.holding {
		select {
		case l.turn <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if l.holding = complete == 0; l.holding {
		complete = len(p)
	}
	l.give(l.line)
	l.give(p[:complete])
	if l.line = append(l.line[:0], p[complete:]...); !l.holding {
		<-l.turn
	}
	return nil
}

// replay is one reading of a part from its start. It skips what the lane has
// taken already, once it has seen that to be the same.
type replay struct {
	ctx     context.Context
	lane    *lane
	repeats int64
	seen    blocks.Hasher
}

func (l *lane) newReplay(ctx context.Context) io.Writer {
	return &replay{ctx: ctx, lane: l, repeats: l.taken.Entry().Size}
}

func (r *replay) Write(p []byte) (int, error) {
	old := int(min(r.repeats, int64(len(p))))
	if old > 0 {
		_, _ = r.seen.Write(p[:old])
		if r.repeats -= int64(old); r.repeats == 0 && r.seen.Entry() != r.lane.taken.Entry() {
			r.repeats = -1
		}
	}
	switch {
	case r.repeats < 0:
		return 0, ErrChanged
	case r.ctx.Err() != nil:
		return 0, context.Cause(r.ctx)
	case old == len(p):
		return old, nil
	}
	if err := r.lane.pass(r.ctx, p[old:]); err != nil {
		return old, err
	}
	_, _ = r.lane.taken.Write(p[old:])
	return len(p), nil
}
