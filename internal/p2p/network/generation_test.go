package network

import (
	"slices"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/p2p/membership"
	"github.com/moyai-net/moyai/relay"
)

func (p *testPeer) upgrade(oldest, newest int) {
	p.shut()
	p.config.generations = generations{oldest, newest}
	p.start()
}

func TestReleasesWorkTogetherOrSayWhichMustUpgrade(t *testing.T) {
	simulate(t, func(l lab) {
		peers := l.pool("alice", "bob")
		alice, bob := peers[0], peers[1]
		alice.upgrade(1, 2)
		l.meshed(patience, alice, bob)

		alice.upgrade(2, 3)
		for p, want := range map[*testPeer]string{alice: "bob runs an older Moyai (protocol 1, and alice needs 2): it must upgrade",
			bob: "alice runs a newer Moyai (it needs protocol 2, not 1): bob must upgrade"} {
			p.until(patience, want, func() bool { return p.Mismatch(alice.id)+p.Mismatch(bob.id) != "" && len(p.Connected()) == 0 })
			if findings := p.Findings(l.Context()); !slices.Contains(findings, relay.Finding{Topic: "release", Detail: want}) {
				t.Errorf("got %v, want %q among them", findings, want)
			}
		}

		// A guest is told too, and its invite is not used up.
		token, carol := alice.token(membership.Member, 1, 0), l.found("carol")
		if err := carol.Join(l.Context(), token); err == nil || !strings.HasSuffix(err.Error(), "carol must upgrade") {
			t.Errorf("got %v, want carol told to upgrade", err)
		}
		carol.upgrade(1, 2)
		l.must(carol.Join(l.Context(), token))
		bob.upgrade(3, 3)
		l.meshed(patience, alice, bob)
		if mismatch := alice.Mismatch(bob.id); mismatch != "" {
			t.Errorf("after its upgrade, bob %s", mismatch)
		}
	})
}
