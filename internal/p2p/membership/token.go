package membership

import (
	"encoding/base32"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

const (
	// tokenPrefix ends in the format's version.
	tokenPrefix = "moyai1"
	maxToken    = 16 << 10
)

var (
	// A token is letters and digits only: a double click selects it, and no
	// shell or chat program gives any of it a meaning.
	tokenEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)
	tokenNoise    = lazy.Regexp(`[^a-z0-9]+`)
	laterToken    = lazy.Regexp(`^moyai[2-9]`)

	errDamagedToken = errors.New("the token is cut short or mistyped: copy all of it again, and nothing after it")
)

// Token is an invite in the hands of a guest. Only the secret counts: the
// rest tells the guest whom to ask and what to expect.
type Token struct {
	Network     NetworkID
	Inviter     peer.ID
	InviterName string
	Role        Role
	Expires     time.Time
	Addrs       []ma.Multiaddr
	Secret      Secret
}

type packedToken struct {
	Network     NetworkID `cbor:"1,keyasint"`
	Inviter     peer.ID   `cbor:"2,keyasint"`
	InviterName string    `cbor:"3,keyasint"`
	Role        Role      `cbor:"4,keyasint"`
	Expires     int64     `cbor:"5,keyasint"`
	Addrs       Addrs     `cbor:"6,keyasint"`
	Secret      Secret    `cbor:"7,keyasint"`
}

// Encode returns the text to hand over, secret included.
func (t Token) Encode() string {
	body := wire.Marshal(packedToken{t.Network, t.Inviter, t.InviterName, t.Role, t.Expires.Unix(), PackAddrs(t.Addrs), t.Secret})
	return tokenPrefix + tokenEncoding.EncodeToString(binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)))
}

// ParseToken reads a token without contacting anyone. It ignores letter case,
// words before the token, and spaces and punctuation anywhere.
func ParseToken(text string) (Token, error) {
	if len(text) > maxToken {
		return Token{}, fmt.Errorf("that is not a token: it has %d bytes, and the limit is %d", len(text), maxToken)
	}
	text = tokenNoise().ReplaceAllString(strings.ToLower(text), "")
	_, encoded, found := strings.Cut(text, tokenPrefix)
	if !found && laterToken().MatchString(text) {
		return Token{}, errors.New("the token comes from a later release: upgrade Moyai")
	} else if !found {
		return Token{}, fmt.Errorf("that is not a token: `peer invite` on the inviter's machine prints one, which starts with %q", tokenPrefix)
	}
	data, err := tokenEncoding.DecodeString(encoded)
	end := len(data) - crc32.Size
	if err != nil || end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return Token{}, errDamagedToken
	}
	return unpackToken(data[:end])
}

func unpackToken(body []byte) (Token, error) {
	p, err := wire.Unmarshal[packedToken](body)
	if err != nil || p.Inviter.Validate() != nil || !p.Role.invitable() || checkText("", p.InviterName, 1, maxName) != nil {
		return Token{}, errDamagedToken
	}
	addrs := p.Addrs.Unpack()
	for _, addr := range addrs {
		if checkText("", addr.String(), 1, maxToken) != nil {
			return Token{}, errDamagedToken
		}
	}
	return Token{p.Network, p.Inviter, p.InviterName, p.Role, time.Unix(p.Expires, 0), addrs, p.Secret}, nil
}
