package membership

import (
	"errors"
	"maps"
	"slices"
)

// State is what a roster needs to survive a restart.
type State struct {
	Own         Card         `cbor:"1,keyasint,omitzero"`
	Seq         int64        `cbor:"2,keyasint"`
	Cards       []Card       `cbor:"3,keyasint,omitempty"`
	Revocations []Revocation `cbor:"4,keyasint,omitempty"`
	Invites     []invite     `cbor:"5,keyasint,omitempty"`
}

// InNetwork reports whether the peer had founded or joined a network, even if
// it was revoked since, and had not begun to leave it.
func (s State) InNetwork() bool {
	own, _ := s.Own.read()
	return len(s.Own.Chain) > 0 && !own.statement.Left
}

// Profile returns what the peer last said about itself, if anything.
func (s State) Profile() Profile {
	own, _ := s.Own.read()
	return own.statement.Profile
}

// With joins two snapshots of one membership. It is the later one, with the members and revocations of both.
// Of two that are in different networks it is s.
func (s State) With(other State) State {
	if !s.SameNetwork(other) {
		return s
	}
	if other.Seq >= s.Seq {
		s, other = other, s
	}
	s.Revocations, s.Cards = slices.Concat(s.Revocations, other.Revocations), slices.Concat(other.Cards, s.Cards)
	return s
}

// SameNetwork reports whether two snapshots are in one network.
func (s State) SameNetwork(other State) bool {
	if !s.InNetwork() || !other.InNetwork() {
		return false
	}
	own, err := s.Own.Chain.read()
	others, otherErr := other.Own.Chain.read()
	return err == nil && otherErr == nil && own.leaf().Network == others.leaf().Network
}

// State takes a snapshot.
func (r *Roster) State() State {
	r.mu.RLock()
	defer r.mu.RUnlock()
	state := State{Own: r.own.record, Seq: r.seq, Invites: slices.Collect(maps.Values(r.invites))}
	for _, card := range r.others {
		state.Cards = append(state.Cards, card.record)
	}
	for _, revocation := range r.revocations {
		state.Revocations = append(state.Revocations, revocation.record)
	}
	return state
}

// Restore loads this peer's own snapshot into a new roster. The signatures
// were checked when the records arrived, and checking again would slow the start.
func (r *Roster) Restore(state State) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seq = state.Seq
	if !state.InNetwork() {
		return nil
	}
	if err := r.resume(state.Own); err != nil {
		return err
	}
	for _, invite := range state.Invites {
		r.invites[invite.ID] = invite
	}
	for _, card := range state.Cards {
		read, err := card.read()
		if err != nil {
			return err
		}
		r.others[card.Signer()] = read
	}
	for _, revocation := range state.Revocations {
		read, err := revocation.read()
		if err != nil {
			return err
		}
		r.revocations[read.fingerprint] = read
	}
	r.settle()
	return nil
}

// resume keeps the last card if it is still true, so that a restart is no news.
func (r *Roster) resume(card Card) error {
	own, err := card.read()
	if err != nil {
		return err
	}
	// With a damaged card the peer would start, and every other would refuse it.
	if _, err := card.verify(own.signer.leaf().Network); err != nil {
		return err
	}
	if card.Signer() != r.self {
		return errors.New("the membership is that of another identity")
	}
	last := own.statement.Profile
	r.own, r.network, r.profile.Addrs = own, own.signer.leaf().Network, last.Addrs
	if last.Name == r.profile.Name && maps.Equal(last.Labels, r.profile.Labels) {
		return nil
	}
	return r.enter(card.Chain)
}
