package relay

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/test"
)

func circuitAt(hop string, relay peer.ID) string {
	return hop + "/p2p/" + relay.String() + "/p2p-circuit"
}

func TestGuessingAtPrivateAddresses(t *testing.T) {
	publicRelay := circuitAt("/ip4/192.0.0.250/tcp/1", test.RandPeerIDFatal(t))
	alone, home := at("192.168.1.5/24", "", ""), at("192.168.1.5/24", "", "192.0.0.200")
	vpn := at("192.168.1.5/24", "100.64.0.5/10", "100.64.0.5")
	campus := at("10.1.0.5/24", "", "10.1.0.5")
	campus.noteRoute(netip.MustParseAddr("10.0.0.2"))
	for name, c := range map[string]struct {
		here      *position
		ip, other string
		want      bool
	}{
		"a network on one LAN":          {alone, "192.168.1.9", "", true},
		"another subnet":                {alone, "192.168.2.9", "", false},
		"it can be asked first":         {alone, "192.168.1.9", publicRelay, false},
		"another home, same numbers":    {home, "192.168.1.9", "", false},
		"it has another NAT":            {home, "192.168.1.9", "/ip4/192.0.0.201/tcp/1", false},
		"it has this NAT":               {home, "192.168.1.9", "/ip4/192.0.0.200/tcp/1", true},
		"inside the VPN":                {vpn, "100.64.3.3", publicRelay, true},
		"a LAN at the VPN's other end":  {vpn, "192.168.1.9", "/ip4/100.64.3.3/tcp/1", false},
		"routed on the campus":          {campus, "10.2.0.9", "", true},
		"a block that is not on campus": {campus, "172.17.0.1", "", false},
	} {
		known := addrs("/ip4/" + c.ip + "/tcp/1 " + c.other)
		if got := c.here.mayGuess(netip.MustParseAddr(c.ip), known); got != c.want {
			t.Errorf("%s: dialling %s is %t, want %t", name, c.ip, got, c.want)
		}
	}

	elsewhere := netip.MustParseAddr("10.2.0.9")
	if !campus.leadsTo(elsewhere, place{By: byPrivateSubnet}) || campus.leadsTo(elsewhere, place{By: byPublicNAT}) {
		t.Error("a campus address must be dialled, unless its peer is behind a NAT on the internet")
	}
}

func TestLoopbackPeerDialsOnlyLoopback(t *testing.T) {
	p, id := New(Config{Listen: addrs("/ip4/127.0.0.1/tcp/0")}), test.RandPeerIDFatal(t)
	defer p.Close()
	for addr, want := range map[string]bool{
		"/ip4/127.0.0.1/tcp/1": true, "/ip6/::1/udp/1/quic-v1": true,
		"/ip4/192.168.1.9/tcp/1": false, "/ip4/192.0.0.200/tcp/1": false, "/dns4/example.org/tcp/1": false,
		circuitAt("/ip4/192.0.0.200/tcp/1", id): false,
	} {
		if got := p.gate.InterceptAddrDial(id, addrs(addr)[0]); got != want {
			t.Errorf("dialling %s is %t, want %t", addr, got, want)
		}
	}
}

func TestDialsArePaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(Config{Simulated: true})
		defer p.Close()
		const seconds = 10
		start := time.Now()
		for range dialBurst + seconds*dialsPerSecond {
			if !p.gate.InterceptPeerDial("") {
				t.Fatal("a dial was refused, though its turn was near")
			}
		}
		if took := time.Since(start).Round(time.Second); took != seconds*time.Second {
			t.Errorf("the dials took %s, want %d s", took, seconds)
		}
	})
}

func TestVouchedAddressesAreBounded(t *testing.T) {
	g, ip := newGate(nil), netip.MustParseAddr("10.0.0.0")
	for range 2 * maxVouchedPeers {
		ip = ip.Next()
		g.vouch(peer.ID(ip.String()), ip)
		g.vouch("one", ip)
	}
	if ips := g.vouched["one"]; len(g.vouched) > maxVouchedPeers || len(ips) > maxVouchedIPs || !slices.Contains(ips, ip) {
		t.Errorf("%d peers are vouched for, and one of them at %v", len(g.vouched), ips)
	}
}

func TestDialOrder(t *testing.T) {
	live, lost := test.RandPeerIDFatal(t), test.RandPeerIDFatal(t)
	for name, want := range map[string][]string{
		"TCP first on a LAN":    {"/ip4/10.0.0.2/tcp/1", "/ip4/10.0.0.2/udp/1/quic-v1"},
		"QUIC first elsewhere":  {"/ip4/192.0.0.200/udp/1/quic-v1", "/ip4/192.0.0.200/tcp/1"},
		"LAN, public, relay":    {"/ip4/10.0.0.2/tcp/1", "/ip4/192.0.0.200/udp/1/quic-v1", circuitAt("/ip4/192.0.0.250/tcp/1", live)},
		"connected relay first": {circuitAt("/ip4/192.0.0.250/tcp/1", live), circuitAt("/ip4/192.0.0.251/udp/1/quic-v1", lost)},
	} {
		ranked := rankDials(addrs(strings.Join(want, " ")), func(id peer.ID) bool { return id == live })
		slices.SortFunc(ranked, func(a, b network.AddrDelay) int { return cmp.Compare(a.Delay, b.Delay) })
		for i, dial := range ranked {
			if dial.Addr.String() != want[i] || (i > 0 && dial.Delay == ranked[i-1].Delay) {
				t.Errorf("%s: got %v", name, ranked)
				break
			}
		}
	}
}
