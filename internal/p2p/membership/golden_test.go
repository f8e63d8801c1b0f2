package membership

import (
	"reflect"
	"testing"
	"time"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/testing/golden"
)

func TestGolden(t *testing.T) {
	golden.Text(t, "roles", Founder, Admin, Member, Worker)
	golden.Text(t, "invite of a secret", Secret{1, 2, 3}.invite())
	golden.Signed[certificate](t, "certificate")
	golden.Signed[bound[claim]](t, "card")
	golden.Signed[bound[verdict]](t, "revocation")
	golden.Message[packedToken](t, "packedToken")
	golden.Message[News](t, "News")
	golden.Message[invite](t, "invite")
	golden.Message[State](t, "State")
}

func TestGoldenToken(t *testing.T) {
	_, inviter := golden.Identity(1)
	token := Token{Network: NetworkID{1}, Inviter: inviter, InviterName: "alice", Role: Worker, Expires: time.Unix(1_700_000_000, 0),
		Addrs: []ma.Multiaddr{ma.StringCast("/ip4/192.0.2.1/tcp/1")}, Secret: Secret{2}}
	text := golden.Bytes(t, "token", func() []byte { return []byte(token.Encode()) })
	if got, err := ParseToken(string(text)); err != nil || !reflect.DeepEqual(got, token) {
		t.Errorf("the token reads as %+v, %v", got, err)
	}
}

// Records with a whole chain also pin the network's ID, the chain's digest and the fingerprints.
func TestGoldenRecordsVerify(t *testing.T) {
	founderKey, founder := golden.Identity(1)
	adminKey, admin := golden.Identity(2)
	_, banned := golden.Identity(3)
	network := networkOf(founder, InviteID{1})
	news, err := wire.Unmarshal[News](golden.Bytes(t, "news of an admin", func() []byte {
		root, _ := wire.Sign(founderKey, certificate{Network: network, Subject: founder, Role: Founder, Invite: InviteID{1}})
		leaf, _ := wire.Sign(founderKey, certificate{Network: network, Subject: admin, Role: Admin, Invite: InviteID{2}})
		card, _ := sign(adminKey, Chain{root, leaf}, claim{Seq: 1, Profile: Profile{Name: "bob"}})
		revocation, _ := sign(adminKey, Chain{root, leaf}, verdict{Subject: banned, Invite: InviteID{3}})
		return wire.Marshal(News{Cards: []Card{card.record}, Revocations: []Revocation{revocation.record}})
	}))
	if err != nil || len(news.Cards) != 1 || len(news.Revocations) != 1 {
		t.Fatalf("the news read as %+v, %v", news, err)
	}
	card, err := verifyCard(news.Cards[0], network)
	if err != nil || entryOf(card).ID != admin {
		t.Errorf("the card is %+v, %v", card, err)
	}
	revocation, err := verifyRevocation(news.Revocations[0], network)
	if err != nil || revocation.statement.Subject != banned {
		t.Errorf("the revocation is %+v, %v", revocation, err)
	}
	golden.Text(t, "fingerprints", uint64(card.fingerprint), uint64(revocation.fingerprint))
}
