package network

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/libp2p/go-libp2p/core/host"
	p2p "github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	circuit "github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/proto"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/moyai-net/moyai/internal/p2p/membership"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/relay"
)

// MayBorrow says why a peer, which may be one that relays, cannot run on a host.
func MayBorrow(h host.Host, relays bool) error {
	if serves(h, helloProtocol) {
		return errors.New("another node is running on this host: close it first")
	}
	if relays && serves(h, circuit.ProtoIDv2Hop) {
		return errors.New("the host has a relay service, which the node's would replace: leave Config.Public and Config.Announce empty")
	}
	return nil
}

func serves(h host.Host, id protocol.ID) bool { return slices.Contains(h.Mux().Protocols(), id) }

func (n *Network) borrows() bool { return n.config.Host != nil }

func (n *Network) borrowHost(announce []ma.Multiaddr) {
	// The relay transport's own address is no place to listen at.
	listen := ma.FilterAddrs(n.config.Host.Network().ListenAddresses(), func(addr ma.Multiaddr) bool {
		return addr[0].Code() != ma.P_CIRCUIT
	})
	config := n.pathsConfig(listen, announce)
	config.AddrsChanged = n.moved.raise
	// A host has room for one relay service, and its owner may start one later.
	config.Transient = config.Transient || !config.Public && len(announce) == 0
	n.paths = relay.New(config)
	n.open = &borrowed{Host: n.config.Host, network: n}
}

// borrowed is this peer's share of a host that belongs to the program. It makes
// up for the options that the host was built without.
type borrowed struct {
	host.Host
	network *Network
	// handled holds each protocol.ID that this peer has set a handler for.
	handled sync.Map
}

func (b *borrowed) Addrs() []ma.Multiaddr {
	return ma.Unique(slices.Concat(b.Host.Addrs(), b.network.paths.Addrs()))
}

func (b *borrowed) SetStreamHandler(id protocol.ID, handler p2p.StreamHandler) {
	b.SetStreamHandlerMatch(id, func(asked protocol.ID) bool { return asked == id }, handler)
}

func (b *borrowed) SetStreamHandlerMatch(id protocol.ID, match func(protocol.ID) bool, handler p2p.StreamHandler) {
	b.handled.Store(id, true)
	b.Host.SetStreamHandlerMatch(id, match, func(s p2p.Stream) { handler(&overheard{s, b.network.heard}) })
}

func (b *borrowed) NewStream(ctx context.Context, id peer.ID, protocols ...protocol.ID) (p2p.Stream, error) {
	s, err := b.Host.NewStream(ctx, id, protocols...)
	if err != nil {
		return nil, err
	}
	return &overheard{s, b.network.heard}, nil
}

// Close gives the host back.
func (b *borrowed) Close() error {
	for id := range b.handled.Range {
		b.RemoveStreamHandler(id.(protocol.ID))
	}
	b.resetStreams(b.Network().Conns())
	return nil
}

// resetStreams ends Moyai's own streams, and any other that this peer serves, such as a circuit.
func (b *borrowed) resetStreams(conns []p2p.Conn) {
	for _, conn := range conns {
		for _, s := range conn.GetStreams() {
			_, handled := b.handled.Load(s.Protocol())
			if strings.HasPrefix(string(s.Protocol()), "/moyai/") || handled && s.Stat().Direction == p2p.DirInbound {
				s.Reset()
			}
		}
	}
}

// overheard tells of its reads, as the bandwidth reporter of a peer's own host does.
type overheard struct {
	p2p.Stream
	heard *hearing
}

func (s *overheard) Read(buf []byte) (int, error) {
	n, err := s.Stream.Read(buf)
	s.heard.LogRecvMessageStream(int64(n), "", s.Conn().RemotePeer())
	return n, err
}

// sayGoodbye stands in for hanging up. It runs once all other work has stopped.
func (n *Network) sayGoodbye() {
	ctx, cancel := context.WithTimeout(p2p.WithNoDial(context.Background(), "only on an open path"), tellTimeout)
	defer cancel()
	var calls sync.WaitGroup
	for _, id := range n.Connected() {
		calls.Go(func() {
			s, err := n.open.NewStream(ctx, id, helloProtocol)
			if err != nil {
				return
			}
			defer s.Reset()
			defer context.AfterFunc(ctx, func() { s.Reset() })()
			if wire.Write(s, hello{Run: n.run, Goodbye: true}) == nil {
				_, _ = s.Read(make([]byte, 1)) // the member closes the stream once it has acted
			}
		})
	}
	calls.Wait()
}

func (n *Network) hearGoodbye(from peer.ID, run uint64) {
	n.locked(func() {
		if l := n.links[from]; l != nil && l.run == run {
			n.unlinkLocked(l)
			n.notifyLocked()
		}
	})
}

// showRevocations tells a former member why it is out. With its connection
// still open, it would not call again and be shown the grounds.
func (n *Network) showRevocations(id peer.ID) {
	news := membership.News{Revocations: n.roster.Beyond(nil).Revocations}
	if _, err := n.roster.Standing(); err == nil && !news.Empty() {
		_ = n.call(n.ctx, id, rosterProtocol, telling(news)) // one that is gone finds out when it is back
	}
}
