package membership

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"
)

type verdict struct {
	Subject peer.ID `cbor:"1,keyasint"`
	// Invite stops working too, or the subject could use it under a new identity.
	Invite InviteID `cbor:"2,keyasint"`
}

func (verdict) Domain() string { return "moyai revocation 1" }

// Revocation bans an identity for good, and with it everyone whose chain runs
// through it: a revoked admin still has its key, and nothing tells the
// certificates that it signs now from those that it signed before.
type Revocation = Record[verdict]

// Revoked is the outcome of [Roster.Revoke].
type Revoked struct {
	Peer Entry
	// Invitees lost their membership because they joined through Peer.
	Invitees []Entry
	// Lapsed counts the revocations by Peer and its invitees that are no longer in force.
	Lapsed int
	News   News
}

func verifyRevocation(revocation Revocation, network NetworkID) (opened[verdict], error) {
	checked, err := revocation.verify(network)
	if err == nil && !checked.signer.leaf().Role.MayInvite() {
		err = errors.New("a revocation was signed by a peer that is not an admin")
	}
	return checked, err
}

// outranks reports whether a signer may revoke the peer at some depth of a
// lineage. Admins yield only to those nearer the founder, so two of them can
// never revoke each other and leave the outcome to the order of the news.
func outranks(signer, subject lineage, depth int) bool {
	return !subject[depth].Role.MayInvite() || signer.depth() < depth
}

func (r *Roster) banOn(line lineage) (opened[verdict], bool) {
	for depth, cert := range slices.Backward(line) {
		if ban, banned := r.bans[cert.Subject]; banned && outranks(ban.signer, line, depth) {
			return ban, true
		}
	}
	return opened[verdict]{}, false
}

// Grounds returns the revocation that keeps a card out, for its holder to see.
func (r *Roster) Grounds(card Card) News {
	line, err := card.Chain.read()
	if err != nil {
		return News{}
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	if ban, banned := r.banOn(line); banned {
		return News{Revocations: []Revocation{ban.record}}
	}
	return News{}
}

func (r *Roster) keepRevocations(revocations []opened[verdict]) []Revocation {
	var added []Fingerprint
	for _, revocation := range revocations {
		_, known := r.revocations[revocation.fingerprint]
		if !known && revocation.signer.leaf().Network == r.network {
			r.revocations[revocation.fingerprint] = revocation
			added = append(added, revocation.fingerprint)
		}
	}
	if len(added) == 0 {
		return nil
	}
	r.settle()
	var fresh []Revocation
	for _, fingerprint := range added {
		if revocation, stands := r.revocations[fingerprint]; stands {
			fresh = append(fresh, revocation.record)
		}
	}
	return fresh
}

// settle works out the bans from the founder outwards, and drops whatever
// banned peers have signed, and what there is no room for.
func (r *Roster) settle() {
	r.findBans()
	if lost := surplus(r.revocations, r.room); len(lost) > 0 {
		for _, revocation := range lost {
			delete(r.revocations, revocation.fingerprint)
		}
		r.findBans()
	}
	maps.DeleteFunc(r.others, func(_ peer.ID, card opened[claim]) bool {
		_, banned := r.banOn(card.signer)
		return banned
	})
}

func (r *Roster) findBans() {
	r.bans = map[peer.ID]opened[verdict]{}
	byRank := func(a, b opened[verdict]) int { return cmp.Compare(a.signer.depth(), b.signer.depth()) }
	for _, revocation := range slices.SortedFunc(maps.Values(r.revocations), byRank) {
		if _, void := r.banOn(revocation.signer); void {
			delete(r.revocations, revocation.fingerprint)
		} else if _, banned := r.bans[revocation.statement.Subject]; !banned {
			r.bans[revocation.statement.Subject] = revocation
		}
	}
}

// Revoke bans the one peer with the given name or ID.
func (r *Roster) Revoke(nameOrID string) (Revoked, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.mayAdminister("revoke"); err != nil {
		return Revoked{}, err
	}
	target, err := r.find(nameOrID)
	if err != nil {
		return Revoked{}, err
	}
	revoked := Revoked{Peer: entryOf(target)}
	switch {
	case revoked.Peer.ID == r.self:
		return Revoked{}, errors.New("a peer cannot revoke itself: run `peer leave`")
	case revoked.Peer.Role == Founder:
		return Revoked{}, errors.New("the founder cannot be revoked: found a new network instead")
	case !outranks(r.own.signer, target.signer, target.signer.depth()):
		return Revoked{}, fmt.Errorf("%q is an admin, and no further from the founder than this peer: ask the founder to revoke it", revoked.Peer.Name)
	}
	through := func(line lineage) bool {
		return slices.ContainsFunc(line, func(cert certificate) bool { return cert.Subject == revoked.Peer.ID })
	}
	standing := maps.Clone(r.revocations)
	maps.DeleteFunc(standing, func(_ Fingerprint, earlier opened[verdict]) bool { return through(earlier.signer) })
	// The revocations that fall with an admin are signed afresh, so that nobody gets back in.
	// One whose subject is still in was beyond its signer's rank, and must not gain this peer's.
	var fallen []verdict
	for _, earlier := range r.revocations {
		if _, in := r.others[earlier.statement.Subject]; !in && through(earlier.signer) {
			fallen = append(fallen, earlier.statement)
		}
	}
	// An admin that has flooded the network must not pass its flood on to this peer's quota.
	carried := min(len(fallen), maxCarried, max(r.room-len(standing), 0)/2)
	revoked.Lapsed = len(fallen) - carried
	var revocations []opened[verdict]
	for _, verdict := range append(fallen[:carried], verdict{Subject: revoked.Peer.ID, Invite: revoked.Peer.Invite}) {
		signed, err := sign(r.key, r.own.record.Chain, verdict)
		if err != nil {
			return Revoked{}, err
		}
		revocations, standing[signed.fingerprint] = append(revocations, signed), signed
	}
	if slices.ContainsFunc(surplus(standing, r.room), func(lost opened[verdict]) bool { return lost.record.Signer() == r.self }) {
		return Revoked{}, fmt.Errorf("the network holds its limit of %d revocations, and this peer has used its share: ask another admin, or the founder", r.room)
	}
	for _, member := range r.members() {
		if member.ID != revoked.Peer.ID && through(r.others[member.ID].signer) {
			revoked.Invitees = append(revoked.Invitees, member)
		}
	}
	revoked.News.Revocations = r.keepRevocations(revocations)
	return revoked, nil
}

// find matches an ID, also of a peer that left, or else a member's name.
func (r *Roster) find(nameOrID string) (opened[claim], error) {
	cards := maps.Clone(r.others)
	cards[r.self] = r.own
	// A name never wins over an ID, or a peer could shield itself by naming another after it.
	if id, err := peer.Decode(nameOrID); err == nil {
		if card, known := cards[id]; known {
			return card, nil
		}
		return opened[claim]{}, fmt.Errorf("no member has the ID %s: `peer list` shows them", id)
	}
	var ids []string
	var match opened[claim]
	for _, member := range r.members() {
		if member.Name == nameOrID {
			ids, match = append(ids, member.ID.String()), cards[member.ID]
		}
	}
	switch len(ids) {
	case 0:
		return match, fmt.Errorf("no member is named %q: `peer list` shows them", nameOrID)
	case 1:
		return match, nil
	}
	return match, fmt.Errorf("%d members are named %q: give one of their IDs: %s", len(ids), nameOrID, strings.Join(ids, ", "))
}

func (r *Roster) mayAdminister(verb string) error {
	if err := r.standing(); err != nil {
		return err
	}
	if role := r.own.signer.leaf().Role; !role.MayInvite() {
		return fmt.Errorf("this peer is a %s, and only the founder and admins may %s: ask one of them", role, verb)
	}
	return nil
}
