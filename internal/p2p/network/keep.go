package network

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	p2p "github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/time/rate"
)

const (
	// A peer dials until it has wantedLinks members. Past mostLinks it hangs up
	// on idle ones, down to fewerLinks.
	wantedLinks = 24
	fewerLinks  = 64
	mostLinks   = 96
	// linkGrace is how long a new link is safe from trimming.
	linkGrace = 30 * time.Second

	maxDials       = 32
	dialsPerSecond = 2
	dialBurst      = 64
	// Retries slow down to longestRetry, or further in a network where so
	// many are absent that each gets only one dial in every retryShare.
	firstRetry   = time.Second
	longestRetry = 30 * time.Second
	retryShare   = 5 * time.Second

	// A stranger may stay long enough to join.
	strangerStay = time.Minute
	maxStrangers = 256

	tick         = 5 * time.Second
	compareEvery = time.Minute
	// exploreEvery paces dials beyond need, which mend a network that was split.
	exploreEvery = 5 * time.Minute
	// A tick that is sleepGap late means that the machine has slept.
	sleepGap = 15 * time.Second

	readyTimeout  = 5 * time.Second
	stragglerWait = 300 * time.Millisecond
	settleTimeout = 2 * time.Second
)

// contact is the dialling state of another member. Its fields need the lock.
type contact struct {
	due            time.Time
	failures       int
	dialing, tried bool
}

// jitter spreads peers that would otherwise act at the same instant.
func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2+1) }

func (c *contact) fail(longest time.Duration) {
	const maxDoublings = 20
	c.due = time.Now().Add(jitter(min(firstRetry<<min(c.failures, maxDoublings), longest)))
	c.failures++
}

// lost counts a link that broke at once as one more failure.
func (c *contact) lost(lasted time.Duration) {
	if lasted > tick {
		c.failures = 0
	}
	c.fail(longestRetry)
}

// retrySoon acts on a sign that a member is up.
func (n *Network) retrySoon(id peer.ID, delay time.Duration) {
	n.locked(func() {
		if c := n.contacts[id]; c != nil {
			c.due, c.failures = time.Now().Add(jitter(delay)), 0
		}
	})
	n.wake.raise()
}

// keepConnected holds the number of connections within bounds, and keeps the
// roster in step with the others'.
func (n *Network) keepConnected() {
	budget := rate.NewLimiter(dialsPerSecond, dialBurst)
	last := time.Now()
	compare, explore := last.Add(jitter(compareEvery)), last.Add(jitter(exploreEvery))
	for {
		now := time.Now()
		// Whether the monotonic clock runs during sleep depends on the system.
		if max(now.Sub(last), now.Round(0).Sub(last.Round(0))) > tick+sleepGap {
			n.wakeUp()
		}
		last = now
		if now.After(compare) {
			compare = now.Add(compareEvery)
			n.compareWithAny()
		}
		exploring := now.After(explore)
		if exploring {
			explore = now.Add(exploreEvery)
		}
		n.trim()
		select {
		case <-time.After(n.dialSome(budget, exploring)):
		case <-n.wake:
		case <-n.ctx.Done():
			return
		}
	}
}

// wakeUp drops the connections that died during a sleep, which would take
// half a minute to notice, and makes every member due.
func (n *Network) wakeUp() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.contacts {
		c.due, c.failures = time.Time{}, 0
	}
	for id := range n.links {
		n.spawnLocked(func() {
			if asked := time.Now(); !n.ping(id) && n.LastHeard(id).Before(asked) {
				_ = n.open.Network().ClosePeer(id) // dead to a borrowed host's owner too
			}
		})
	}
}

func (n *Network) compareWithAny() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if links := slices.Collect(maps.Values(n.links)); len(links) > 0 {
		n.compareLocked(links[rand.IntN(len(links))])
	}
}

// dialSome starts the dials that are wanted and due, and says when to look again.
func (n *Network) dialSome(budget *rate.Limiter, exploring bool) time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.links) >= wantedLinks && !exploring {
		return tick
	}
	var due []peer.ID
	wait, dialing := tick, 0
	for id, c := range n.contacts {
		switch rest := time.Until(c.due); {
		case n.links[id] != nil:
		case c.dialing:
			dialing++
		case rest > 0:
			wait = min(wait, rest)
		default:
			due = append(due, id)
		}
	}
	rand.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
	// Some of those dialled will be off, so a few more are than are lacking.
	room := min((wantedLinks-len(n.links))*3/2, maxDials) - dialing
	if len(n.links) >= wantedLinks {
		room = 1
	} else {
		n.likeliestFirstLocked(due)
	}
	for _, id := range due[:max(0, min(room, len(due)))] {
		if !budget.Allow() {
			return min(wait, time.Second/dialsPerSecond)
		}
		c := n.contacts[id]
		c.dialing = n.spawnLocked(func() { n.attempt(id, c) })
	}
	return wait
}

func (n *Network) likeliestFirstLocked(ids []peer.ID) {
	seen := make(map[peer.ID]int64, len(ids))
	for _, id := range ids {
		seen[id] = n.store.recall(id).Hour
	}
	slices.SortStableFunc(ids, func(a, b peer.ID) int {
		return cmp.Or(cmp.Compare(n.contacts[a].failures, n.contacts[b].failures), cmp.Compare(seen[b], seen[a]))
	})
}

func (n *Network) attempt(id peer.ID, c *contact) {
	var due time.Time
	n.locked(func() { due = c.due })
	err := n.dial(n.ctx, id)
	// The connection may be older than this peer, or than the other.
	if conns := n.open.Network().ConnsToPeer(id); n.borrows() && len(conns) > 0 {
		err = n.greet(n.ctx, conns[len(conns)-1])
	}
	if err != nil {
		n.log.Debug("a member did not answer", "peer", id, "error", err)
	} else {
		ctx, cancel := context.WithTimeout(n.ctx, exchangeTimeout)
		defer cancel()
		if !n.await(ctx, func() bool { return n.links[id] != nil || !n.isConnected(id) }) && n.ctx.Err() == nil {
			n.hangUp(id) // it called, but never said hello
		}
	}
	n.locked(func() {
		c.dialing, c.tried = false, true
		// A sign of life during the dial has set a time of its own.
		if n.links[id] == nil && c.due.Equal(due) {
			c.fail(max(longestRetry, time.Duration(len(n.contacts)-len(n.links))*retryShare))
		}
		n.notifyLocked()
	})
	n.wake.raise()
}

// trim hangs up on strangers that stay or throng, and on surplus members.
func (n *Network) trim() {
	if n.borrows() {
		return
	}
	var strangers, surplus []p2p.Conn
	conns := n.open.Network().Conns()
	n.locked(func() {
		for _, conn := range conns {
			if n.links[conn.RemotePeer()] == nil {
				strangers = append(strangers, conn)
			}
		}
		if len(n.links) <= mostLinks {
			return
		}
		excess := len(n.links) - fewerLinks
		for id, l := range n.links {
			if excess > 0 && time.Since(l.since) > linkGrace && !n.open.ConnManager().IsProtected(id, "") && !slices.ContainsFunc(l.conns, isBusy) {
				surplus, excess = append(surplus, l.conns...), excess-1
			}
		}
	})
	slices.SortFunc(strangers, func(a, b p2p.Conn) int { return b.Stat().Opened.Compare(a.Stat().Opened) })
	for newer, conn := range strangers {
		if newer >= maxStrangers || time.Since(conn.Stat().Opened) > strangerStay {
			surplus = append(surplus, conn)
		}
	}
	for _, conn := range surplus {
		conn.Close()
	}
}

func isBusy(conn p2p.Conn) bool {
	return slices.ContainsFunc(conn.GetStreams(), func(s p2p.Stream) bool { return !isRouting(s.Protocol()) })
}

// inStepLocked reports whether a member is connected, with nothing left to exchange.
func (n *Network) inStepLocked(id peer.ID) bool {
	l := n.links[id]
	return l != nil && !l.sending
}

func (n *Network) becomeReady() {
	defer close(n.ready)
	n.settle(n.ctx)
}

// settle waits until the members have been tried. Once one has answered, those
// that take much longer are probably off, and are not waited for.
func (n *Network) settle(ctx context.Context) {
	began := time.Now()
	count := func() (answered, pending int) {
		for id, c := range n.contacts {
			if n.inStepLocked(id) {
				answered++
			} else if n.links[id] != nil || !c.tried {
				pending++
			}
		}
		return answered, pending
	}
	first, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	n.await(first, func() bool {
		answered, pending := count()
		return answered > 0 || pending == 0
	})
	rest, cancel := context.WithTimeout(first, stragglerWait+2*time.Since(began))
	defer cancel()
	n.await(rest, func() bool {
		answered, pending := count()
		return answered >= wantedLinks || pending == 0
	})
	relays, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	n.paths.Settle(relays)
}
