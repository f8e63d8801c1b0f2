package membership

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
)

const (
	// maxMembers bounds the cards in a roster, those of peers that left included.
	maxMembers = 20_000
	// maxOutbids keeps two copies of one home from displacing each other's card for ever.
	maxOutbids = 8
)

var (
	// ErrNoNetwork means that this peer has neither founded nor joined a network.
	ErrNoNetwork = errors.New("this peer is in no network: found one with `peer run`, or join one with `peer join TOKEN`")
	// ErrRevoked means that a peer, or an admin that it joined through, was revoked.
	ErrRevoked = errors.New("the membership was revoked")
)

// Roster is one peer's view of its network. It is safe for concurrent use.
type Roster struct {
	key  crypto.PrivKey
	self peer.ID
	// room is maxRevocations, but for tests.
	room int

	mu      sync.RWMutex
	profile Profile
	seq     int64
	outbids int
	view
}

// view is the part of a roster that belongs to one network.
type view struct {
	// own is this peer's card. Its chain is empty if the peer is in no network.
	own         opened[claim]
	leaving     bool
	network     NetworkID
	others      map[peer.ID]opened[claim]
	revocations map[Fingerprint]opened[verdict]
	// bans holds the revocations in force, by subject.
	bans    map[peer.ID]opened[verdict]
	invites map[InviteID]invite
}

func emptyView() view {
	return view{
		others:      map[peer.ID]opened[claim]{},
		revocations: map[Fingerprint]opened[verdict]{},
		invites:     map[InviteID]invite{},
	}
}

// NewRoster returns the roster of a peer that is in no network.
func NewRoster(key crypto.PrivKey, profile Profile) (*Roster, error) {
	if err := profile.Validate(); err != nil {
		return nil, err
	}
	self, err := peer.IDFromPrivateKey(key)
	if err != nil {
		return nil, err
	}
	return &Roster{key: key, self: self, room: maxRevocations, profile: profile, view: emptyView()}, nil
}

// Found puts the peer in a new network of its own.
func (r *Roster) Found() error {
	chain, err := foundChain(r.key, r.self)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.enter(chain)
}

// MayJoin says why the peer cannot take a token: it would abandon other members.
func (r *Roster) MayJoin(token Token) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.mayJoin(token)
}

func (r *Roster) mayJoin(token Token) error {
	switch {
	case token.Inviter == r.self:
		return errors.New("this peer made that token: use it on the machine that should join")
	case r.standing() != nil:
		return nil
	case token.Network == r.network && r.own.signer.depth() == 0:
		return errors.New("this peer founded that network, and is in it already")
	case token.Network != r.network && len(r.members()) > 1:
		return fmt.Errorf("this peer is in a network of %d members: run `peer leave` first, or use another home folder with --home",
			len(r.members()))
	}
	return nil
}

// Adopt takes the chain that a token was redeemed for.
func (r *Roster) Adopt(token Token, chain Chain) error {
	line, err := chain.verify(token.Network)
	if err != nil {
		return err
	}
	if own := line.leaf(); own.Subject != r.self || own.Role != token.Role {
		return errors.New("the inviter issued another certificate than the token promised")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.mayJoin(token); err != nil {
		return err
	}
	return r.enter(chain)
}

// enter makes a chain this peer's own, and forgets any other network.
func (r *Roster) enter(chain Chain) error {
	// The clock keeps Seq rising if a crash lost the last one. It is compared
	// only with this same peer's earlier values.
	r.seq = max(r.seq+1, time.Now().UnixMilli())
	own, err := sign(r.key, chain, claim{Seq: r.seq, Profile: r.profile, Left: r.leaving})
	if err != nil {
		return err
	}
	if network := own.signer.leaf().Network; network != r.network {
		r.view = emptyView()
		r.network = network
	}
	r.own = own
	return nil
}

// SetAddrs signs a new card if one of the addresses is not on the last. Losing
// an address is no news: it may be back in a moment, as a relay is after a restart.
func (r *Roster) SetAddrs(addrs Addrs) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	addrs = addrs[:min(len(addrs), MaxAddrs)]
	unlisted := func(addr []byte) bool {
		return !slices.ContainsFunc(r.profile.Addrs, func(listed []byte) bool { return bytes.Equal(listed, addr) })
	}
	if !slices.ContainsFunc(addrs, unlisted) {
		return nil
	}
	r.profile.Addrs = addrs
	if r.own.signer == nil {
		return nil
	}
	return r.enter(r.own.record.Chain)
}

// Farewell returns the news that this peer leaves, for the others to hear
// before [Roster.Clear]. Until then the peer's cards all say so.
func (r *Roster) Farewell() (News, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.own.signer == nil {
		return News{}, ErrNoNetwork
	}
	r.leaving = true
	err := r.enter(r.own.record.Chain)
	return News{Cards: []Card{r.own.record}}, err
}

// Clear forgets the network.
func (r *Roster) Clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.view = emptyView()
}

// Standing returns the peer's network, and an error unless it is a member of it.
func (r *Roster) Standing() (NetworkID, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.network, r.standing()
}

func (r *Roster) standing() error {
	if r.own.signer == nil {
		return ErrNoNetwork
	}
	if ban, banned := r.banOn(r.own.signer); banned {
		if ban.statement.Subject == r.self {
			return fmt.Errorf("%w: to come back, join from a new home folder with a new invite", ErrRevoked)
		}
		return fmt.Errorf("%w with that of the admin who invited this peer: ask for a new invite and run `peer join`", ErrRevoked)
	}
	return nil
}

// Card returns this peer's card, which is empty if it is in no network.
func (r *Roster) Card() Card {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.own.record
}

// Self returns this peer's entry, which has no role unless it is a member.
func (r *Roster) Self() Entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.standing() != nil {
		return Entry{Profile: r.profile, ID: r.self}
	}
	return entryOf(r.own)
}

// Member looks up a member, which may be this peer. A peer that is not a
// member itself knows of none.
func (r *Roster) Member(id peer.ID) (Entry, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	card, known := r.others[id]
	if id == r.self {
		card, known = r.own, true
	}
	if !known || card.statement.Left || r.standing() != nil {
		return Entry{}, false
	}
	return entryOf(card), true
}

// Members lists the members by name, this peer among them.
func (r *Roster) Members() []Entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.members()
}

func (r *Roster) members() []Entry {
	if r.standing() != nil {
		return nil
	}
	entries := []Entry{entryOf(r.own)}
	for _, card := range r.others {
		if !card.statement.Left {
			entries = append(entries, entryOf(card))
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return entries
}

// Admit checks the card that a peer shows in person, and keeps it. It
// reports whether the card is news.
func (r *Roster) Admit(from peer.ID, card Card) (fresh bool, err error) {
	network, err := r.Standing()
	if err != nil {
		return false, ErrForeign
	}
	checked, err := verifyCard(card, network)
	if err != nil {
		return false, err
	}
	if card.Signer() != from || checked.statement.Left {
		return false, ErrForeign
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.others[from].statement.Left {
		delete(r.others, from)
	}
	return r.keepCard(checked)
}

func (r *Roster) keepCard(card opened[claim]) (fresh bool, err error) {
	own := card.signer.leaf()
	if own.Network != r.network {
		return false, ErrForeign
	}
	if _, banned := r.banOn(card.signer); banned {
		return false, ErrRevoked
	}
	if own.Subject == r.self {
		// Others hold a card from before this peer's clock went back: outbid it.
		if card.statement.Seq > r.seq && r.outbids < maxOutbids {
			r.seq = card.statement.Seq
			r.outbids++
			return false, r.enter(r.own.record.Chain)
		}
		return false, nil
	}
	held, known := r.others[own.Subject]
	if known && held.statement.Seq >= card.statement.Seq {
		return false, nil
	}
	if !known && len(r.others) >= maxMembers {
		return false, fmt.Errorf("the network has reached its limit of %d members", maxMembers)
	}
	r.others[own.Subject] = card
	return true, nil
}
