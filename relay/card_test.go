package relay

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

func TestCardFromAMemberIsCutDown(t *testing.T) {
	var many []ma.Multiaddr
	for port := range 100 {
		many = append(many, ma.StringCast(fmt.Sprint("/ip4/10.0.0.2/tcp/", port)))
	}
	sent := card{
		Site: "home", Reach: 200, Local: many, Outer: many,
		Seen: addrs("/dns4/example.org/tcp/1 /ip4/10.0.0.1 /ip4/10.0.0.1/tcp/1/p2p-circuit /ip4/10.0.0.3/tcp/1 /ip4/10.0.0.3/tcp/1"),
	}
	got, err := readCard(bytes.NewReader(wire.Append(nil, sent)))
	if err != nil {
		t.Fatal(err)
	}
	if got.Reach != internet || len(got.Local) != maxLocal || len(got.Outer) != maxOuter || !sameAddrs(got.Seen, addrs("/ip4/10.0.0.3/tcp/1")) {
		t.Errorf("got %+v", got)
	}
}

func TestBadCardIsRefused(t *testing.T) {
	for name, frame := range map[string][]byte{
		"no site":    wire.Append(nil, card{}),
		"long site":  wire.Append(nil, card{Site: strings.Repeat("x", maxSiteName+1)}),
		"long place": wire.Append(nil, card{Site: "home", Place: place{Name: strings.Repeat("x", maxSiteName+1)}}),
		"too large":  wire.Append(nil, card{Site: strings.Repeat("x", maxMessage)}),
		"cut short":  wire.Append(nil, card{Site: "home"})[:4],
		"not a card": wire.Append(nil, "home"),
	} {
		if c, err := readCard(bytes.NewReader(frame)); err == nil {
			t.Errorf("%s: accepted as %+v", name, c)
		}
	}
}
