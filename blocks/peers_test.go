package blocks

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	quic "github.com/libp2p/go-libp2p/p2p/transport/quic"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"github.com/libp2p/go-libp2p/x/simlibp2p"
	"github.com/marcopolo/simnet"
	"github.com/multiformats/go-multiaddr"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

type testPeer struct {
	*Exchange
	id peer.ID
}

func startPeer(tb testing.TB, options ExchangeOptions, transports ...libp2p.Option) testPeer {
	tb.Helper()
	h, err := libp2p.New(append(transports, libp2p.DisableMetrics(), libp2p.DisableIdentifyAddressDiscovery(),
		libp2p.ResourceManager(&network.NullResourceManager{}))...)
	check(tb, err)
	p := testPeer{NewExchange(h, newStore(tb), options), h.ID()}
	tb.Cleanup(func() { check(tb, errors.Join(p.Close(), h.Close())) })
	return p
}

var (
	uncapped ExchangeOptions
	withTCP  = libp2p.ChainOptions(libp2p.Transport(tcp.NewTCPTransport), libp2p.ListenAddrStrings("/ip4/127.0.0.1/tcp/0"))
)

func loopbackPeer(tb testing.TB) testPeer { return startPeer(tb, uncapped, withTCP) }

func infoOf(h host.Host) peer.AddrInfo {
	return peer.AddrInfo{ID: h.ID(), Addrs: h.Network().ListenAddresses()}
}

// from connects to holders and returns their IDs.
func (p testPeer) from(tb testing.TB, holders ...testPeer) (ids []peer.ID) {
	tb.Helper()
	for _, holder := range holders {
		check(tb, p.host.Connect(tb.Context(), infoOf(holder.host)))
		ids = append(ids, holder.id)
	}
	return ids
}

// get fetches, and returns how long that took.
func (p testPeer) get(tb testing.TB, wants ...Want) time.Duration {
	tb.Helper()
	start := time.Now()
	if err := p.Fetch(tb.Context(), p.store.NewPin(), wants...); err != nil {
		tb.Errorf("after %v: %v", time.Since(start), err)
	}
	return time.Since(start)
}

// twin is the option that gives another host this peer's identity.
func (p testPeer) twin() libp2p.Option { return libp2p.Identity(p.host.Peerstore().PrivKey(p.id)) }

func (p testPeer) got(holder testPeer) int64 { return p.Traffic()[holder.id].Received }

// misbehave makes a peer answer every ask with reply.
func (p testPeer) misbehave(reply func(ask, network.Stream) error) {
	p.host.SetStreamHandler(protocolID, func(stream network.Stream) {
		defer stream.Reset()
		for in := bufio.NewReader(stream); ; {
			if a, err := wire.Read[ask](in, maxFrame); err != nil || reply(a, stream) != nil {
				return
			}
		}
	})
}

// startRelay makes p a relay, and connects asker to holder through it.
func (p testPeer) startRelay(t *testing.T, asker, holder testPeer) {
	t.Helper()
	service, err := relay.New(p.host, relay.WithInfiniteLimits())
	check(t, err)
	t.Cleanup(func() { service.Close() })
	holder.from(t, p)
	asker.from(t, p)
	_, err = client.Reserve(t.Context(), holder.host, infoOf(p.host))
	check(t, err)
	circuit := multiaddr.StringCast("/p2p/" + p.id.String() + "/p2p-circuit")
	check(t, asker.host.Connect(t.Context(), peer.AddrInfo{ID: holder.id, Addrs: []multiaddr.Multiaddr{circuit}}))
}

// slowHost takes its time to write to the streams that others open.
type slowHost struct {
	host.Host
	wait func(bytes int) error
}

func (h slowHost) SetStreamHandler(id protocol.ID, handler network.StreamHandler) {
	h.Host.SetStreamHandler(id, func(s network.Stream) { handler(slowStream{s, h.wait}) })
}

type slowStream struct {
	network.Stream
	wait func(bytes int) error
}

func (s slowStream) Write(p []byte) (int, error) {
	if err := s.wait(len(p)); err != nil {
		return 0, err
	}
	return s.Stream.Write(p)
}

// simulation is a network in virtual time, which opens no socket.
type simulation struct {
	t     *testing.T
	net   simnet.Simnet
	addrs map[peer.ID]string
	peers int
	cut   sync.Map // of "FROM" and "FROM>TO"
}

func simulate(t *testing.T, scenario func(*testing.T, *simulation)) {
	synctest.Test(t, func(t *testing.T) {
		sim := &simulation{t: t, addrs: map[peer.ID]string{}}
		sim.net.LatencyFunc = func(packet *simnet.Packet) time.Duration {
			from, to := packet.From.(*net.UDPAddr).IP.String(), packet.To.(*net.UDPAddr).IP.String()
			_, silent := sim.cut.Load(from)
			if _, separated := sim.cut.Load(from + ">" + to); silent || separated {
				return time.Hour
			}
			return 10 * time.Millisecond
		}
		sim.net.Start()
		t.Cleanup(sim.net.Close)
		scenario(t, sim)
	})
}

func (sim *simulation) peer(options ExchangeOptions) testPeer { return sim.peerOn(1e9, options) }

func (sim *simulation) peerOn(bitsPerSecond int, options ExchangeOptions, more ...libp2p.Option) testPeer {
	link := simnet.LinkSettings{BitsPerSecond: bitsPerSecond}
	ip := fmt.Sprintf("10.0.0.%d", sim.peers+1)
	sim.peers++
	p := startPeer(sim.t, options, libp2p.ChainOptions(more...), libp2p.Transport(quic.NewTransport), libp2p.ListenAddrStrings("/ip4/"+ip+"/udp/1/quic-v1"),
		simlibp2p.QUICSimnet(&sim.net, simnet.NodeBiDiLinkSettings{Uplink: link, Downlink: link}))
	sim.addrs[p.id] = ip
	return p
}

// silence holds back all that a peer sends from now on.
func (sim *simulation) silence(p testPeer) { sim.cut.Store(sim.addrs[p.id], true) }

// separate leaves two peers no direct way to each other.
func (sim *simulation) separate(a, b testPeer) {
	sim.cut.Store(sim.addrs[a.id]+">"+sim.addrs[b.id], true)
}

func wantBetween[T int64 | time.Duration](t *testing.T, what string, got, low, high T) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("%s: %v, want %v to %v", what, got, low, high)
	}
}
