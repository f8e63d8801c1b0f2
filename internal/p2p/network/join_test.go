package network

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/p2p/membership"
	"github.com/moyai-net/moyai/internal/testing/simnet"
	"github.com/moyai-net/moyai/relay"
)

func TestJoin(t *testing.T) {
	for name, listen := range map[string]string{"tcp": loopbackTCP, "quic": loopbackQUIC} {
		t.Run(name, func(t *testing.T) {
			l := onLoopback(t)
			alice, bob := l.prepare("alice", simnet.Link{}), l.prepare("bob", simnet.Link{})
			alice.config.Listen, bob.config.Listen = []string{listen}, []string{listen}
			bob.config.Labels = map[string]string{"gpu": "big", "os": "none"}
			met := make(chan peer.ID, 8)
			alice.start().OnConnect(func(id peer.ID) { met <- id })
			bob.start().join(alice, membership.Worker)

			if id := <-met; id != bob.id {
				t.Errorf("OnConnect named %s, want bob", id)
			}
			got, _ := alice.Member(bob.id)
			if got.Name != "bob" || got.Role != membership.Worker || got.Path != relay.Direct ||
				got.Labels["gpu"] != "big" || got.Labels["name"] != "bob" || got.Labels["os"] != runtime.GOOS {
				t.Errorf("alice sees bob as %+v", got)
			}
			if alice.MaySubmit(bob.id) || !bob.MaySubmit(alice.id) {
				t.Error("the founder may submit, and a worker may not")
			}
			before := time.Now()
			l.must(alice.echo(bob))
			l.must(bob.echo(alice))
			if heard := alice.LastHeard(bob.id); heard.Before(before) {
				t.Errorf("bob was last heard at %v, before his echo", heard)
			}
		})
	}
}

func TestInviteIsUsedUp(t *testing.T) {
	simulate(t, func(l lab) {
		founder := l.found("founder")
		token := founder.token(membership.Member, 2, 0)
		var joined atomic.Int32
		var guests sync.WaitGroup
		for _, name := range []string{"a", "b", "c"} {
			guest := l.found(name)
			guests.Go(func() {
				if guest.Join(l.Context(), token) == nil {
					joined.Add(1)
				}
			})
		}
		guests.Wait()
		if joined.Load() != 2 {
			l.Fatalf("%d guests joined at once with two uses", joined.Load())
		}
		founder.crash()
		founder.start()
		late := l.found("late")
		l.refused(late.Join(l.Context(), token), "used up")
		if late.names() != "late" || founder.knows(late) {
			l.Errorf("a refused guest is in a network with %q", late.names())
		}
	})
}

func TestInviteExpires(t *testing.T) {
	simulate(t, func(l lab) {
		founder := l.found("founder")
		token := founder.token(membership.Member, 2, time.Minute)
		early := l.found("early")
		l.must(early.Join(l.Context(), token))
		time.Sleep(time.Minute)
		l.refused(l.found("late").Join(l.Context(), token), "expired")
		l.must(early.echo(founder))
	})
}

func TestJoinRefusals(t *testing.T) {
	simulate(t, func(l lab) {
		peers := l.pool("founder", "member")
		founder, member, other := peers[0], peers[1], l.found("other")
		l.refused(member.Join(l.Context(), other.token("", 0, 0)), "peer leave")
		l.refused(founder.Join(l.Context(), founder.token("", 0, 0)), "made that token")
		l.refused(other.Join(l.Context(), "hello"), "not a token")
		_, _, err := member.Invite("", 0, 0)
		l.refused(err, "only the founder and admins")

		guessed, err := membership.ParseToken(founder.token("", 0, 0))
		l.must(err)
		guessed.Secret[0]++
		l.refused(other.Join(l.Context(), guessed.Encode()), "ask for a new token")

		token := founder.token("", 0, 0)
		founder.shut()
		l.refused(other.Join(l.Context(), token), "cannot reach the inviter")
		founder.start()
		l.must(other.Join(l.Context(), token))
	})
}

func TestJoinAgainChangesTheRole(t *testing.T) {
	simulate(t, func(l lab) {
		peers := l.pool("founder", "a", "b")
		a, b := peers[1], peers[2]
		a.join(peers[0], membership.Worker)
		b.until(time.Second, "a is a worker", func() bool { return b.knows(a) && !b.MaySubmit(a.id) })
	})
}

func TestJoinAnInviterBehindAFirewall(t *testing.T) {
	simulate(t, func(l lab) {
		hub := l.found("hub")
		admin := l.prepare("admin", simnet.Link{Symmetric: true}).start().join(hub, membership.Admin)
		time.Sleep(time.Second)
		guest := l.prepare("guest", simnet.Link{Symmetric: true}).start().join(admin, membership.Member)
		l.meshed(5*time.Second, hub, admin, guest)
		time.Sleep(2 * strangerStay)
		l.must(admin.echo(guest))
		if got, _ := guest.Member(admin.id); got.Path != relay.Relayed || got.RTT < 80*time.Millisecond {
			l.Errorf("the guest sees its inviter as %+v, want it relayed over four links of 20 ms", got)
		}
	})
}

func TestVisitorStoresOnlyWhatItMust(t *testing.T) {
	l := onLoopback(t)
	hasNetwork := func(p *testPeer) bool {
		found, err := HasNetwork(p.config.Home.Dir())
		l.must(err)
		return found
	}
	visitor := l.prepare("laptop", simnet.Link{})
	visitor.config.Visitor, visitor.config.Labels = true, map[string]string{"room": "12"}
	if err := visitor.start().Leave(t.Context()); !errors.Is(err, membership.ErrNoNetwork) {
		t.Errorf("leaving no network gave %v", err)
	}
	if visitor.shut(); hasNetwork(visitor) {
		t.Fatal("a visitor stored a network that nobody was invited to")
	}

	founder := l.found("founder")
	if visitor.start().join(founder, membership.Member).shut(); !hasNetwork(visitor) || !hasNetwork(founder) {
		t.Fatal("a join or a founding was not stored")
	}
	visitor.config.Name, visitor.config.Labels = "", nil
	<-visitor.start().Ready()
	l.must(visitor.echo(founder))
	if got, _ := founder.Member(visitor.id); got.Name != "laptop" || got.Labels["room"] != "12" {
		t.Errorf("a visitor with no settings changed its card to %+v", got)
	}
	l.meshed(patience, founder, visitor)
	l.must(visitor.Leave(t.Context()))
	if visitor.shut(); hasNetwork(visitor) {
		t.Error("a visitor that left still has a network")
	}
}

func TestPrivateLeavesTheHomeAlone(t *testing.T) {
	l := onLoopback(t)
	p := l.found("p")
	stored, _ := p.Standing()
	p.shut()
	read := func() (both string) {
		for _, name := range []string{membershipFile, addressesFile} {
			data, err := os.ReadFile(p.config.Home.Path(name))
			l.must(err)
			both += string(data)
		}
		return both
	}
	before := read()
	p.config.Private = true
	l.found("guest").join(p.start(), membership.Worker)
	if private, _ := p.Standing(); private == stored {
		t.Error("a private peer is in the stored network")
	}
	if p.shut(); read() != before {
		t.Error("a private peer changed the home")
	}
}
