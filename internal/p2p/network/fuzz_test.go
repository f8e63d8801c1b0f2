package network

import (
	"bufio"
	"bytes"
	"io"
	"testing"

	p2p "github.com/libp2p/go-libp2p/core/network"

	"github.com/moyai-net/moyai/internal/p2p/membership"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/testing/simnet"
)

// FuzzMessages sends any bytes from a member to each protocol of a running founder.
func FuzzMessages(f *testing.F) {
	forged := membership.Card{Chain: membership.Chain{{Body: []byte{0xa0}}}}
	f.Add(wire.Append(nil, hello{Card: forged, Run: 1}))
	f.Add(wire.Append(nil, plea{Secret: membership.Secret{1}}))
	f.Add(wire.Append(nil, update{News: membership.News{Cards: []membership.Card{forged}, Revocations: []membership.Revocation{{}}}}))
	f.Add(wire.Append(wire.Append(nil, update{Digest: 1}), update{Inventory: []membership.Fingerprint{1}}))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, data []byte) {
		l := lab{T: t}
		founder, member := l.prepare("founder", simnet.Link{}), l.prepare("member", simnet.Link{})
		founder.config.Private, member.config.Private = true, true
		member.start().join(founder.start(), membership.Member)
		send := func(s p2p.Stream, in *bufio.Reader) error {
			_, _ = io.Copy(s, bytes.NewReader(data)) // a refusal may come in the middle
			_ = s.CloseWrite()
			_, err := io.Copy(io.Discard, in)
			return err
		}
		_ = member.call(t.Context(), founder.id, helloProtocol, send)
		_ = member.call(t.Context(), founder.id, joinProtocol, send)
		_ = member.call(t.Context(), founder.id, rosterProtocol, send)
		l.must(member.echo(founder))
		if founder.names() != "founder member" {
			t.Errorf("the members are %q", founder.names())
		}
	})
}
