package network

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p"
	dht "github.com/libp2p/go-libp2p-kad-dht"
	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/host"
	p2p "github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	circuit "github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/proto"
	"github.com/libp2p/go-libp2p/p2p/protocol/identify"

	"github.com/moyai-net/moyai/discovery"
	"github.com/moyai-net/moyai/internal/p2p/membership"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/testing/simnet"
)

// bare is a plain libp2p host on the simulated net, connected to one peer.
type bare struct {
	host.Host
	lab    lab
	target peer.ID
}

func (l lab) bareHost(target *testPeer) bare {
	l.Helper()
	machine := l.net.Add(simnet.Link{})
	h, err := libp2p.New(append(machine.Transports, libp2p.ListenAddrStrings(machine.Listen...),
		libp2p.ForceReachabilityPublic(), libp2p.DisableMetrics(), libp2p.ResourceManager(new(p2p.NullResourceManager)))...)
	l.must(err)
	l.Cleanup(func() { h.Close() })
	l.must(h.Connect(l.Context(), *host.InfoFromHost(target.Host())))
	return bare{h, l, target.id}
}

// exchange sends bytes on a new stream, and returns all that comes back.
func (b bare) exchange(proto protocol.ID, request []byte) ([]byte, error) {
	s, err := b.NewStream(b.lab.Context(), b.target, proto)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if _, err := s.Write(request); err != nil {
		return nil, err
	}
	return io.ReadAll(s)
}

func (b bare) hello(card membership.Card) hello {
	b.lab.Helper()
	s, err := b.NewStream(b.lab.Context(), b.target, helloProtocol)
	b.lab.must(err)
	defer s.Close()
	b.lab.must(wire.Write(s, hello{Card: card}))
	answer, err := wire.Read[hello](bufio.NewReader(s), maxHello)
	b.lab.must(err)
	return answer
}

// card gets the host a membership that it has not shown to anybody yet.
func (b bare) card(inviter *testPeer) membership.Card {
	token, err := inviter.roster.Invite("", 0, 0)
	b.lab.must(err)
	chain, err := inviter.roster.Redeem(b.ID(), token.Secret)
	b.lab.must(err)
	roster, err := membership.NewRoster(b.Peerstore().PrivKey(b.ID()), membership.Profile{Name: "bare"})
	b.lab.must(err)
	b.lab.must(roster.Adopt(token, chain))
	return roster.Card()
}

func (b bare) connected() bool { return b.Network().Connectedness(b.target) == p2p.Connected }

func TestStrangerGetsNoGuardedProtocol(t *testing.T) {
	simulate(t, func(l lab) {
		member := l.found("member")
		stranger := l.bareHost(member)
		open := []protocol.ID{identify.ID, identify.IDPush, helloProtocol, joinProtocol, circuit.ProtoIDv2Hop, circuit.ProtoIDv2Stop}
		closed := slices.DeleteFunc(member.open.Mux().Protocols(), func(id protocol.ID) bool { return slices.Contains(open, id) })
		for _, id := range []protocol.ID{"/moyai/kad/1.0.0", "/moyai/gossip/1", rosterProtocol, echoProtocol} {
			if !slices.Contains(closed, id) {
				l.Errorf("%s is not among the protocols served: %v", id, closed)
			}
		}
		var tries sync.WaitGroup
		for _, id := range closed {
			tries.Go(func() {
				answer, err := stranger.exchange(id, []byte{1, 0})
				if len(answer) > 0 || !errors.Is(err, &p2p.StreamError{ErrorCode: p2p.StreamGated, Remote: true}) {
					l.Errorf("%s answered a stranger with %q, %v", id, answer, err)
				}
			})
		}
		tries.Wait()
		if _, err := client.Reserve(l.Context(), stranger, peer.AddrInfo{ID: member.id}); err == nil {
			l.Error("a stranger got a relay reservation")
		}
		stranger.SetStreamHandler(echoProtocol, func(p2p.Stream) { l.Error("a stream was opened to a stranger") })
		if _, err := member.Host().NewStream(l.Context(), stranger.ID(), echoProtocol); !errors.Is(err, ErrNotMember) {
			l.Errorf("a stream to a stranger gave %v", err)
		}
		if !stranger.connected() || len(member.Connected()) > 0 {
			l.Error("a stranger should be tolerated for a while, and not be listed")
		}
		if time.Sleep(strangerStay + tick); stranger.connected() {
			l.Error("a stranger may stay connected")
		}
	})
}

// The same libraries that fail for a stranger work once it shows a card.
func TestDHTAndGossipNeedAMembership(t *testing.T) {
	for _, isMember := range []bool{false, true} {
		t.Run(fmt.Sprint("member=", isMember), func(t *testing.T) {
			simulate(t, func(l lab) {
				founder := l.found("founder")
				visitor := l.bareHost(founder)
				routes, err := dht.New(visitor, dht.Mode(dht.ModeServer), dht.ProtocolPrefix("/moyai"), dht.DisableValues())
				l.must(err)
				defer routes.Close()
				gossip, err := pubsub.NewGossipSub(l.Context(), visitor,
					pubsub.WithGossipSubProtocols([]protocol.ID{"/moyai/gossip/1"}, func(feature pubsub.GossipSubFeature, _ protocol.ID) bool {
						return pubsub.GossipSubDefaultFeatures(feature, pubsub.GossipSubID_v13)
					}))
				l.must(err)
				topic, err := gossip.Join("/moyai/jobs/1")
				l.must(err)
				announcements, err := topic.Subscribe()
				l.must(err)
				// The first streams are refused before the proof comes, as a guest's may be.
				if time.Sleep(2 * proofWait); isMember {
					visitor.hello(visitor.card(founder))
				}
				time.Sleep(2 * proofWait)

				job := cid.MustParse("bafkqaaa")
				l.must(founder.Discovery().Announce(l.Context(), discovery.Announcement{Job: job}))
				ctx, cancel := context.WithTimeout(l.Context(), 2*proofWait)
				defer cancel()
				if _, err := announcements.Next(ctx); (err == nil) != isMember {
					l.Errorf("listening for announcements: %v", err)
				}
				if err := routes.Ping(l.Context(), founder.id); (err == nil) != isMember {
					l.Errorf("asking the DHT: %v", err)
				}
			})
		})
	}
}

func TestStreamWaitsForTheProof(t *testing.T) {
	simulate(t, func(l lab) {
		founder := l.found("founder")
		newcomer := l.bareHost(founder)
		s, err := newcomer.NewStream(l.Context(), founder.id, echoProtocol)
		l.must(err)
		time.AfterFunc(proofWait/2, func() { newcomer.hello(newcomer.card(founder)) })
		l.must(roundTrip(s))
		time.Sleep(time.Second)
	})
}

func TestOnlyOnesOwnCardOfThisNetworkCounts(t *testing.T) {
	simulate(t, func(l lab) {
		founder, foreigner := l.found("founder"), l.found("foreigner")
		stranger, friend := l.bareHost(founder), l.bareHost(founder)
		altered := stranger.card(founder)
		altered.Chain[1].Signature[0]++
		for name, card := range map[string]membership.Card{
			"no card": {}, "another's card": friend.card(founder), "another network's card": stranger.card(foreigner), "an altered card": altered,
		} {
			if answer := stranger.hello(card); len(answer.Card.Chain) > 0 || founder.names() != "founder" {
				l.Errorf("%s was taken", name)
			}
		}
		if answer := stranger.hello(stranger.card(founder)); answer.Card.Signer() != founder.id {
			l.Error("a good card was refused")
		}
	})
}

func TestOversizedMessagesAreRefusedAtOnce(t *testing.T) {
	simulate(t, func(l lab) {
		founder := l.found("founder")
		member := l.bareHost(founder)
		member.hello(member.card(founder))
		for proto, limit := range map[protocol.ID]uint64{helloProtocol: maxHello, joinProtocol: maxPlea, rosterProtocol: maxUpdate} {
			began := time.Now()
			_, err := member.exchange(proto, binary.AppendUvarint(nil, limit+1))
			if !errors.Is(err, p2p.ErrReset) || time.Since(began) > time.Second {
				l.Errorf("%s: %v after %v", proto, err, time.Since(began))
			}
			began = time.Now()
			_, err = member.exchange(proto, binary.AppendUvarint(nil, limit))
			if !errors.Is(err, p2p.ErrReset) || time.Since(began).Round(time.Second) != exchangeTimeout {
				l.Errorf("%s, stalled: %v after %v", proto, err, time.Since(began))
			}
		}
	})
}

func TestSurplusLinksAreTrimmedUnlessInUse(t *testing.T) {
	simulate(t, func(l lab) {
		hub := l.prepare("hub", simnet.Link{})
		hub.config.NoDHT, hub.config.NoGossip = true, true
		hub.start()
		var streams []p2p.Stream
		for i := range mostLinks + 1 {
			member := l.bareHost(hub)
			member.hello(member.card(hub))
			if i%10 == 0 {
				s, err := member.NewStream(l.Context(), hub.id, echoProtocol)
				l.must(err)
				l.must(roundTrip(s))
				streams = append(streams, s)
			}
		}
		hub.until(2*linkGrace, "links are trimmed", func() bool { return len(hub.Connected()) <= mostLinks })
		for _, s := range streams {
			l.must(roundTrip(s))
		}
	})
}
