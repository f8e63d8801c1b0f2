package network

import (
	"bufio"
	"context"
	"time"

	p2p "github.com/libp2p/go-libp2p/core/network"
)

// exchangeTimeout bounds each of this package's streams.
const exchangeTimeout = 20 * time.Second

// signal wakes a loop. Several raised before it looks count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (n *Network) locked(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
}

// spawn starts work that Close waits for, unless Close has begun.
func (n *Network) spawn(work func()) (started bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.spawnLocked(work)
}

func (n *Network) spawnLocked(work func()) (started bool) {
	if n.ctx.Err() != nil {
		return false
	}
	n.running.Go(work)
	return true
}

// notifyLocked makes every [Network.await] look again.
func (n *Network) notifyLocked() {
	close(n.changed)
	n.changed = make(chan struct{})
}

// await reports whether done came to hold before ctx ended or the peer closed.
// It calls done with the lock held.
func (n *Network) await(ctx context.Context, done func() bool) bool {
	for {
		n.mu.Lock()
		ok, changed := done(), n.changed
		n.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		case <-n.ctx.Done():
			return false
		}
	}
}

// awaitStart holds back a caller that came before Start had finished.
func (n *Network) awaitStart() bool {
	select {
	case <-n.started:
		return true
	case <-n.ctx.Done():
		return false
	}
}

// within returns a context that ends with ctx, after a time, or with Close.
func (n *Network) within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	unhook := context.AfterFunc(n.ctx, cancel)
	return ctx, func() {
		unhook()
		cancel()
	}
}

// talk is one side of a short exchange.
type talk func(p2p.Stream, *bufio.Reader) error

// converse runs an exchange to its end, or resets the stream.
func (n *Network) converse(ctx context.Context, s p2p.Stream, talk talk) error {
	ctx, cancel := n.within(ctx, exchangeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { s.Reset() })()
	if err := talk(s, bufio.NewReader(s)); err != nil {
		s.Reset()
		return err
	}
	_ = s.Close() // all is said, and the other side may have gone first
	return nil
}

func (n *Network) handler(serve talk) p2p.StreamHandler {
	return func(s p2p.Stream) {
		taken := n.awaitStart() && n.spawn(func() {
			if err := n.converse(n.ctx, s, serve); err != nil {
				n.log.Debug("exchange failed", "protocol", s.Protocol(), "peer", s.Conn().RemotePeer(), "error", err)
			}
		})
		if !taken {
			s.Reset()
		}
	}
}
