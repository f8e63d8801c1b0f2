package relay_test

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"
	circuit "github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/proto"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/p2p/network"
)

func TestCircuitHasNoByteOrTimeLimit(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		hub, a, b := w.add("hub", reachable), w.add("a", symmetric), w.add("b", symmetric)
		a.send(b, 5<<20)
		conn := a.Host().Network().ConnsToPeer(b.id())[0]
		time.Sleep(15 * time.Minute)
		if a.send(b, 1); conn.IsClosed() {
			t.Error("the circuit was closed")
		}
		if f := hub.finding("relays"); !strings.Contains(f.Detail, "has relayed 5.") {
			t.Errorf("got %+v", f)
		}
	})
}

func TestRelayKeepsToItsOwnersCap(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const rate, seconds = 100_000, 10
		w.add("hub", reachable, func(c *network.Config) { c.Upload = blocks.NewCap(rate) })
		a, b := w.add("a", symmetric), w.add("b", symmetric)
		a.send(b, 1)
		for _, took := range []time.Duration{a.send(b, seconds*rate), b.send(a, seconds*rate)} {
			if share := seconds / took.Seconds(); share < 0.9 || share > 1.05 {
				t.Errorf("the relay ran at %.2f times its cap", share)
			}
		}
	})
}

func TestShortLivedPeerRelaysForNobody(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.add("hub", reachable)
		w.add("visitor", reachable, func(c *network.Config) { c.Visitor = true })
		a := w.add("a", symmetric)
		time.Sleep(time.Minute)
		if a.relays() != "hub" {
			t.Errorf("the relays are %q", a.relays())
		}
	})
}

// outsider is a plain libp2p host, which the caller closes.
func (w *world) outsider() host.Host {
	w.t.Helper()
	machine := w.net.Add(symmetric)
	h, err := libp2p.New(slices.Concat(machine.Transports, []libp2p.Option{
		libp2p.ListenAddrStrings(machine.Listen...), libp2p.ForceReachabilityPrivate(), libp2p.DisableMetrics(),
	})...)
	if err != nil {
		w.t.Fatal(err)
	}
	return h
}

func (m *member) info() peer.AddrInfo { return peer.AddrInfo{ID: m.id(), Addrs: m.Host().Addrs()} }

func TestNonMemberCannotReserve(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		hub, outsider := w.add("hub", reachable), w.outsider()
		defer outsider.Close()
		if _, err := client.Reserve(t.Context(), outsider, hub.info()); err == nil || !strings.Contains(err.Error(), "PERMISSION_DENIED") {
			t.Errorf("got %v, want a refusal", err)
		}
	})
}

func TestNonMembersCircuitIsSlowAndShort(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		_, a, outsider := w.add("hub", reachable), w.add("a", symmetric), w.outsider()
		defer outsider.Close()
		// The member takes whatever comes, so that only the relay sets a limit.
		arrived := make(chan int64, 1)
		a.Host().Mux().AddHandler(sinkProtocol, func(_ protocol.ID, s io.ReadWriteCloser) error {
			bytes, err := io.Copy(io.Discard, s)
			arrived <- bytes
			return err
		})
		if err := outsider.Connect(t.Context(), a.info()); err != nil {
			t.Fatal(err)
		}
		s, err := outsider.NewStream(t.Context(), a.id(), sinkProtocol)
		if err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		_, err = s.Write(make([]byte, 32<<20))
		s.Reset()
		if bytes, took := <-arrived, time.Since(start); err == nil || bytes > 4<<20 || took < 12*time.Second {
			t.Errorf("%d bytes passed in %s, and the write returned %v", bytes, took, err)
		}
	})
}

func TestNonMemberHoldsFewStreamsAtARelay(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		hub, outsider := w.add("hub", reachable), w.outsider()
		defer outsider.Close()
		if err := outsider.Connect(t.Context(), hub.info()); err != nil {
			t.Fatal(err)
		}
		for range 100 {
			s, err := outsider.NewStream(t.Context(), hub.id(), circuit.ProtoIDv2Hop)
			if err == nil {
				_, err = s.Write([]byte{1}) // a request that never ends
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(10 * time.Second)
		if held := len(hub.Host().Network().ConnsToPeer(outsider.ID())[0].GetStreams()); held == 0 || held > 40 {
			t.Errorf("the relay holds %d streams", held)
		}
	})
}

func TestTokenOfAFirewalledInviterWorks(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		_, inviter := w.add("hub", reachable), w.add("inviter", symmetric)
		guest := w.stranger("guest", symmetric)
		if err := guest.Join(t.Context(), inviter.invite()); err != nil {
			t.Fatal(err)
		}
		within(t, 5*time.Second, "the guest's relays", guest.relays, "hub")
		// The circuit that it came in on as a guest is now a member's.
		conn := guest.Host().Network().ConnsToPeer(inviter.id())[0]
		time.Sleep(2 * time.Minute)
		if guest.send(inviter, 5<<20); conn.IsClosed() {
			t.Error("the circuit was closed")
		}
	})
}

func TestFailedJoinSaysWhatWasTried(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		hub, inviter := w.add("hub", reachable), w.add("inviter", symmetric)
		token := inviter.invite()
		inviter.Close()
		err := w.stranger("guest", symmetric).Join(t.Context(), token)
		for _, want := range []string{
			inviter.machine.Listen[0] + ": no answer",
			"the relay at " + hub.machine.Listen[0] + ": the inviter is not connected to it",
			"peer doctor",
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q is missing from: %v", want, err)
			}
		}
	})
}
