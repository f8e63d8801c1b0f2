package network

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	p2p "github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/p2p/membership"
	"github.com/moyai-net/moyai/internal/testing/simnet"
)

func (p *testPeer) isRevoked() bool {
	_, err := p.Standing()
	return errors.Is(err, membership.ErrRevoked)
}

func (p *testPeer) revoke(nameOrID string) error {
	_, err := p.Revoke(p.lab.Context(), nameOrID)
	return err
}

func (p *testPeer) removals() <-chan peer.ID {
	removed := make(chan peer.ID, 16)
	p.OnRemoved(func(id peer.ID) { removed <- id })
	return removed
}

func TestRevokeCutsOpenStreams(t *testing.T) {
	l := onLoopback(t)
	peers := l.pool("founder", "good", "bad")
	founder, good, bad := peers[0], peers[1], peers[2]
	atGood, atBad := good.removals(), bad.removals()
	stream, err := bad.Host().NewStream(t.Context(), good.id, echoProtocol)
	l.must(err)
	l.must(roundTrip(stream))

	l.must(founder.revoke("bad"))
	if id := <-atGood; id != bad.id {
		t.Errorf("OnRemoved named %s", id)
	}
	if roundTrip(stream) == nil {
		t.Error("a revoked peer's stream still works")
	}
	if good.knows(bad) || good.linked(bad) || good.MaySubmit(bad.id) || good.echo(bad) == nil {
		t.Error("a revoked peer is still treated as a member")
	}
	if id := <-atBad; id != bad.id || !bad.isRevoked() {
		t.Errorf("the revoked peer did not learn of it: OnRemoved named %s", id)
	}
	bad.shut()
	if !bad.start().isRevoked() {
		t.Error("a restart undid the revocation")
	}
	l.refused(bad.Join(t.Context(), founder.token("", 0, 0)), "was revoked")
	l.must(good.echo(founder))
}

func TestRevocationReachesPeersThatWereOff(t *testing.T) {
	simulate(t, func(l lab) {
		peers := l.pool("founder", "witness", "away", "bad")
		founder, witness, away, bad := peers[0], peers[1], peers[2], peers[3]
		away.shut()
		bad.shut()
		l.must(founder.revoke(bad.id.String()))
		founder.crash()
		witness.crash()

		// With nobody to tell them, the two still take each other for members.
		l.meshed(10*time.Second, away.start(), bad.start())
		witness.start()
		away.until(5*time.Second, "bad is out", func() bool { return !away.knows(bad) && !away.linked(bad) })
		bad.until(time.Minute, "it knows that it is out", bad.isRevoked)
		if away.crash(); away.start().knows(bad) {
			l.Error("the revocation was not stored")
		}
	})
}

func TestNewsIsPassedOn(t *testing.T) {
	simulate(t, func(l lab) {
		// Each peer of the row can reach only the one before it.
		var row []*testPeer
		for i, name := range []string{"a", "b", "c", "d"} {
			p := l.prepare(name, simnet.Link{})
			p.config.NoDHT = true
			row = append(row, p.start())
			for _, earlier := range row[:max(0, i-1)] {
				l.net.Sever(earlier.machine, p.machine)
			}
			if i > 0 {
				p.join(row[i-1], membership.Admin)
			}
		}
		first, last := row[0], row[3]
		first.until(time.Second, "it has heard of the last", func() bool { return first.knows(last) })
		l.must(first.revoke("d"))
		last.until(5*time.Second, "it knows that it is out", last.isRevoked)
		if first.linked(row[2]) {
			l.Error("the news had a shorter way")
		}
	})
}

func TestRevocationOfARelayReachesThoseBehindIt(t *testing.T) {
	for _, passedOn := range []bool{false, true} {
		t.Run(fmt.Sprint("passedOn=", passedOn), func(t *testing.T) {
			simulate(t, func(l lab) {
				office := simnet.Link{Site: "office", Symmetric: true}
				founder := l.prepare("founder", office).start()
				admin := l.prepare("admin", office).start().join(founder, membership.Admin)
				hub, far := l.prepare("hub", simnet.Link{Site: "office"}), l.prepare("far", simnet.Link{Symmetric: true})
				revoker := admin
				if passedOn {
					revoker = founder
					l.net.Sever(founder.machine, hub.machine)
				}
				hub.start().join(admin, membership.Member)
				admin.paths.Settle(l.Context())
				l.meshed(time.Minute, admin, far.start().join(admin, membership.Member))

				revoker.until(time.Second, "it has heard of the hub", func() bool { return revoker.knows(hub) })
				l.must(revoker.revoke("hub"))
				far.until(5*time.Second, "the hub is out", func() bool { return !far.knows(hub) })
			})
		})
	}
}

func TestFormerRelayIsLeftAlone(t *testing.T) {
	for name, part := range map[string]func(founder, hidden *testPeer) error{
		"it was revoked":    func(founder, _ *testPeer) error { return founder.revoke("hub") },
		"its user was":      func(founder, _ *testPeer) error { return founder.revoke("hidden") },
		"its user has left": func(_, hidden *testPeer) error { return hidden.Leave(hidden.lab.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(l lab) {
				peers := l.pool("founder", "hub")
				founder, hub := peers[0], peers[1]
				hidden := l.prepare("hidden", simnet.Link{Symmetric: true}).start().join(founder, membership.Member)
				l.meshed(5*time.Second, founder, hub, hidden)
				time.Sleep(2 * retryShare) // for the reservations and the adverts
				l.must(part(founder, hidden))
				time.Sleep(tick)

				var calls atomic.Int32
				hub.open.Network().Notify(&p2p.NotifyBundle{ConnectedF: func(_ p2p.Network, conn p2p.Conn) {
					if conn.RemotePeer() == hidden.id {
						calls.Add(1)
					}
				}})
				if time.Sleep(3 * strangerStay); calls.Load() > 0 {
					l.Errorf("the former relay was called %d times", calls.Load())
				}
			})
		})
	}
}

func TestRevokeRefusals(t *testing.T) {
	simulate(t, func(l lab) {
		peers := l.pool("founder", "twin", "twin")
		founder := peers[0]
		l.refused(founder.revoke("twin"), peers[2].id.String())
		l.refused(founder.revoke("nobody"), "no member is named")
		l.refused(founder.revoke("founder"), "peer leave")
		l.refused(peers[1].revoke(peers[2].id.String()), "only the founder and admins")
		if founder.names() != "founder twin twin" {
			l.Errorf("refusals left the members %q", founder.names())
		}
	})
}

func TestInviteesOfARevokedAdminCanBeInvitedAgain(t *testing.T) {
	simulate(t, func(l lab) {
		founder := l.found("founder")
		admin := l.found("admin").join(founder, membership.Admin)
		invitee := l.found("invitee").join(admin, membership.Member)
		l.meshed(5*time.Second, founder, admin, invitee)
		out, err := founder.Revoke(l.Context(), "admin")
		if l.must(err); len(out) != 1 || out[0].ID != invitee.id || out[0].Name != "invitee" {
			l.Errorf("out with the admin: %+v", out)
		}
		invitee.until(10*time.Second, "it is out with its admin", invitee.isRevoked)
		invitee.join(founder, membership.Member)
		l.must(founder.echo(invitee))
		if founder.names() != "founder invitee" || invitee.names() != "founder invitee" {
			l.Errorf("the members are %q and %q", founder.names(), invitee.names())
		}
	})
}

func TestOnlyTheRevokedPeerIsLoggedAsOut(t *testing.T) {
	simulate(t, func(l lab) {
		var logs [2]bytes.Buffer
		var peers []*testPeer
		for i, name := range []string{"founder", "bad"} {
			p := l.prepare(name, simnet.Link{})
			p.config.Logger = slog.New(slog.NewTextHandler(&logs[i], nil))
			peers = append(peers, p.start())
		}
		founder, bad := peers[0], peers[1].join(peers[0], membership.Member)
		l.must(founder.revoke("bad"))
		bad.until(10*time.Second, "it knows that it is out", bad.isRevoked)
		founder.shut()
		bad.shut()
		for i, want := range []string{`a peer is no longer a member" peer=` + bad.id.String(), `this peer is no longer a member" reason="the membership was revoked`} {
			if log := logs[i].String(); !strings.Contains(log, want) || strings.Count(log, "no longer a member") != 1 {
				l.Errorf("want only %s in\n%s", want, log)
			}
		}
	})
}

func TestLeave(t *testing.T) {
	simulate(t, func(l lab) {
		peers := l.pool("founder", "away", "leaver")
		founder, away, leaver := peers[0], peers[1], peers[2]
		away.shut()
		atFounder := founder.removals()
		l.must(leaver.Leave(l.Context()))
		if id := <-atFounder; id != leaver.id || founder.names() != "away founder" {
			l.Errorf("after the farewell the members are %q", founder.names())
		}
		if leaver.crash(); leaver.start().names() != "leaver" || leaver.Self().Role != membership.Founder {
			l.Errorf("the leaver is with %q, and not alone in a new network", leaver.names())
		}
		if <-away.start().Ready(); away.names() != "away founder" {
			l.Errorf("a peer that was off has the members %q", away.names())
		}

		leaver.join(founder, membership.Worker)
		l.meshed(5*time.Second, founder, away, leaver)
		l.must(away.echo(leaver))
	})
}

func TestLeaverThatNobodyHeardIsNotConnected(t *testing.T) {
	simulate(t, func(l lab) {
		peers := l.pool("founder", "leaver")
		founder, leaver := peers[0], peers[1]
		founder.shut()
		l.must(leaver.Leave(l.Context()))
		<-founder.start().Ready()
		if founder.linked(leaver) || founder.echo(leaver) == nil {
			l.Error("a peer that left still serves its old network")
		}
		l.must(founder.revoke("leaver"))
	})
}
