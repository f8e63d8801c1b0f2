package relay

import (
	"net/netip"
	"strings"
	"testing"

	ma "github.com/multiformats/go-multiaddr"
)

func each[T any](text string, parse func(string) T) []T {
	var values []T
	for word := range strings.FieldsSeq(text) {
		values = append(values, parse(word))
	}
	return values
}

func addrs(text string) []ma.Multiaddr { return each(text, ma.StringCast) }

// at is the position of a machine with these interfaces, which members see at these addresses.
func at(lans, tunnels, seen string) *position {
	h := &position{machine: machine{lans: each(lans, netip.MustParsePrefix), tunnels: each(tunnels, netip.MustParsePrefix)}}
	h.revise(each(seen, netip.MustParseAddr))
	return h
}

func TestPlace(t *testing.T) {
	for name, c := range map[string]struct {
		here *position
		want place
	}{
		"no interface":          {at("", "", ""), place{By: byLoopback, Name: "loopback"}},
		"alone on a LAN":        {at("192.168.1.5/24", "", ""), place{By: byPrivateSubnet, Name: "192.168.1.0/24"}},
		"behind a NAT":          {at("192.168.1.5/24", "", "192.0.0.200"), place{By: byPublicNAT, Name: "192.0.0.200"}},
		"behind a campus NAT":   {at("192.168.1.5/24", "", "10.4.0.9"), place{By: byPrivateNAT, Name: "10.4.0.9"}},
		"behind two NATs":       {at("192.168.1.5/24", "", "10.4.0.9 10.4.0.9 192.0.0.200"), place{By: byPublicNAT, Name: "192.0.0.200"}},
		"most members decide":   {at("192.168.1.5/24", "", "192.0.0.201 192.0.0.200 192.0.0.200"), place{By: byPublicNAT, Name: "192.0.0.200"}},
		"turned back by router": {at("192.168.1.5/24", "", "192.168.1.1"), place{By: byPrivateSubnet, Name: "192.168.1.0/24"}},
		"public":                {at("192.0.0.200/26", "", "192.0.0.200"), place{By: byPublicSubnet, Name: "192.0.0.192/26"}},
		"one IPv6 address":      {at("3fff:0:0:7::5/128", "", ""), place{By: byIPv6Subnet, Name: "3fff:0:0:7::/64"}},
		"IPv6 beside a NAT":     {at("192.168.1.5/24 3fff::5/64", "", "3fff::5 192.0.0.200"), place{By: byPublicNAT, Name: "192.0.0.200"}},
		"a container bridge":    {at("172.17.0.1/16 10.1.0.5/24", "", "10.1.0.5"), place{By: byPrivateSubnet, Name: "10.1.0.0/24"}},
		"through a VPN":         {at("192.168.1.5/24", "100.64.0.5/32", "100.64.0.5"), place{By: byPrivateSubnet, Name: "192.168.1.0/24", Ambiguous: true}},
	} {
		if c.here.place != c.want {
			t.Errorf("%s: got %+v, want %+v", name, c.here.place, c.want)
		}
	}
}

func TestPlaceOutlastsItsWitnessesButFollowsNewOnes(t *testing.T) {
	here := at("192.168.1.5/24", "", "192.0.0.200")
	for _, step := range []struct{ seen, want string }{
		{"", "192.0.0.200"},
		{"192.168.1.5", "192.0.0.200"},
		{"192.0.0.200 192.0.0.201", "192.0.0.200"},
		{"192.0.0.201", "192.0.0.201"},
	} {
		if here.revise(each(step.seen, netip.MustParseAddr)); here.place.Name != step.want {
			t.Errorf("seen at %q: the place is %s, want %s", step.seen, here.place.Name, step.want)
		}
	}
}

func TestPeerBehindAnInnerNATIsNoNeighbour(t *testing.T) {
	here, remote := at("10.1.0.5/24", "", ""), netip.MustParseAddr("10.1.0.6")
	if !here.onLAN(remote, addrs("/ip4/10.1.0.6/tcp/1")) {
		t.Error("a peer that comes from its own address on this subnet is not on the LAN")
	}
	if here.onLAN(remote, addrs("/ip4/192.168.1.2/tcp/1")) {
		t.Error("a peer that comes from its router's address is on the LAN")
	}
}
