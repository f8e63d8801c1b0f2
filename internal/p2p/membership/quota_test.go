package membership

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

const smallRoom = 24

func cramped(r *Roster) *Roster {
	r.room = smallRoom
	return r
}

// flood signs revocations of peers that never were, as only a changed program would.
func (r *Roster) flood(count int) (news News) {
	for i := range count {
		subject := named(fmt.Sprint(r.profile.Name, " bans ", i)).self
		news.Revocations = append(news.Revocations, must(sign(r.key, r.Card().Chain, verdict{Subject: subject})).record)
	}
	return news
}

func (r *Roster) keepsOut(outcast *Roster) bool {
	_, err := r.Admit(outcast.self, outcast.Card())
	return errors.Is(err, ErrRevoked)
}

func TestOneAdminCannotUseUpTheRevocations(t *testing.T) {
	founder := cramped(found("founder"))
	rogue, honest := cramped(founder.enrol("rogue", Admin)), cramped(founder.enrol("honest", Admin))
	var outcasts []*Roster
	for i := range 6 {
		outcasts = append(outcasts, founder.enrol(fmt.Sprint("bad", i), Member))
	}
	innocent := founder.enrol("innocent", Member)
	meet(founder, honest, rogue)
	must(honest.Revoke("bad0"))
	must(founder.Merge(rogue.flood(2 * smallRoom)))
	for i := range smallRoom {
		must(founder.Merge(rogue.enrol(fmt.Sprint("puppet", i), Admin).flood(2)))
	}
	meet(founder, honest, rogue)
	if len(founder.revocations) != smallRoom {
		t.Fatalf("the founder holds %d revocations", len(founder.revocations))
	}
	_, err := rogue.Revoke("innocent")
	wantError(t, err, "used its share")
	for i := 1; i < len(outcasts); i++ {
		must([]*Roster{founder, honest}[i%2].Revoke(fmt.Sprint("bad", i)))
		meet(founder, honest)
	}
	if revoked := must(founder.Revoke("rogue")); revoked.Lapsed == 0 || len(founder.revocations) > smallRoom*3/4 {
		t.Errorf("the founder has taken the flood over: it holds %d revocations, and %d lapsed", len(founder.revocations), revoked.Lapsed)
	}
	meet(founder, honest)
	for _, outcast := range append(outcasts, rogue) {
		if !founder.keepsOut(outcast) || !honest.keepsOut(outcast) {
			t.Errorf("%s is in", outcast.profile.Name)
		}
	}
	if founder.keepsOut(innocent) {
		t.Error("a revocation that was refused is in force")
	}
}

func TestFullRostersAgreeWhateverTheOrderOfTheNews(t *testing.T) {
	founder := found("founder")
	observer := founder.enrol("observer", Worker)
	a, b := founder.enrol("a", Admin), founder.enrol("b", Admin)
	c := a.enrol("c", Admin)
	var all []Revocation
	for issuer, count := range map[*Roster]int{founder: 3, a: 20, b: 15, c: 9, c.enrol("d", Admin): 12} {
		all = append(all, issuer.flood(count).Revocations...)
	}
	slices.SortFunc(all, func(x, y Revocation) int { return slices.Compare(x.Signed.Signature, y.Signed.Signature) })
	atOnce := cramped(observer.restarted(observer.State()))
	must(atOnce.Merge(News{Revocations: all}))
	for seed := range uint64(8) {
		piecemeal := cramped(observer.restarted(observer.State()))
		for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(len(all)) {
			must(piecemeal.Merge(News{Revocations: all[i : i+1]}))
		}
		if piecemeal.Digest() != atOnce.Digest() {
			t.Errorf("seed %d: the rosters differ", seed)
		}
	}
}

func TestARosterThatOneAdminFilledOpensWhole(t *testing.T) {
	founder := found("founder")
	admin := founder.enrol("admin", Admin)
	state := founder.State()
	state.Revocations = admin.flood(smallRoom).Revocations
	again := cramped(named("founder"))
	if check(again.Restore(state)); len(again.bans) != smallRoom {
		t.Errorf("%d of %d bans are left", len(again.bans), smallRoom)
	}
}
