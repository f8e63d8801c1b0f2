package task

import (
	"reflect"
	"testing"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/testing/golden"
)

func sign[T wire.Statement](t *testing.T, key crypto.PrivKey, statement T) *wire.Signed[T] {
	t.Helper()
	signed, err := wire.Sign(key, statement)
	if err != nil {
		t.Fatal(err)
	}
	return &signed
}

func TestOnlyTheSubmitterAndItsKeepersMayCoordinate(t *testing.T) {
	submitterKey, submitter := golden.Identity(1)
	keeperKey, keeper := golden.Identity(2)
	_, other := golden.Identity(3)
	warrant := Warrant{Job: "job", Keeper: keeper}
	good := sign(t, submitterKey, warrant)
	misattributed, altered := sign(t, keeperKey, warrant), sign(t, submitterKey, Warrant{Job: "job", Keeper: other})
	misattributed.Signer, altered.Body = submitter, good.Body
	for name, c := range map[string]struct {
		coordinator peer.ID
		warrant     *wire.Signed[Warrant]
		want        bool
	}{
		"the submitter":             {submitter, nil, true},
		"a keeper":                  {keeper, good, true},
		"no warrant":                {keeper, nil, false},
		"another keeper's warrant":  {other, good, false},
		"another job's warrant":     {keeper, sign(t, submitterKey, Warrant{Job: "other", Keeper: keeper}), false},
		"its own signature":         {keeper, sign(t, keeperKey, warrant), false},
		"that, in the wrong name":   {keeper, misattributed, false},
		"a warrant that is altered": {keeper, altered, false},
		"no signature":              {keeper, &wire.Signed[Warrant]{Body: good.Body, Signer: submitter}, false},
	} {
		if got := (Announcement{Job: "job", Submitter: submitter, Warrant: c.warrant}).Warrants(c.coordinator); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestReceiptOpensOnlyAsItWasSigned(t *testing.T) {
	key, _ := golden.Identity(1)
	receipt := Receipt{Key: Key{1}, Outputs: []File{fileOf("not UTF-8 \xff", "a")}, Stderr: []byte("warning")}
	signed := sign(t, key, receipt)
	up, err := wire.Unmarshal[Up](wire.Marshal(Up{Receipt: signed}))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := up.Receipt.Open(); err != nil || !reflect.DeepEqual(got, receipt) {
		t.Fatalf("it opens as %+v, with the error %v", got, err)
	}
	for _, part := range [][]byte{signed.Body, signed.Signature} {
		for i := range part {
			part[i] ^= 1 << (i % 8)
			if _, err := signed.Open(); err == nil {
				t.Errorf("it opens with byte %d of %x changed", i, part)
			}
			part[i] ^= 1 << (i % 8)
		}
	}
}

// forgedReceipt has a receipt's fields, and a warrant's domain.
type forgedReceipt Receipt

func (forgedReceipt) Domain() string { return Warrant{}.Domain() }

func TestSignatureOnAWarrantIsNoneOnAReceipt(t *testing.T) {
	key, _ := golden.Identity(1)
	if _, err := wire.Signed[Receipt](*sign(t, key, forgedReceipt{Key: Key{1}})).Open(); err == nil {
		t.Error("it opens")
	}
}
