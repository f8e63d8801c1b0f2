package membership

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	defaultLifetime = 7 * 24 * time.Hour
	maxInvites      = 20_000
	// expiredMemory is how long an expired invite is kept, to say why it fails.
	expiredMemory = 30 * 24 * time.Hour
)

// Secret is the part of a token that proves an invitation.
type Secret [16]byte

func (s Secret) invite() InviteID {
	sum := sha256.Sum256(s[:])
	return InviteID(sum[:])
}

// invite is the issuer's account of a token. It does not hold the secret.
type invite struct {
	ID      InviteID  `cbor:"1,keyasint"`
	Role    Role      `cbor:"2,keyasint"`
	Uses    int       `cbor:"3,keyasint"`
	Expires time.Time `cbor:"4,keyasint"`
	UsedBy  []peer.ID `cbor:"5,keyasint,omitempty"`
	// Withdrawn holds even if the clock goes back.
	Withdrawn bool `cbor:"6,keyasint,omitzero"`
}

// Invite issues a token, to which the caller adds its addresses. Zero values
// mean the role [Member], one use and a week.
func (r *Roster) Invite(role Role, uses int, lifetime time.Duration) (Token, error) {
	role, err := ParseRole(string(role))
	if err != nil {
		return Token{}, err
	}
	if uses < 0 || uses > maxMembers {
		return Token{}, fmt.Errorf("an invite cannot have %d uses: give 1 to %d", uses, maxMembers)
	}
	if lifetime < 0 {
		return Token{}, fmt.Errorf("an invite cannot expire after %v: give a positive duration, such as 24h", lifetime)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.mayAdminister("invite"); err != nil {
		return Token{}, err
	}
	if role == Admin && len(r.own.signer)+2 > maxChain {
		return Token{}, errors.New("this peer is too many invites away from the founder to make an admin: ask the founder")
	}
	// An invite outlives the process, so it runs on the wall clock: the issuer's alone.
	now := time.Now().Round(0)
	maps.DeleteFunc(r.invites, func(_ InviteID, old invite) bool { return now.Sub(old.Expires) > expiredMemory })
	if len(r.invites) >= maxInvites {
		return Token{}, fmt.Errorf("this peer has reached its limit of %d invites: ask another admin, and use --uses for groups", maxInvites)
	}
	token := Token{
		Network: r.network, Inviter: r.self, InviterName: r.profile.Name,
		Role: role, Expires: now.Add(cmp.Or(lifetime, defaultLifetime)),
	}
	rand.Read(token.Secret[:])
	id := token.Secret.invite()
	r.invites[id] = invite{ID: id, Role: role, Uses: max(uses, 1), Expires: token.Expires}
	return token, nil
}

// Redeem trades a secret for a chain. A peer that asks twice spends one use,
// so it can try again when the answer is lost. The errors are for the joiner to read.
func (r *Roster) Redeem(joiner peer.ID, secret Secret) (Chain, error) {
	if _, err := joiner.ExtractPublicKey(); err != nil {
		return nil, errors.New("a member needs an Ed25519 identity")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	invite, known := r.invites[secret.invite()]
	again := slices.Contains(invite.UsedBy, joiner)
	_, banned := r.bans[joiner]
	switch {
	case !known || r.mayAdminister("invite") != nil:
		return nil, errors.New("the inviter no longer has this invite, or has left that network: ask for a new token")
	case banned:
		return nil, errors.New("this peer was revoked: to come back, join from a new home folder with a new invite")
	case invite.Withdrawn:
		return nil, errors.New("the invite was withdrawn: ask for a new token")
	case r.spoiled()[invite.ID]:
		return nil, errors.New("the invite was withdrawn when a peer that used it was revoked: ask for a new token")
	case time.Now().After(invite.Expires):
		return nil, fmt.Errorf("the invite expired at %s: ask for a new token", invite.Expires.UTC().Format("2006-01-02 15:04 MST"))
	case !again && len(invite.UsedBy) >= invite.Uses:
		return nil, errors.New("the invite is used up: ask for a new token (`peer invite --uses N` makes one for N peers)")
	}
	signed, err := wire.Sign(r.key, certificate{Network: r.network, Subject: joiner, Role: invite.Role, Invite: invite.ID})
	if err != nil {
		return nil, err
	}
	if !again {
		invite.UsedBy = append(slices.Clip(invite.UsedBy), joiner)
		r.invites[invite.ID] = invite
	}
	return append(slices.Clip(r.own.record.Chain), signed), nil
}
