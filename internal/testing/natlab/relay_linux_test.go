package natlab_test

import (
	"crypto/rand"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/testing/natlab"
)

func TestPeersOnDifferentRelaysTalk(t *testing.T) {
	t.Parallel()
	lab := natlab.New(t, natlab.Internet)
	relay := func(name string) *natlab.Peer { return lab.Host().Peer(name, "--public") }
	north, south, east, west := relay("north"), relay("south"), relay("east"), relay("west")

	// Each worker sees only two of the relays until it has chosen.
	routerA, routerB := lab.Router(natlab.Symmetric), lab.Router(natlab.Symmetric)
	routerA.Block(east.Host, west.Host)
	routerB.Block(north.Host, south.Host)
	a, b := worker(routerA.Behind(), "a"), routerB.Behind().Stranger("b", "--slots", "1")
	b.Run("peer", "join", east.Invite())
	b.Start()
	awaitRelays(t, lab, a, north, south)
	awaitRelays(t, lab, b, east, west)
	routerA.Unblock()
	routerB.Unblock()

	beginHandOver(t, lab, north, a, b, 4*mib).finish()
	awaitPath(t, lab, b, a, "relayed")
	awaitRelays(t, lab, a, north, south)
	awaitRelays(t, lab, b, east, west)
}

func TestTransferResumesWhenItsRelayIsKilled(t *testing.T) {
	t.Parallel()
	h := newHomes(t, natlab.Internet, natlab.Symmetric, natlab.Symmetric, "--public")
	second := h.Host().Peer("second", "--public")
	me := h.Router(natlab.Symmetric).Behind().Peer("me")
	for _, p := range []*natlab.Peer{h.a, h.b, me} {
		awaitRelays(t, h.Lab, p, h.hub, second)
	}

	const size = 24 * mib
	h.routerB.Limit(40)
	arrived := copies(h.b.Received, size)
	byHub, bySecond := copies(h.hub.Sent, size), copies(second.Sent, size)
	job := beginHandOver(t, h.Lab, me, h.a, h.b, size)
	h.Await(func() error {
		if arrived() < 0.5 {
			return errors.New("half of the data has not arrived")
		}
		return nil
	})
	carrier, survivor, bySurvivor := h.hub, second, bySecond
	if bySecond() > byHub() {
		carrier, survivor, bySurvivor = second, h.hub, byHub
	}
	carrier.Kill()
	job.finish()
	wantBetween(t, "the reader received", arrived(), 1, 1.25)
	wantBetween(t, "the other relay carried", bySurvivor(), 0.1, 0.7)
	awaitRelays(t, h.Lab, h.a, survivor)
}

func TestPeersReturnToARestartedRelay(t *testing.T) {
	t.Parallel()
	h := newHomes(t, natlab.Internet, natlab.Symmetric, natlab.NoUDP, "--public")
	beginHandOver(t, h.Lab, h.b, h.a, h.b, mib).finish()
	h.hub.Kill()
	h.hub.Start()
	awaitPath(t, h.Lab, h.hub, h.a, "direct")
	awaitPath(t, h.Lab, h.hub, h.b, "direct")
	beginHandOver(t, h.Lab, h.b, h.a, h.b, mib).finish()
}

func TestPeersReturnFromNewAddresses(t *testing.T) {
	t.Parallel()
	h := newHomes(t, natlab.Internet, natlab.Symmetric, natlab.Cone, "--public")
	beginHandOver(t, h.Lab, h.hub, h.a, h.b, mib).finish()

	cafe := h.Router(natlab.Symmetric)
	h.a.MoveTo(cafe)
	h.routerB.Renumber()
	h.Await(func() error {
		if seen := h.hub.Sees(); seen["a"].Site != cafe.Addr.String() || seen["b"].Site != h.routerB.Addr.String() {
			return errors.New("the hub has the sites " + seen["a"].Site + " and " + seen["b"].Site)
		}
		return nil
	})
	beginHandOver(t, h.Lab, h.hub, h.a, h.b, mib).finish()
}

func TestJoiningThroughANATedInviter(t *testing.T) {
	t.Parallel()
	h := newHomes(t, natlab.Internet, natlab.Symmetric, natlab.Symmetric, "--public")
	invite := h.a.Begin("peer", "invite").Wait()
	if invite.Err != nil || invite.Stderr != "" {
		t.Fatalf("the invite of a peer with a relay: %v, with the warning %q", invite.Err, invite.Stderr)
	}
	guest := h.Router(natlab.Symmetric).Behind().Stranger("guest")
	probes := guest.CountPacketsTo(h.a.Host)
	guest.Run("peer", "join", strings.TrimSpace(invite.Stdout))

	// With no daemon, submit is itself a peer behind that NAT.
	beginHandOver(t, h.Lab, guest, h.a, h.b, mib).finish()
	if n := probes(); n > 0 {
		t.Errorf("%d packets went to the inviter's private address", n)
	}
}

func TestJoinExplainsAnUnreachableInviter(t *testing.T) {
	t.Parallel()
	lab := natlab.New(t, natlab.Internet)
	home := lab.Router(natlab.Cone)
	alice := home.Behind().Peer("alice")
	invite := alice.Begin("peer", "invite").Wait()
	wantWords(t, invite.Stderr, "only on this LAN")
	token := strings.TrimSpace(invite.Stdout)

	join := lab.Router(natlab.Cone).Behind().Stranger("bob").Begin("peer", "join", token).Wait()
	if join.Err == nil {
		t.Fatal("joined a peer that cannot be reached")
	}
	wantWords(t, join.Stderr, "/ip4/"+alice.Addr.String()+"/tcp/", "UPnP", "--public")
	home.Behind().Stranger("carol").Run("peer", "join", token)
}

func TestRelayingAndServingShareOneCap(t *testing.T) {
	t.Parallel()
	const size, perSecond = 3 * mib, mib
	h := newHomes(t, natlab.Internet, natlab.Symmetric, natlab.Symmetric, "--public", "--max-upload", "1M")
	awaitRelays(t, h.Lab, h.a, h.hub)
	noise := make([]byte, size)
	rand.Read(noise)
	id := strings.TrimSpace(h.hub.Run("submit", "put", write(t, h.Lab, "served", noise)))

	began := time.Now()
	relayed := beginHandOver(t, h.Lab, h.hub, h.a, h.b, size)
	h.a.Run("submit", "get", id, "fetched")
	relayed.finish()
	// A busy machine can only make it slower.
	if least := 2 * size / perSecond * time.Second * 9 / 10; time.Since(began) < least {
		t.Errorf("both took %s, and the cap allows no less than %s", time.Since(began), least)
	}
}
