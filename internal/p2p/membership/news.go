package membership

import (
	"errors"
	"maps"
	"slices"
)

// MaxNews bounds the records in one [News], in bytes. What does not fit goes
// with a later one.
const MaxNews = 1 << 20

// News is a batch of records on its way from one roster to another. Rosters
// that have heard the same news agree, whatever its order.
type News struct {
	Revocations []Revocation `cbor:"1,keyasint,omitempty"`
	Cards       []Card       `cbor:"2,keyasint,omitempty"`
}

// Empty reports whether there is nothing to tell.
func (n News) Empty() bool { return len(n.Revocations)+len(n.Cards) == 0 }

// Inventory names the records that the roster holds.
func (r *Roster) Inventory() []Fingerprint {
	r.mu.RLock()
	defer r.mu.RUnlock()
	held := append(slices.Collect(maps.Keys(r.revocations)), r.own.fingerprint)
	for _, card := range r.others {
		held = append(held, card.fingerprint)
	}
	return held
}

// Digest is the same for rosters that hold the same records.
func (r *Roster) Digest() Fingerprint {
	var sum Fingerprint
	for _, fingerprint := range r.Inventory() {
		sum += fingerprint
	}
	return sum
}

// Beyond returns the records that another roster's inventory lacks.
func (r *Roster) Beyond(inventory []Fingerprint) News {
	held := map[Fingerprint]bool{}
	for _, fingerprint := range inventory[:min(len(inventory), maxMembers+maxRevocations+1)] {
		held[fingerprint] = true
	}
	room := MaxNews
	fits := func(fingerprint Fingerprint, size int) bool {
		if held[fingerprint] || size > room {
			return false
		}
		room -= size
		return true
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	var news News
	for _, revocation := range r.revocations {
		if fits(revocation.fingerprint, revocation.size) {
			news.Revocations = append(news.Revocations, revocation.record)
		}
	}
	if r.own.signer != nil && fits(r.own.fingerprint, r.own.size) {
		news.Cards = append(news.Cards, r.own.record)
	}
	for _, card := range r.others {
		if fits(card.fingerprint, card.size) {
			news.Cards = append(news.Cards, card.record)
		}
	}
	return news
}

// Merge takes in news and returns the part that was new. It stops checking
// at the first forged record, since honest peers pass on none.
func (r *Roster) Merge(news News) (fresh News, err error) {
	network, err := r.Standing()
	if errors.Is(err, ErrNoNetwork) {
		return fresh, err
	}
	var revocations []opened[verdict]
	for _, revocation := range news.Revocations {
		checked, err := verifyRevocation(revocation, network)
		if err != nil {
			return fresh, err
		}
		revocations = append(revocations, checked)
	}
	r.mu.Lock()
	fresh.Revocations = r.keepRevocations(revocations)
	r.mu.Unlock()

	for _, card := range news.Cards {
		if r.holds(card) {
			continue
		}
		checked, err := verifyCard(card, network)
		if err != nil {
			return fresh, err
		}
		r.mu.Lock()
		// A refusal here only means that the sender has not heard of a revocation yet.
		kept, _ := r.keepCard(checked)
		r.mu.Unlock()
		if kept {
			fresh.Cards = append(fresh.Cards, card)
		}
	}
	return fresh, nil
}

func (r *Roster) holds(card Card) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.others[card.Signer()].fingerprint == card.fingerprint()
}
