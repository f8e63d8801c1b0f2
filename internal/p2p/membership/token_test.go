package membership

import (
	"reflect"
	"strings"
	"testing"
	"time"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

func sampleToken() Token {
	return Token{
		Network: NetworkID{1}, Inviter: named("inviter").self, InviterName: "研究室", Role: Worker,
		Expires: time.Unix(2_000_000_000, 0), Addrs: []ma.Multiaddr{ma.StringCast("/ip4/192.0.2.1/tcp/4001")}, Secret: Secret{2},
	}
}

func TestTokenSurvivesBeingPasted(t *testing.T) {
	want := sampleToken()
	text := want.Encode()
	for _, pasted := range []string{
		text, " " + text + "\r\n", strings.ToUpper(text), "peer join " + text, "“" + text + "”.", text[:70] + "\n> " + text[70:],
	} {
		if got, err := ParseToken(pasted); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v", pasted, got, err)
		}
	}
}

func TestBadTokens(t *testing.T) {
	text := sampleToken().Encode()
	escaping, royal := sampleToken(), sampleToken()
	escaping.InviterName, royal.Role = "\x1b[2J", Founder
	for bad, cause := range map[string]string{
		"":                              "not a token",
		"moyai1":                        "cut short",
		text[:len(text)-9]:              "cut short",
		text[:40] + "aaaa" + text[44:]:  "mistyped",
		text + " thanks":                "nothing after it",
		"moyai2" + text[6:]:             "later release",
		strings.Repeat("a", maxToken+1): "the limit is",
		escaping.Encode():               "mistyped",
		royal.Encode():                  "mistyped",
	} {
		_, err := ParseToken(bad)
		wantError(t, err, cause)
	}
}

func FuzzToken(f *testing.F) {
	sample := sampleToken()
	f.Add([]byte(sample.Encode()))
	f.Add([]byte("moyai1aaaaaaa"))
	f.Add(wire.Marshal(packedToken{Inviter: sample.Inviter, InviterName: "n", Role: Admin, Addrs: Addrs{{4, 1}, {}, sample.Addrs[0].Bytes()}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		token, err := ParseToken(string(data))
		if err != nil {
			// The checksum would keep the fuzzer from the inner format.
			token, err = unpackToken(data[:min(len(data), maxToken/2)])
		}
		if err != nil {
			return
		}
		if again, err := ParseToken(token.Encode()); err != nil || again.Encode() != token.Encode() {
			t.Errorf("%+v came back as %+v, %v", token, again, err)
		}
	})
}
