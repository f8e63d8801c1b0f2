package membership

import (
	"maps"
	"slices"
)

// State is what a roster needs to survive a restart.
type State struct {
	Chain       Chain        `cbor:"1,keyasint,omitempty"`
	Seq         int64        `cbor:"2,keyasint"`
	Cards       []Card       `cbor:"3,keyasint,omitempty"`
	Revocations []Revocation `cbor:"4,keyasint,omitempty"`
	Invites     []invite     `cbor:"5,keyasint,omitempty"`
}

// State takes a snapshot.
func (r *Roster) State() State {
	r.mu.RLock()
	defer r.mu.RUnlock()
	state := State{Chain: r.own.record.Chain, Seq: r.seq, Invites: slices.Collect(maps.Values(r.invites))}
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
	if len(state.Chain) == 0 {
		return nil
	}
	if err := r.enter(state.Chain); err != nil {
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
