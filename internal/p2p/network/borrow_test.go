package network

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	p2p "github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/p2p/membership"
	"github.com/moyai-net/moyai/internal/testing/simnet"
	"github.com/moyai-net/moyai/relay"
)

const ownersProtocol = "/owner/echo/1"

// lend gives a peer a host with libp2p's own defaults, which serves a protocol of its owner's.
func (l lab) lend(name string, link simnet.Link) *testPeer {
	p := l.prepare(name, link)
	h, err := libp2p.New(slices.Concat(p.machine.Transports, []libp2p.Option{
		libp2p.Identity(p.config.Home.Key()), libp2p.ListenAddrStrings(p.machine.Listen...), libp2p.DisableMetrics()})...)
	l.must(err)
	l.Cleanup(func() { h.Close() })
	h.SetStreamHandler(ownersProtocol, func(s p2p.Stream) {
		defer s.Close()
		_, _ = io.Copy(s, s)
	})
	p.config.Host = h
	return p
}

func (p *testPeer) ownersStream(to *testPeer) p2p.Stream {
	h := p.config.Host
	p.lab.must(h.Connect(p.lab.Context(), peer.AddrInfo{ID: to.id, Addrs: to.config.Host.Addrs()}))
	s, err := h.NewStream(p.lab.Context(), to.id, ownersProtocol)
	p.lab.must(err)
	p.lab.must(roundTrip(s))
	return s
}

func TestOwnersStreamsOutlastWhateverThePeersDo(t *testing.T) {
	simulate(t, func(l lab) {
		founder, member, stranger := l.lend("founder", simnet.Link{}), l.lend("member", simnet.Link{}), l.lend("stranger", simnet.Link{})
		streams := []p2p.Stream{member.ownersStream(founder), stranger.ownersStream(founder), member.ownersStream(stranger)}
		stillWork := func(after string) {
			time.Sleep(strangerStay + 2*tick)
			for i, s := range streams {
				if err := roundTrip(s); err != nil {
					l.Fatalf("stream %d after %s: %v", i, after, err)
				}
			}
		}
		member.start().join(founder.start(), membership.Member)
		stillWork("the join")
		asked := time.Now()
		if l.must(founder.echo(member)); founder.LastHeard(member.id).Before(asked) {
			l.Error("the member's answer was not heard")
		}

		if member.shut(); founder.linked(member) {
			l.Error("a peer that has closed is still listed as connected")
		}
		stillWork("Close")
		l.meshed(time.Second, founder, member.start())
		ours, err := member.Host().NewStream(l.Context(), founder.id, echoProtocol)
		l.must(err)
		l.must(roundTrip(ours))

		l.must(founder.revoke("member"))
		member.until(time.Second, "it knows that it is out", member.isRevoked)
		stillWork("the revocation")
		if roundTrip(ours) == nil {
			l.Error("a revoked peer's stream still works")
		}
	})
}

func TestBorrowedHostIsReachedThroughARelay(t *testing.T) {
	simulate(t, func(l lab) {
		public := l.lend("public", simnet.Link{}).start()
		hidden := l.lend("hidden", simnet.Link{Symmetric: true}).start().join(public, membership.Member)
		other := l.prepare("other", simnet.Link{Symmetric: true}).start().join(public, membership.Member)
		l.meshed(time.Minute, public, hidden, other)
		l.must(other.echo(hidden))
		if member, _ := other.Member(hidden.id); member.Path != relay.Relayed {
			l.Errorf("the path is %q", member.Path)
		}
		if entry, _ := public.roster.Member(hidden.id); len(entry.Addrs) < 2 {
			l.Errorf("the card names no relay: %v", entry.Addrs.Unpack())
		}
	})
}
