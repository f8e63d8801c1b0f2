package network

import (
	"context"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	p2p "github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/home"
	"github.com/moyai-net/moyai/internal/p2p/membership"
	"github.com/moyai-net/moyai/internal/testing/simnet"
)

const (
	echoProtocol = "/test/echo/1"
	loopbackTCP  = "/ip4/127.0.0.1/tcp/0"
	loopbackQUIC = "/ip4/127.0.0.1/udp/0/quic-v1"
	// patience is generous, for a loaded machine. Tests in virtual time name their own.
	patience = time.Minute
)

// lab starts peers on loopback, or on a simulated net if it has one.
type lab struct {
	*testing.T
	net *simnet.Net
}

func simulate(t *testing.T, scenario func(lab)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		net := simnet.New()
		t.Cleanup(net.Close)
		scenario(lab{t, net})
	})
}

func onLoopback(t *testing.T) lab {
	t.Parallel()
	return lab{T: t}
}

// testPeer keeps its home and its machine across restarts.
type testPeer struct {
	*Network
	lab     lab
	config  Config
	machine *simnet.Machine
	id      peer.ID
}

// prepare makes a peer that is not running yet.
func (l lab) prepare(name string, link simnet.Link) *testPeer {
	l.Helper()
	folder, err := home.Open(l.TempDir())
	l.must(err)
	l.Cleanup(func() { folder.Close() })
	p := &testPeer{lab: l, config: Config{Home: folder, Name: name, Listen: []string{loopbackTCP}}}
	if os.Getenv("MOYAI_TEST_LOG") != "" {
		p.config.Logger = slog.New(slog.NewTextHandler(l.Output(), &slog.HandlerOptions{Level: slog.LevelDebug})).With("at", name)
	}
	p.id, err = peer.IDFromPrivateKey(folder.Key())
	l.must(err)
	if l.net != nil {
		m := l.net.Add(link)
		p.machine, p.config.Listen, p.config.Transports, p.config.Public, p.config.Labels = m, m.Listen, m.Transports, m.Public, m.Labels
	}
	return p
}

// found starts a peer that is alone in its network.
func (l lab) found(name string) *testPeer {
	l.Helper()
	return l.prepare(name, simnet.Link{}).start()
}

// pool starts a founder and some members, all connected.
func (l lab) pool(names ...string) []*testPeer {
	l.Helper()
	peers := []*testPeer{l.found(names[0])}
	for _, name := range names[1:] {
		peers = append(peers, l.found(name).join(peers[0], membership.Member))
	}
	l.meshed(patience, peers...)
	return peers
}

func (p *testPeer) start() *testPeer {
	p.lab.Helper()
	n, err := Start(p.lab.Context(), p.config)
	p.lab.must(err)
	p.lab.Cleanup(func() { p.lab.must(n.Close()) })
	p.Network = n
	n.Host().SetStreamHandler(echoProtocol, func(s p2p.Stream) {
		defer s.Close()
		_, _ = io.Copy(s, s)
	})
	return p
}

func (p *testPeer) shut() {
	p.lab.Helper()
	p.lab.must(p.Close())
}

// crash stops a simulated peer without a word to the others.
func (p *testPeer) crash() {
	p.machine.Cut()
	p.shut()
	p.machine.Reconnect()
}

func (p *testPeer) token(role membership.Role, uses int, lifetime time.Duration) string {
	p.lab.Helper()
	token, _, err := p.Invite(role, uses, lifetime)
	p.lab.must(err)
	return token
}

func (p *testPeer) join(inviter *testPeer, role membership.Role) *testPeer {
	p.lab.Helper()
	p.lab.must(p.Join(p.lab.Context(), inviter.token(role, 0, 0)))
	return p
}

func (p *testPeer) echo(other *testPeer) error {
	ctx, cancel := context.WithTimeout(p.lab.Context(), patience)
	defer cancel()
	s, err := p.Host().NewStream(ctx, other.id, echoProtocol)
	if err != nil {
		return err
	}
	defer s.Close()
	return roundTrip(s)
}

func roundTrip(s p2p.Stream) error {
	if _, err := s.Write([]byte("?")); err != nil {
		return err
	}
	_, err := io.ReadFull(s, make([]byte, 1))
	return err
}

func (p *testPeer) linked(other *testPeer) bool { return slices.Contains(p.Connected(), other.id) }
func (p *testPeer) knows(other *testPeer) bool  { return p.isMember(other.id) }

func (p *testPeer) names() string {
	var names []string
	for _, member := range p.Members() {
		names = append(names, member.Name)
	}
	return strings.Join(names, " ")
}

func (l lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l lab) refused(err error, cause string) {
	l.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		l.Fatalf("got the error %v, want one that says %q", err, cause)
	}
}

// until waits for a state of one peer's links and roster.
func (p *testPeer) until(limit time.Duration, what string, holds func() bool) {
	p.lab.Helper()
	deadline := time.After(limit)
	for {
		var changed chan struct{}
		p.locked(func() { changed = p.changed })
		if holds() {
			return
		}
		select {
		case <-changed:
		case <-deadline:
			p.lab.Fatalf("%s: not so after %v: %s", p.config.Name, limit, what)
		}
	}
}

func (l lab) meshed(limit time.Duration, peers ...*testPeer) {
	l.Helper()
	deadline := time.Now().Add(limit)
	for _, p := range peers {
		for _, other := range peers {
			p.until(time.Until(deadline), "connected to "+other.config.Name, func() bool { return p == other || p.linked(other) })
		}
	}
}
