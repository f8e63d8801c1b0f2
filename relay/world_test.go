package relay_test

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	p2p "github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/home"
	"github.com/moyai-net/moyai/internal/p2p/membership"
	"github.com/moyai-net/moyai/internal/p2p/network"
	"github.com/moyai-net/moyai/internal/testing/simnet"
	"github.com/moyai-net/moyai/relay"
)

const sinkProtocol = "/test/sink"

var (
	reachable = simnet.Link{}
	cone      = simnet.Link{Firewalled: true}
	symmetric = simnet.Link{Symmetric: true}
)

// world is one network of real peers, in virtual time.
type world struct {
	t     *testing.T
	net   *simnet.Net
	peers []*member
}

type member struct {
	*network.Network
	t       *testing.T
	machine *simnet.Machine
	config  network.Config
}

func simulate(t *testing.T, scenario func(*testing.T, *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, net: simnet.New()}
		defer w.net.Close()
		defer func() {
			for _, m := range w.peers {
				m.Close()
				m.config.Home.Close()
			}
		}()
		scenario(t, w)
	})
}

// stranger starts a peer in a network of its own.
func (w *world) stranger(name string, link simnet.Link, options ...func(*network.Config)) *member {
	w.t.Helper()
	dir, err := home.Open(w.t.TempDir())
	if err != nil {
		w.t.Fatal(err)
	}
	machine := w.net.Add(link)
	m := &member{t: w.t, machine: machine, config: network.Config{
		Home: dir, Name: name, NoGossip: true,
		Listen: machine.Listen, Transports: machine.Transports, Public: machine.Public, Labels: machine.Labels,
	}}
	for _, option := range options {
		option(&m.config)
	}
	m.start()
	w.peers = append(w.peers, m)
	return m
}

// add starts a peer that the first one invites.
func (w *world) add(name string, link simnet.Link, options ...func(*network.Config)) *member {
	w.t.Helper()
	m := w.stranger(name, link, options...)
	if founder := w.peers[0]; m != founder {
		if err := m.Join(w.t.Context(), founder.invite()); err != nil {
			w.t.Fatal(err)
		}
	}
	return m
}

func (m *member) start() {
	m.t.Helper()
	var err error
	if m.Network, err = network.Start(m.t.Context(), m.config); err != nil {
		m.t.Fatal(err)
	}
	m.Host().SetStreamHandler(sinkProtocol, func(s p2p.Stream) {
		if _, err := io.Copy(io.Discard, s); err != nil {
			s.Reset()
		}
		s.Close()
	})
}

func (m *member) crash() {
	m.machine.Cut()
	m.Close()
}

func (m *member) id() peer.ID { return m.Host().ID() }

func (m *member) invite() string {
	m.t.Helper()
	token, _, err := m.Invite(membership.Admin, 1, 0)
	if err != nil {
		m.t.Fatal(err)
	}
	return token
}

// send returns how long it took for another member to have all the bytes.
func (m *member) send(to *member, bytes int) time.Duration {
	m.t.Helper()
	start := time.Now()
	s, err := m.Host().NewStream(m.t.Context(), to.id(), sinkProtocol)
	if err != nil {
		m.t.Fatal(err)
	}
	defer s.Close()
	if _, err = s.Write(make([]byte, bytes)); err == nil {
		err = s.CloseWrite()
	}
	if err == nil {
		_, err = io.ReadAll(s)
	}
	if err != nil {
		m.t.Fatal(err)
	}
	return time.Since(start)
}

func (m *member) pathTo(other *member) relay.Path {
	seen, _ := m.Member(other.id())
	return seen.Path
}

// relays names those through which the peer says that it can be reached.
func (m *member) relays() string {
	var names []string
	for _, other := range m.Members() {
		for _, addr := range m.Host().Addrs() {
			if strings.HasSuffix(addr.String(), other.ID.String()+"/p2p-circuit") {
				names = append(names, other.Name)
			}
		}
	}
	return strings.Join(slices.Compact(names), " ")
}

func (m *member) finding(topic string) relay.Finding {
	m.t.Helper()
	findings := m.Findings(m.t.Context())
	i := slices.IndexFunc(findings, func(f relay.Finding) bool { return f.Topic == topic })
	if i < 0 {
		m.t.Fatalf("no finding on %s in %+v", topic, findings)
	}
	return findings[i]
}

// within lets virtual time pass until get returns want.
func within[T comparable](t *testing.T, limit time.Duration, what string, get func() T, want T) {
	t.Helper()
	for deadline := time.Now().Add(limit); get() != want; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s after %s: got %v, want %v", what, limit, get(), want)
		}
	}
}
