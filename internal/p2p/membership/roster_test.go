package membership

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// named returns a peer in no network, whose key follows from its name.
func named(name string) *Roster {
	key, _, err := crypto.GenerateEd25519Key(strings.NewReader(fmt.Sprintf("%-32s", name)))
	check(err)
	return must(NewRoster(key, Profile{Name: name}))
}

func found(name string) *Roster {
	r := named(name)
	check(r.Found())
	return r
}

func (r *Roster) enrol(name string, role Role) *Roster {
	guest, token := named(name), must(r.Invite(role, 0, 0))
	check(guest.Adopt(token, must(r.Redeem(guest.self, token.Secret))))
	meet(r, guest)
	return guest
}

// meet brings rosters into step.
func meet(rosters ...*Roster) {
	for _, from := range rosters {
		for _, to := range rosters {
			must(to.Merge(from.Beyond(to.Inventory())))
		}
	}
}

func (r *Roster) names() string {
	var names []string
	for _, member := range r.Members() {
		names = append(names, member.Name)
	}
	return strings.Join(names, " ")
}

func (r *Roster) restarted(state State) *Roster {
	again := must(NewRoster(r.key, Profile{Name: r.profile.Name}))
	check(again.Restore(must(wire.Unmarshal[State](wire.Marshal(state)))))
	return again
}

func wantError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got the error %v, want one that says %q", err, cause)
	}
}

func TestForgedCardsAreRefused(t *testing.T) {
	founder := found("founder")
	admin, member, outsider := founder.enrol("admin", Admin), founder.enrol("member", Member), named("outsider")
	issue := func(issuer *Roster, chain Chain, role Role) Chain {
		cert := certificate{Network: founder.network, Subject: outsider.self, Role: role}
		return append(slices.Clip(chain), must(wire.Sign(issuer.key, cert)))
	}
	long := founder.Card().Chain
	for range maxChain {
		long = append(slices.Clip(long), long[0])
	}
	for name, chain := range map[string]Chain{
		"issued by a plain member":   issue(member, member.Card().Chain, Member),
		"issued by itself":           issue(outsider, admin.Card().Chain, Member),
		"a second founder":           issue(admin, admin.Card().Chain, Founder),
		"a root of its own":          issue(outsider, nil, Founder),
		"an unknown role":            issue(admin, admin.Card().Chain, "king"),
		"an admin with no root":      issue(admin, admin.Card().Chain[1:], Member),
		"the chain of another":       member.Card().Chain,
		"more links than is allowed": issue(founder, long, Member),
	} {
		body := bound[claim]{Network: founder.network, Chain: chain.digest(), Statement: claim{Seq: 1, Profile: outsider.profile}}
		card := Card{Signed: must(wire.Sign(outsider.key, body)), Chain: chain}
		if _, err := founder.Admit(outsider.self, card); err == nil {
			t.Errorf("%s: admitted", name)
		}
		if _, err := founder.Merge(News{Cards: []Card{card}}); err == nil {
			t.Errorf("%s: merged", name)
		}
	}
	honest := must(sign(outsider.key, issue(admin, admin.Card().Chain, Member), claim{Seq: 1, Profile: outsider.profile}))
	if _, err := founder.Admit(outsider.self, honest.record); err != nil {
		t.Errorf("an honest card, made the same way: %v", err)
	}
}

func TestProfileLimitsHoldAtTheReceiver(t *testing.T) {
	founder := found("founder")
	member := founder.enrol("member", Member)
	many := map[string]string{}
	for i := range maxLabels + 1 {
		many[fmt.Sprint(i)] = ""
	}
	for cause, profile := range map[string]Profile{
		"has 0 bytes":       {},
		"has 65 bytes":      {Name: strings.Repeat("n", maxName+1)},
		"cannot be printed": {Name: "n", Labels: map[string]string{"k": "\x1b[2J"}},
		"has 257 bytes":     {Name: "n", Labels: map[string]string{"k": strings.Repeat("v", maxLabelValue+1)}},
		"65 labels":         {Name: "n", Labels: many},
		"33 addresses":      {Name: "n", Addrs: make(Addrs, MaxAddrs+1)},
		"a record has":      {Name: "n", Addrs: Addrs{make([]byte, maxRecord)}},
	} {
		own := member.own.signer.leaf()
		body := bound[claim]{Network: own.Network, Chain: member.Card().Chain.digest(), Invite: own.Invite, Statement: claim{Seq: member.seq + 1, Profile: profile}}
		_, err := founder.Admit(member.self, Card{Signed: must(wire.Sign(member.key, body)), Chain: member.Card().Chain})
		wantError(t, err, cause)
	}
}

func TestWhoMayRevokeWhom(t *testing.T) {
	founder := found("founder")
	senior, rival := founder.enrol("senior", Admin), founder.enrol("rival", Admin)
	junior, member := senior.enrol("junior", Admin), rival.enrol("member", Member)
	everyone := []*Roster{founder, senior, rival, junior, member}
	meet(everyone...)
	allowed := map[*Roster][]*Roster{founder: everyone[1:], senior: {junior, member}, rival: {junior, member}, junior: {member}}
	for _, signer := range everyone {
		for _, subject := range everyone {
			want := slices.Contains(allowed[signer], subject)
			if _, err := signer.restarted(signer.State()).Revoke(subject.profile.Name); (err == nil) != want {
				t.Errorf("%s revokes %s: %v", signer.profile.Name, subject.profile.Name, err)
			}
			// A signer that skips its own checks gains nothing.
			forced := must(sign(signer.key, signer.Card().Chain, verdict{Subject: subject.self}))
			witness := founder.restarted(founder.State())
			_, _ = witness.Merge(News{Revocations: []Revocation{forced.record}})
			if _, stays := witness.Member(subject.self); stays == want {
				t.Errorf("%s forces a revocation of %s: still a member: %v", signer.profile.Name, subject.profile.Name, stays)
			}
		}
	}
}

func TestRevokingAnAdminLetsNobodyBackIn(t *testing.T) {
	founder := found("founder")
	admin, bad := founder.enrol("admin", Admin), founder.enrol("bad", Member)
	admin.enrol("invitee", Member)
	meet(founder, admin)
	must(admin.Revoke("bad"))
	meet(founder, admin)
	if revoked := must(founder.Revoke("admin")); len(revoked.Invitees) != 1 || revoked.Invitees[0].Name != "invitee" {
		t.Errorf("out with the admin: %+v", revoked.Invitees)
	}
	for _, outcast := range []*Roster{bad, admin.enrol("puppet", Member)} {
		if _, err := founder.Admit(outcast.self, outcast.Card()); !errors.Is(err, ErrRevoked) {
			t.Errorf("%s: %v", outcast.profile.Name, err)
		}
	}
}

func TestRevokingAnAdminGivesNoForceToItsVoidRevocations(t *testing.T) {
	founder := found("founder")
	rogue, rival := founder.enrol("rogue", Admin), founder.enrol("rival", Admin)
	void := must(sign(rogue.key, rogue.Card().Chain, verdict{Subject: rival.self}))
	must(founder.Merge(News{Revocations: []Revocation{void.record}}))
	if must(founder.Revoke("rogue")); founder.names() != "founder rival" {
		t.Errorf("the members are %q", founder.names())
	}
}

func TestRecordCountsOnlyUnderItsSignersOwnChain(t *testing.T) {
	founder := found("founder")
	rogue, away := founder.enrol("rogue", Admin), founder.enrol("away", Member)
	// An admin can certify anyone, and so can rank the founder below itself.
	demoted := func(role Role) Chain {
		cert := founder.own.signer.leaf()
		cert.Role = role
		return append(slices.Clip(rogue.Card().Chain), must(wire.Sign(rogue.key, cert)))
	}
	check(founder.SetAddrs(Addrs{{1}}))
	genuine := must(founder.Revoke("rogue")).News
	_, _ = away.Merge(News{Cards: []Card{{Signed: founder.Card().Signed, Chain: demoted(Worker)}}})
	if entry, _ := away.Member(founder.self); entry.Role != Founder {
		t.Errorf("the founder is taken for a %s", entry.Role)
	}
	_, _ = away.Merge(News{Revocations: []Revocation{{Signed: genuine.Revocations[0].Signed, Chain: demoted(Admin)}}})
	if meet(founder, away); away.names() != "away founder" {
		t.Errorf("after the revocation the members are %q", away.names())
	}
}

func TestFormerAdminRedeemsNothing(t *testing.T) {
	founder := found("founder")
	admin := founder.enrol("admin", Admin)
	earlier, demotion := must(admin.Invite("", 0, 0)), must(founder.Invite(Worker, 0, 0))
	check(admin.Adopt(demotion, must(founder.Redeem(admin.self, demotion.Secret))))
	_, err := admin.Redeem(named("guest").self, earlier.Secret)
	wantError(t, err, "ask for a new token")
}

func TestRevokingAPeerWithdrawsItsInvite(t *testing.T) {
	founder, first := found("founder"), named("first")
	token := must(founder.Invite(Worker, 5, 0))
	check(first.Adopt(token, must(founder.Redeem(first.self, token.Secret))))
	meet(founder, first)
	must(founder.Revoke("first"))
	_, err := founder.Redeem(named("disguise").self, token.Secret)
	wantError(t, err, "withdrawn")
}

func TestNameDoesNotShieldAnID(t *testing.T) {
	founder := found("founder")
	bad := founder.enrol("bad", Member)
	founder.enrol(bad.self.String(), Member)
	if revoked := must(founder.Revoke(bad.self.String())); revoked.Peer.ID != bad.self {
		t.Errorf("revoked %q", revoked.Peer.Name)
	}
}

func TestAskingTwiceSpendsOneUse(t *testing.T) {
	founder := found("founder")
	token := must(founder.Invite("", 2, 0))
	for _, name := range []string{"a", "a", "b", "a"} {
		must(founder.Redeem(named(name).self, token.Secret))
	}
	_, err := founder.restarted(founder.State()).Redeem(named("c").self, token.Secret)
	wantError(t, err, "used up")
}

func TestAdminChainsEnd(t *testing.T) {
	admin := found("founder")
	for depth := 1; depth <= maxChain-2; depth++ {
		admin = admin.enrol(fmt.Sprint("admin", depth), Admin)
	}
	_, err := admin.Invite(Admin, 0, 0)
	wantError(t, err, "too many invites away")
	if last := admin.enrol("last", Member); len(last.Members()) != maxChain {
		t.Errorf("the last member knows %q", last.names())
	}
}

func TestPeerWhoseClockWentBackOutbidsItsOldCard(t *testing.T) {
	founder := found("founder")
	member := founder.enrol("member", Member)
	backup := member.State()
	member.seq += 1 << 40
	must(founder.Merge(must(member.Farewell())))
	restored := member.restarted(backup)
	if meet(founder, restored); founder.names() != "founder member" {
		t.Errorf("the members are %q", founder.names())
	}
}

func TestCopiesOfAHomeStopOutbidding(t *testing.T) {
	founder := found("founder")
	original := founder.enrol("member", Member)
	clone := original.restarted(original.State())
	check(clone.SetAddrs(Addrs{{1}}))
	for range 2 * maxOutbids {
		meet(original, clone)
	}
	before := original.Digest()
	if meet(original, clone); original.Digest() != before {
		t.Error("the two still sign new cards")
	}
}

func TestLargeRosterTravelsInRounds(t *testing.T) {
	founder := found("founder")
	reader := founder.enrol("reader", Member)
	const padding = 30 << 10
	for i := range MaxNews/padding + 1 {
		member, token := named(fmt.Sprint(i)), must(founder.Invite("", 0, 0))
		check(member.SetAddrs(Addrs{make([]byte, padding)}))
		check(member.Adopt(token, must(founder.Redeem(member.self, token.Secret))))
		must(founder.Admit(member.self, member.Card()))
	}
	for round := range 2 {
		news := founder.Beyond(reader.Inventory())
		if size := len(wire.Marshal(news)); news.Empty() || size > MaxNews+16 {
			t.Fatalf("round %d has %d bytes", round, size)
		}
		must(reader.Merge(news))
	}
	if reader.Digest() != founder.Digest() {
		t.Error("the rosters differ")
	}
}

func TestRostersAgreeWhateverTheOrderOfTheNews(t *testing.T) {
	founder := found("founder")
	observer := founder.enrol("observer", Worker)
	a, b := founder.enrol("a", Admin), founder.enrol("b", Admin)
	c := a.enrol("c", Admin)
	actors := []*Roster{founder, a, b, c, b.enrol("d", Member), c.enrol("e", Member)}
	meet(actors...)
	var events []News
	for _, actor := range actors {
		events = append(events, News{Cards: []Card{actor.Card()}}, must(actor.restarted(actor.State()).Farewell()))
		for _, subject := range actors {
			if revoked, err := actor.restarted(actor.State()).Revoke(subject.self.String()); err == nil {
				events = append(events, revoked.News)
			}
		}
	}
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		heard := random.Perm(len(events))[:1+random.IntN(6)]
		one, other := observer.restarted(observer.State()), observer.restarted(observer.State())
		for i, shuffled := range random.Perm(len(heard)) {
			must(one.Merge(events[heard[i]]))
			must(other.Merge(events[heard[shuffled]]))
		}
		// A ban that was lifted has dropped a card, which the next meeting brings back.
		if meet(one, other); one.Digest() != other.Digest() || one.names() != other.names() {
			t.Errorf("seed %d: one has %q, and the other %q", seed, one.names(), other.names())
		}
	}
}

func FuzzNews(f *testing.F) {
	founder := found("founder")
	fresh := founder.State()
	founder.enrol("admin", Admin).enrol("member", Member)
	f.Add(wire.Marshal(founder.Beyond(nil)))
	f.Add(wire.Marshal(must(founder.Revoke("admin")).News))
	f.Add(wire.Marshal(found("foreigner").Beyond(nil)))
	f.Add(wire.Marshal(News{Cards: []Card{{}}, Revocations: []Revocation{{Chain: Chain{{}}}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		news, err := wire.Unmarshal[News](data)
		if err != nil {
			return
		}
		r := founder.restarted(fresh)
		_, _ = r.Merge(news)
		for _, card := range news.Cards {
			_, _ = r.Admit(card.Signer(), card)
			r.Grounds(card)
		}
		if names := r.names(); names != "founder" && names != "admin founder" {
			t.Errorf("the members are %q", names)
		}
	})
}
