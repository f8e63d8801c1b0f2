package relay

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/event"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	ma "github.com/multiformats/go-multiaddr"
)

const (
	// forgetAfter is how long a member's card outlasts its connections.
	forgetAfter = time.Hour
	// exchangeTimeout bounds each of this package's short streams.
	exchangeTimeout = 15 * time.Second
	// maxMessage bounds each message on them.
	maxMessage = 8 << 10
)

// member is what this peer knows about the way to another.
type member struct {
	id    peer.ID
	conns []network.Conn
	// fingerprint changes with conns and their origins. A new connection may lead
	// to a restarted peer, which has forgotten this one's card and reservation.
	fingerprint string
	left        time.Time

	card card
	// told is whether card came since the member connected.
	told bool
	// delivered is the edition of this peer's card that the member has.
	delivered int

	// punched is whether a direct connection may owe itself to a punch.
	punched, answering bool
	held, wasRelay     bool

	// unwatch is set while this peer depends on the member as a relay.
	unwatch context.CancelFunc

	deliver, shorten, reserve, redial chore
}

// direct returns the member's connections that pass no relay.
func (m *member) direct() []network.Conn {
	return slices.DeleteFunc(slices.Clone(m.conns), IsRelayed)
}

func (p *Paths) member(id peer.ID) *member {
	if p.known[id] == nil {
		p.known[id] = &member{id: id, left: time.Now()}
	}
	return p.known[id]
}

func (p *Paths) isMember(id peer.ID) bool {
	_, ok := p.members.Name(id)
	return ok
}

func (p *Paths) online() iter.Seq2[peer.ID, *member] {
	return func(yield func(peer.ID, *member) bool) {
		for id, m := range p.known {
			if len(m.conns) > 0 && !yield(id, m) {
				return
			}
		}
	}
}

func (p *Paths) wake() {
	select {
	case p.wakeUp <- struct{}{}:
	default:
	}
}

func (p *Paths) run() {
	for {
		next := p.review()
		select {
		case <-p.ctx.Done():
			return
		case <-p.wakeUp:
		case <-time.After(time.Until(next)):
		}
	}
}

// review compares what is with what should be, and starts the chores that close
// the gap. No event is handled on its own, so none can be missed or come out of
// order. It returns the time at which the next chore falls due.
func (p *Paths) review() time.Time {
	isMember := map[peer.ID]bool{}
	for _, id := range p.host.Network().Peers() {
		isMember[id] = p.isMember(id)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.nextChore = time.Now().Add(forgetAfter)
	if p.ctx.Err() != nil {
		return p.nextChore
	}
	p.trackConnections(isMember)
	p.locate()
	p.checkReach()
	p.keepRelays()
	p.redrawCard()
	p.settled = true
	for _, m := range p.online() {
		p.settled = p.settled && m.told && !m.reserve.running
		p.deliverCard(m)
		p.shortenPath(m)
	}
	p.publishAddrs()
	p.reviews++
	close(p.reviewed)
	p.reviewed = make(chan struct{})
	return p.nextChore
}

// trackConnections takes verdicts on the peers that were connected a moment ago.
func (p *Paths) trackConnections(isMember map[peer.ID]bool) {
	for id, member := range isMember {
		if member {
			p.member(id)
		}
	}
	for id, m := range p.known {
		var conns []network.Conn
		if member, judged := isMember[id]; member || !judged {
			conns = p.host.Network().ConnsToPeer(id)
		}
		p.setConns(m, conns)
		if len(conns) == 0 && time.Since(m.left) > forgetAfter {
			delete(p.known, id)
		}
	}
}

func fingerprintOf(conns []network.Conn) string {
	var text strings.Builder
	for _, conn := range conns {
		if text.WriteString(conn.ID()); !IsRelayed(conn) {
			text.Write(origin(conn).Bytes())
		}
	}
	return text.String()
}

func (p *Paths) setConns(m *member, conns []network.Conn) {
	fingerprint := fingerprintOf(conns)
	if fingerprint == m.fingerprint {
		return
	}
	p.doubtSuperseded(m.conns, conns)
	if pathOf(m.conns) != pathOf(conns) {
		m.shorten.reset()
	}
	m.conns, m.fingerprint, m.delivered = conns, fingerprint, 0
	m.deliver.reset()
	m.reserve.reset()
	if len(conns) == 0 {
		m.left, m.told, m.punched = time.Now(), false, false
		p.host.ConnManager().Unprotect(m.id, clientTag)
	}
}

func (p *Paths) publishAddrs() {
	addrs := slices.Concat[[]ma.Multiaddr](p.card.Local, p.card.Outer, p.circuitAddrs())
	slices.SortFunc(addrs, ma.Multiaddr.Compare)
	switch old := p.advertised.Swap(&addrs); {
	case old != nil && sameAddrs(*old, addrs):
	case p.config.AddrsChanged != nil:
		p.config.AddrsChanged() // the event would wipe out the relays of the host's owner
	default:
		p.wg.Go(func() { _ = p.addrsChanged.Emit(event.EvtAutoRelayAddrsUpdated{}) }) // fails only once closed
	}
}

// await returns once done holds after a review, or ctx ends. It calls done with
// the lock held.
func (p *Paths) await(ctx context.Context, done func() bool) bool {
	for {
		p.mu.Lock()
		ok, reviewed := done(), p.reviewed
		p.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-reviewed:
		case <-ctx.Done():
			return false
		case <-p.ctx.Done():
			return false
		}
	}
}

// handle serves short exchanges, which end with an error or with [Paths.Close].
func (p *Paths) handle(id protocol.ID, serve func(context.Context, network.Stream) error) {
	p.host.SetStreamHandler(id, func(s network.Stream) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.spawn(func() {
			if err := converse(p.ctx, s, serve); err != nil {
				p.log.Debug("exchange failed", "protocol", id, "peer", s.Conn().RemotePeer(), "error", err)
			}
		})
	})
}

// spawn needs the lock, which orders it with [Paths.Close].
func (p *Paths) spawn(work func()) {
	if p.ctx.Err() == nil {
		p.wg.Go(work)
	}
}

// ask runs a short exchange with a member that is connected already.
func (p *Paths) ask(ctx context.Context, id peer.ID, proto protocol.ID, talk func(context.Context, network.Stream) error) error {
	opening, cancel := context.WithTimeout(network.WithNoDial(ctx, "only on an open path"), exchangeTimeout)
	defer cancel()
	s, err := p.host.NewStream(opening, id, proto)
	if err != nil {
		return err
	}
	return converse(ctx, s, talk)
}

func converse(ctx context.Context, s network.Stream, talk func(context.Context, network.Stream) error) error {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = s.Reset() })()
	if err := talk(ctx, s); err != nil {
		_ = s.Reset()
		return err
	}
	_ = s.Close() // all is said; the other side may have gone first
	return nil
}
