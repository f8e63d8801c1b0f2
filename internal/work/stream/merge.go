package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/ipfs/go-cid"
	"golang.org/x/sync/errgroup"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

const (
	// MaxWriters bounds the writers of one stream.
	MaxWriters = 1_000_000
	// maxUnread bounds the bytes of ended writers' feeds that wait for the reader. Each counts feedWeight beside its data.
	maxUnread, feedWeight = 512 << 20, 256
	// One fetch brings at most this many ended parts, and stops adding them at this many bytes.
	fetchCount, fetchBytes = 64, 256 << 20
)

// ErrChanged means that a writer ended with other output than its reader has been given.
var ErrChanged = errors.New("a writer's output is not what was read")

// Fetch brings the parts of writers that have ended into the store.
type Fetch func(ctx context.Context, pin *blocks.Pin, feeds []task.Feed) error

// Merge joins the writers' parts into one reader's stdin. It is safe for concurrent use.
type Merge struct {
	hub     *Hub
	fetch   Fetch
	writers int
	// turn is held by the lane that is in the middle of a line.
	turn chan struct{}
	// news wakes Run when fresh has lanes that it has not started.
	news chan struct{}
	out  io.Writer

	mu    sync.Mutex
	lanes map[int32]*lane
	fresh []*lane
	// parts has the CID of each writer that has ended.
	parts  map[int32]cid.Cid
	unread int
	// fed is when the last write to the reader returned, and zero during one.
	fed time.Time
}

// NewMerge prepares the stdin of a task that reads so many writers.
func (h *Hub) NewMerge(writers int, fetch Fetch) *Merge {
	return &Merge{hub: h, fetch: fetch, writers: writers, turn: make(chan struct{}, 1), news: make(chan struct{}, 1),
		lanes: map[int32]*lane{}, parts: map[int32]cid.Cid{}}
}

// Tell records where a writer's output is, or that it has ended. It does not block. Its error means that the coordinator passed a limit.
func (m *Merge) Tell(feed task.Feed) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ended := m.parts[feed.Writer]; ended {
		return nil
	}
	l := m.lanes[feed.Writer]
	if l == nil {
		l = &lane{Merge: m, told: make(chan struct{}, 1)}
		m.lanes[feed.Writer], m.fresh = l, append(m.fresh, l)
		signal(m.news)
	}
	if feed.Ended {
		m.parts[feed.Writer] = feed.Stdout.Entry.CID
		m.unread += feedWeight + len(feed.Stdout.Data)
	}
	if l.interrupt != nil && l.feed.Flow != feed.Flow {
		l.interrupt()
	}
	l.feed = feed
	signal(l.told)
	if len(m.lanes) > min(m.writers, MaxWriters) || m.unread > maxUnread {
		return fmt.Errorf("it told a reader of more than its %d writers, or of more than %d bytes ahead", m.writers, maxUnread)
	}
	return nil
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Hungry reports whether any writer has not ended, and if so for how long the reader has had nothing.
func (m *Merge) Hungry() (hungry bool, starved time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if hungry = len(m.parts) < m.writers; hungry && !m.fed.IsZero() {
		starved = time.Since(m.fed)
	}
	return hungry, starved
}

// Run writes the stream to out, and returns its [task.StreamDigest] when every writer has
// ended. If out fails, the reader has stopped reading, and what it got is still checked.
func (m *Merge) Run(ctx context.Context, out io.Writer) ([]byte, error) {
	m.out = out
	m.noteFed(time.Now())
	group, ctx := errgroup.WithContext(ctx)
	// Writers that had ended when they were first told of are played in that order.
	stored := make(chan *lane, m.writers)
	group.Go(func() error { return m.playStored(ctx, stored) })
	for begun := 0; begun < m.writers && ctx.Err() == nil; {
		select {
		case <-m.news:
		case <-ctx.Done():
		}
		m.mu.Lock()
		for _, l := range m.fresh {
			if begun++; l.feed.Ended && len(l.feed.From) == 0 && begun <= m.writers {
				stored <- l
			} else {
				group.Go(func() error { return l.follow(ctx) })
			}
		}
		m.fresh = nil
		m.mu.Unlock()
	}
	close(stored)
	cancelled := context.Cause(ctx)
	if err := group.Wait(); err != nil || cancelled != nil {
		return nil, cmp.Or(err, cancelled)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return task.StreamDigest(m.parts), nil
}

func (m *Merge) playStored(ctx context.Context, stored <-chan *lane) error {
	for first := range stored {
		batch, size := []*lane{first}, first.feed.Stdout.Entry.Size
		for len(stored) > 0 && len(batch) < fetchCount && size < fetchBytes {
			l := <-stored
			batch, size = append(batch, l), size+l.feed.Stdout.Entry.Size
		}
		if err := m.play(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}

// play gives the reader the rest of the parts of writers that have ended.
func (m *Merge) play(ctx context.Context, lanes ...*lane) error {
	var feeds []task.Feed
	for _, l := range lanes {
		if !l.whole() {
			feeds = append(feeds, l.feed)
		}
	}
	pin := m.hub.store.NewPin()
	defer pin.Release()
	if err := m.fetch(ctx, pin, slices.DeleteFunc(feeds, func(f task.Feed) bool { return f.Stdout.Inline() })); err != nil {
		return err
	}
	for _, l := range lanes {
		if err := l.finish(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (m *Merge) noteFed(at time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fed = at
}

// give is called by the lane whose turn it is.
func (m *Merge) give(p []byte) {
	if len(p) > 0 {
		m.noteFed(time.Time{})
		_, _ = m.out.Write(p) // a reader need not read to the end
		m.noteFed(time.Now())
	}
}
