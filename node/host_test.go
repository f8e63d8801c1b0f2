package node_test

import (
	"context"
	"io"
	"slices"
	"testing"

	"github.com/libp2p/go-libp2p"
	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	"github.com/libp2p/go-libp2p/p2p/protocol/ping"
	"go.uber.org/goleak"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func loopbackHost(t testing.TB, options ...libp2p.Option) host.Host {
	h, err := libp2p.New(append(options, libp2p.ListenAddrStrings("/ip4/127.0.0.1/tcp/0"), libp2p.DisableMetrics())...)
	Must(t, err)
	t.Cleanup(func() { h.Close() })
	return h
}

func onHost(t *testing.T, h host.Host, name string, slots int) node.Config {
	config := Config(t, name, slots)
	config.Host, config.Listen = h, nil
	return config
}

func TestANodeSharesAHostWithItsOwner(t *testing.T) {
	ctx, shared, friend := Context(t), loopbackHost(t), loopbackHost(t)
	shared.SetStreamHandler("/owner/echo", func(s network.Stream) {
		defer s.Close()
		_, _ = io.Copy(s, s)
	})
	_, err := pubsub.NewGossipSub(ctx, shared)
	Must(t, err)
	Must(t, friend.Connect(ctx, peer.AddrInfo{ID: shared.ID(), Addrs: shared.Addrs()}))
	stream, err := friend.NewStream(ctx, shared.ID(), "/owner/echo")
	Must(t, err)
	protocols := slices.Sorted(slices.Values(shared.Mux().Protocols()))
	ownerIsUndisturbed := func() {
		t.Helper()
		_, err := stream.Write([]byte("?"))
		Must(t, err)
		_, err = io.ReadFull(stream, make([]byte, 1))
		Must(t, err)
		for _, id := range protocols {
			if !slices.Contains(shared.Mux().Protocols(), id) {
				t.Errorf("%s is no longer served", id)
			}
		}
	}

	me := Start(t, Config(t, "me", 0))
	config := onHost(t, shared, "guest", 1)
	guest := Join(t, me, config)
	equal(t, "identity", guest.Status().ID, shared.ID().String())
	for range 2 {
		job := Job(t, "steps: [{run: cp in out && echo $MOYAI_PEER, in: [in], out: [out]}]", "in", string(make([]byte, 100_000)))
		_, stdout, err := Run(t, me, job, jobs.Options{})
		Must(t, err)
		equal(t, "the peer that ran the task", stdout, "guest\n")
		ownerIsUndisturbed()
		pinged, stop := context.WithCancel(ctx)
		Must(t, (<-ping.Ping(pinged, friend, shared.ID())).Error)
		stop()

		Must(t, guest.Close())
		ownerIsUndisturbed()
		if now := slices.Sorted(slices.Values(shared.Mux().Protocols())); !slices.Equal(now, protocols) {
			t.Errorf("the host serves %v, and before the node %v", now, protocols)
		}
		guest = Start(t, config)
	}
}

func TestCloseLeavesNothingRunningOnAGivenHost(t *testing.T) {
	a, b := loopbackHost(t), loopbackHost(t)
	Must(t, a.Connect(Context(t), peer.AddrInfo{ID: b.ID(), Addrs: b.Addrs()}))
	before := goleak.IgnoreCurrent()
	t.Run("two nodes", func(t *testing.T) {
		first := Start(t, onHost(t, a, "a", 0))
		second := Join(t, first, onHost(t, b, "b", 0))
		ref := publishTally(t, first, "", second)
		addsUpTo(t, second, ref, 1)
	})
	goleak.VerifyNone(t, before)
	equal(t, "connection", a.Network().Connectedness(b.ID()), network.Connected)
}

func TestHostsThatCannotCarryANode(t *testing.T) {
	refused := func(config node.Config, words string) {
		t.Helper()
		_, err := node.Start(Context(t), config)
		failsWith(t, err, nil, words)
	}
	key, _, err := crypto.GenerateKeyPair(crypto.Secp256k1, 0)
	Must(t, err)
	refused(onHost(t, loopbackHost(t, libp2p.Identity(key)), "me", 0), "must be Ed25519")

	h := loopbackHost(t)
	config := onHost(t, h, "me", 0)
	listening, simulated, public, foreign := config, config, config, config
	listening.Listen = []string{"/ip4/127.0.0.1/tcp/0"}
	refused(listening, "Config.Listen")
	simulated.Transports = []libp2p.Option{libp2p.DefaultTransports}
	refused(simulated, "Config.Transports")

	service, err := relay.New(h)
	Must(t, err)
	defer service.Close()
	public.Public = true
	refused(public, "relay service")

	other := Config(t, "other", 0)
	Must(t, Start(t, other).Close())
	foreign.Home = other.Home
	refused(foreign, "another identity")
	Start(t, other)

	Start(t, config)
	refused(onHost(t, h, "second", 0), "another node")
}
