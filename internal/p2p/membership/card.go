package membership

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
)

// Limits on what a member says about itself.
const (
	maxName       = 64
	maxLabels     = 64
	maxLabelValue = 256
	// MaxAddrs bounds a profile's addresses.
	MaxAddrs = 32
)

// Profile is what a member says about itself. Nobody vouches for it.
type Profile struct {
	Name   string            `cbor:"1,keyasint"`
	Labels map[string]string `cbor:"2,keyasint,omitempty"`
	Addrs  Addrs             `cbor:"3,keyasint,omitempty"`
}

// Validate checks the limits, and that the text is safe to print.
func (p Profile) Validate() error {
	if err := checkText("the peer's name", p.Name, 1, maxName); err != nil {
		return err
	}
	if len(p.Labels) > maxLabels {
		return fmt.Errorf("the peer has %d labels, and the limit is %d", len(p.Labels), maxLabels)
	}
	if len(p.Addrs) > MaxAddrs {
		return fmt.Errorf("the peer has %d addresses, and the limit is %d", len(p.Addrs), MaxAddrs)
	}
	for key, value := range p.Labels {
		if err := checkText("a label's key", key, 1, maxName); err != nil {
			return err
		}
		if err := checkText("label "+key, value, 0, maxLabelValue); err != nil {
			return err
		}
	}
	return nil
}

func checkText(what, text string, shortest, longest int) error {
	if len(text) < shortest || len(text) > longest {
		return fmt.Errorf("%s has %d bytes: give it %d to %d", what, len(text), shortest, longest)
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return fmt.Errorf("%s, %q, has a character that cannot be printed: remove it", what, text)
	}
	return nil
}

// Addrs holds multiaddrs as bytes, so that a kind which only a later release
// knows does not spoil the message around it.
type Addrs [][]byte

// PackAddrs encodes addresses.
func PackAddrs(addrs []ma.Multiaddr) Addrs {
	var packed Addrs
	for _, addr := range addrs {
		packed = append(packed, addr.Bytes())
	}
	return packed
}

// Unpack returns the addresses that this release understands, [MaxAddrs] at most.
func (a Addrs) Unpack() []ma.Multiaddr {
	var addrs []ma.Multiaddr
	for _, packed := range a[:min(len(a), MaxAddrs)] {
		if addr, err := ma.NewMultiaddrBytes(packed); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// claim is the statement on a card. The one with the highest Seq holds.
type claim struct {
	Seq     int64   `cbor:"1,keyasint"`
	Profile Profile `cbor:"2,keyasint"`
	// Left marks a member's last card, which displaces the others everywhere.
	Left bool `cbor:"3,keyasint,omitempty"`
}

func (claim) Domain() string { return "moyai card 1" }

// Card is a member's signed profile. Members pass each other's cards on.
type Card = Record[claim]

// Entry is a member as the roster knows it.
type Entry struct {
	Profile
	ID     peer.ID
	Role   Role
	Invite InviteID
}

func entryOf(card opened[claim]) Entry {
	own := card.signer.leaf()
	return Entry{Profile: card.statement.Profile, ID: own.Subject, Role: own.Role, Invite: own.Invite}
}

func verifyCard(card Card, network NetworkID) (opened[claim], error) {
	checked, err := card.verify(network)
	if err != nil {
		return checked, err
	}
	return checked, checked.statement.Profile.Validate()
}
