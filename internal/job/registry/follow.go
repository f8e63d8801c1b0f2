package registry

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	recordsAtOnce = 256
	// An absent holder is tried again less and less often, and at once when it connects.
	firstRetry, lastRetry = time.Second, 5 * time.Minute
)

// holder is what this peer knows of another that holds the same job.
type holder struct {
	// tried is set once its journal has been read to the end, or could not be.
	tried bool
	// standing is zero while it is absent.
	standing standing
	poke     chan struct{}
	stop     context.CancelFunc
}

// settled reports whether every other holder has been tried. The lock must be held.
func (j *job) settled() bool {
	return !slices.ContainsFunc(holders(j.header), func(id peer.ID) bool {
		return id != j.d.self && (j.others[id] == nil || !j.others[id].tried)
	})
}

func (j *job) poke(id peer.ID) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if other := j.others[id]; other != nil {
		select {
		case other.poke <- struct{}{}:
		default:
		}
	}
}

func (j *job) release() { j.update(func() { j.released = true }) }

// followOthers starts and stops following as the holders change. Once the job
// has ended, only the submitter has anything more to say.
func (t *tender) followOthers() {
	t.mu.Lock()
	defer t.mu.Unlock()
	wanted := holders(t.header)
	if !t.header.Summary.Ended.IsZero() {
		wanted = wanted[:1]
	}
	for id, other := range t.others {
		if !slices.Contains(wanted, id) {
			other.stop()
			delete(t.others, id)
		}
	}
	for _, id := range wanted {
		if id != t.d.self && t.others[id] == nil {
			ctx, stop := context.WithCancel(t.ctx)
			other := &holder{poke: make(chan struct{}, 1), stop: stop}
			t.others[id] = other
			t.following.Go(func() { t.follow(ctx, id, other) })
		}
	}
}

func (t *tender) follow(ctx context.Context, id peer.ID, other *holder) {
	select {
	case <-t.d.Network.Ready():
	case <-other.poke:
	case <-ctx.Done():
	}
	read := 0
	for retry := firstRetry; ctx.Err() == nil; retry = min(2*retry, lastRetry) {
		err := t.listen(ctx, id, &read, func(s standing) {
			retry = firstRetry
			if id == t.submitter && s.Ended != "" {
				t.release()
			}
			t.hear(other, s)
		})
		if errors.Is(err, errNotHeld) && id == t.submitter {
			t.release()
		}
		t.hear(other, standing{})
		select {
		case <-time.After(retry):
		case <-other.poke:
		case <-ctx.Done():
		}
	}
}

func (t *tender) hear(other *holder, s standing) {
	t.mu.Lock()
	news := !other.tried || other.standing != s
	t.mu.Unlock()
	if news {
		t.update(func() { other.tried, other.standing = true, s })
	}
}

// listen copies a holder's journal until the stream breaks or the peer falls silent.
func (t *tender) listen(ctx context.Context, id peer.ID, read *int, hear func(standing)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c, err := t.d.converse(ctx, id, request{Job: t.id, Follow: read})
	if err != nil {
		return err
	}
	defer c.close()
	var replies atomic.Int64
	t.following.Go(func() {
		t.awaitSilence(ctx, id, &replies)
		stop()
	})
	for {
		r, err := c.next()
		if err != nil {
			return err
		}
		if err := t.merger.merge(r.Records); err != nil {
			return err
		}
		*read += len(r.Records)
		replies.Add(1)
		if r.Standing != nil {
			hear(*r.Standing)
		}
	}
}

// awaitSilence counts heartbeats and not time, so that this peer's own sleep is not taken for the other's.
func (t *tender) awaitSilence(ctx context.Context, id peer.ID, replies *atomic.Int64) {
	ticker := time.NewTicker(task.Heartbeat)
	defer ticker.Stop()
	var lastCount int64
	var lastByte time.Time
	for silence := time.Duration(0); silence < task.Lease; silence += task.Heartbeat {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if count, heard := replies.Load(), t.d.Network.LastHeard(id); count != lastCount || heard.After(lastByte) {
			lastCount, lastByte, silence = count, heard, 0
		}
	}
}

func (j *job) serveFollower(stream io.Writer, skip int) {
	ticker := time.NewTicker(task.Heartbeat)
	defer ticker.Stop()
	for {
		// The standing is read first, so that no record from before it is missed.
		j.mu.Lock()
		now := standing{Willing: j.willing(), Leading: j.coordinator != nil}
		if !j.header.Summary.Ended.IsZero() {
			now.Ended = j.header.Summary.State
		}
		changed, released := j.changed, j.released
		j.mu.Unlock()

		records, err := j.d.Journal.Records(j.id, skip, recordsAtOnce)
		if err != nil || released {
			return
		}
		skip += len(records)
		answer := reply{Records: records}
		if len(records) < recordsAtOnce {
			answer.Standing = &now
		}
		if wire.Write(stream, answer) != nil {
			return
		}
		if answer.Standing != nil {
			select {
			case <-changed:
			case <-ticker.C:
			case <-j.d.ctx.Done():
				return
			}
		}
	}
}
