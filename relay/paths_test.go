package relay_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/protocol"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/moyai-net/moyai/internal/p2p/network"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/testing/simnet"
	"github.com/moyai-net/moyai/relay"
)

func TestPunchShortensARelayedPath(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		hub, a, b := w.add("hub", reachable), w.add("a", cone), w.add("b", cone)
		a.send(b, 1)
		within(t, 5*time.Second, "the path", func() relay.Path { return a.pathTo(b) }, relay.Direct)

		const size = 1 << 20
		before, _ := hub.machine.Traffic()
		a.send(b, size)
		if after, _ := hub.machine.Traffic(); after-before > size/10 {
			t.Errorf("the relay sent %d bytes after the punch", after-before)
		}
		if f := a.finding("hole punching"); !f.OK || !strings.HasPrefix(f.Detail, "works") {
			t.Errorf("got %+v", f)
		}
		// Having been dialled through a hole makes nobody a relay.
		if a.relays() != "hub" || b.relays() != "hub" {
			t.Errorf("the relays are %q and %q, want only the hub", a.relays(), b.relays())
		}
	})
}

func TestOnlyAVisitorThatStaysGetsAPunch(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		_, a := w.add("hub", reachable), w.add("a", cone)
		visitor := w.add("visitor", cone, func(c *network.Config) { c.Visitor = true })
		visitor.send(a, 1)
		within(t, 5*time.Second, "the path", func() relay.Path { return a.pathTo(visitor) }, relay.Direct)
		conns := a.Host().Network().ConnsToPeer(visitor.id())
		relayed, direct := conns[0], conns[len(conns)-1]
		if waited := direct.Stat().Opened.Sub(relayed.Stat().Opened); waited < time.Second {
			t.Errorf("the punch came %s after the relayed connection", waited)
		}
	})
}

func TestMessagesDoNotWaitForAPunch(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		_, a, b := w.add("hub", reachable), w.add("a", symmetric), w.add("b", cone)
		for range 20 {
			if took := a.send(b, 100); took > time.Second {
				t.Errorf("a message took %s", took)
			}
			time.Sleep(time.Second)
		}
		f := a.finding("hole punching")
		if a.pathTo(b) != relay.Relayed || f.OK || !strings.HasSuffix(f.Detail, "relayed: b") || f.Advice == "" {
			t.Errorf("the path is %s, and the finding %+v", a.pathTo(b), f)
		}
	})
}

func TestLostDirectPathIsPunchedAgain(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		_, a, b := w.add("hub", reachable), w.add("a", cone), w.add("b", cone)
		within(t, 10*time.Second, "the path", func() relay.Path { return a.pathTo(b) }, relay.Direct)
		for _, conn := range a.Host().Network().ConnsToPeer(b.id()) {
			if !strings.Contains(conn.RemoteMultiaddr().String(), "p2p-circuit") {
				conn.Close()
			}
		}
		within(t, 5*time.Second, "the path", func() relay.Path { return a.pathTo(b) }, relay.Direct)
	})
}

func TestPeersAtOneSiteConnectDirectly(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		office := simnet.Link{Site: "office", Symmetric: true}
		hub, a, b := w.add("hub", reachable), w.add("a", office), w.add("b", office)
		within(t, 5*time.Second, "the path", func() relay.Path { return a.pathTo(b) }, relay.Direct)
		if seen, _ := hub.Member(a.id()); seen.Site != "office" || hub.Self().Site == "office" {
			t.Errorf("the hub is at %q, and has a at %q", hub.Self().Site, seen.Site)
		}
	})
}

// A token that is made at once must name the relay.
func TestJoinEndsWithTheRelayAmongTheAddresses(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.add("hub", reachable)
		for range 4 {
			if a := w.add("a", symmetric); a.relays() != "hub" {
				t.Errorf("the relays are %q", a.relays())
			}
		}
	})
}

func TestPeerKeepsTwoRelaysAndReplacesADeadOne(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		first, a := w.add("r1", reachable), w.add("a", symmetric)
		if f := a.finding("relays"); a.relays() != "r1" || !strings.Contains(f.Advice, "second") {
			t.Errorf("with one relay, the peer holds %q and finds %+v", a.relays(), f)
		}
		w.add("r2", reachable)
		within(t, 10*time.Second, "the relays", a.relays, "r1 r2")
		w.add("r3", reachable)
		b := w.add("b", symmetric)
		time.Sleep(time.Minute)
		if a.relays() != "r1 r2" || first.relays() != "" {
			t.Errorf("the peer has the relays %q, and a reachable one %q", a.relays(), first.relays())
		}

		first.crash()
		within(t, 14*time.Second, "the relays", a.relays, "r2 r3")
		within(t, 5*time.Second, "the other peer's relays", b.relays, "r2 r3")
		if took := b.send(a, 100); took > 2*time.Second {
			t.Errorf("a message took %s", took)
		}
	})
}

func TestPeerReturnsToItsOnlyRelay(t *testing.T) {
	for name, c := range map[string]struct{ down, limit time.Duration }{
		"restarted at once": {0, 8 * time.Second},
		"down for an hour":  {61 * time.Minute, 45 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				hub, a, b := w.add("hub", reachable), w.add("a", symmetric), w.add("b", symmetric)
				a.send(b, 1)
				hub.crash()
				time.Sleep(c.down)
				hub.machine.Reconnect()
				hub.start()
				time.Sleep(c.limit)
				if took := a.send(b, 1); took > 2*time.Second || a.relays() != "hub" || b.relays() != "hub" {
					t.Errorf("a message took %s, and the relays are %q and %q", took, a.relays(), b.relays())
				}
			})
		})
	}
}

func TestPeerWithNoRelaySaysSo(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		hub, a := w.add("hub", reachable), w.add("a", cone)
		if hub.Reachability() != "public" || a.Reachability() != "private" {
			t.Errorf("the hub is %s, and the peer %s", hub.Reachability(), a.Reachability())
		}
		hub.crash()
		within(t, 14*time.Second, "the relays", a.relays, "")
		if f := a.finding("relays"); f.OK || !strings.Contains(f.Advice, "--public") {
			t.Errorf("got %+v", f)
		}
	})
}

func TestMalformedAddressesFromAMemberAreDropped(t *testing.T) {
	// Each part is valid, but nothing may follow a path.
	var parts [][]byte
	for _, part := range []string{"/ip4/11.9.9.9", "/unix/x", "/tcp/1"} {
		parts = append(parts, ma.StringCast(part).Bytes())
	}
	for name, addr := range map[string]any{
		"in parts":    parts,
		"empty parts": []any{parts[0], map[int]int{}},
		"unknown":     append(slices.Clone(parts[0]), 0xff, 0xff, 0x7f),
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				hub, a := w.add("hub", reachable), w.add("a", reachable)
				time.Sleep(time.Second) // so that no true card follows
				tell := func(proto protocol.ID, message map[int]any) error {
					s, err := a.Host().NewStream(t.Context(), hub.id(), proto)
					if err != nil {
						return err
					}
					defer s.Close()
					if err := errors.Join(wire.Write(s, message), s.CloseWrite()); err != nil {
						return err
					}
					_, err = io.ReadAll(s)
					return err
				}
				list := []any{addr}
				err := tell("/moyai/paths/card/1.0.0", map[int]any{1: "there", 5: list, 6: list, 7: list})
				if seen, _ := hub.Member(a.id()); name == "unknown" && seen.Site != "there" {
					t.Errorf("an address of a later release spoilt the card: %v", err)
				}
				_ = tell("/moyai/paths/punch/1.0.0", map[int]any{1: list}) // the peer may refuse it
				a.send(hub, 1)
			})
		})
	}
}
