package discovery_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ipfs/go-cid"
	dht "github.com/libp2p/go-libp2p-kad-dht"
	pb "github.com/libp2p/go-libp2p-kad-dht/pb"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/discovery"
	"github.com/moyai-net/moyai/internal/home"
	"github.com/moyai-net/moyai/internal/p2p/membership"
	"github.com/moyai-net/moyai/internal/p2p/network"
	"github.com/moyai-net/moyai/internal/testing/simnet"
)

var job = discovery.Announcement{Job: cid.MustParse("bafkqaaa"), Functions: []string{"run"}, Detail: []byte("needs")}

// lab is a network in virtual time, founded by its first peer.
type lab struct {
	*testing.T
	net   *simnet.Net
	peers []*member
}

type member struct {
	*discovery.Discovery
	network *network.Network
	machine *simnet.Machine
	id      peer.ID
	heard   atomic.Int32
}

func simulate(t *testing.T, scenario func(*lab)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := &lab{T: t, net: simnet.New()}
		t.Cleanup(l.net.Close)
		scenario(l)
	})
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) add(role membership.Role, config network.Config) *member {
	l.Helper()
	folder, err := home.Open(l.TempDir())
	l.must(err)
	machine := l.net.Add(simnet.Link{})
	config.Home, config.Private, config.Public, config.Listen, config.Transports = folder, true, true, machine.Listen, machine.Transports
	n, err := network.Start(l.Context(), config)
	l.must(err)
	l.Cleanup(func() { l.must(errors.Join(n.Close(), folder.Close())) })
	m := &member{Discovery: n.Discovery(), network: n, machine: machine, id: n.Host().ID()}
	m.OnAnnouncement(func(_ peer.ID, a discovery.Announcement) {
		if a.Job != job.Job || string(a.Detail) != "needs" || !slices.Equal(a.Functions, job.Functions) {
			l.Errorf("heard %+v", a)
		}
		m.heard.Add(1)
	})
	if len(l.peers) > 0 {
		token, _, err := l.peers[0].network.Invite(role, 0, 0)
		l.must(err)
		l.must(n.Join(l.Context(), token))
	}
	l.peers = append(l.peers, m)
	return m
}

func (l *lab) trio(config network.Config) (a, b, c *member) {
	return l.add("", config), l.add("", config), l.add("", config)
}

func TestJobFindsWorkersByGossipAlone(t *testing.T) {
	simulate(t, func(l *lab) {
		off := network.Config{NoDHT: true}
		hub, submitter := l.add("", off), l.add("", off)
		worker := l.add("", off)
		time.Sleep(2 * time.Second)
		l.must(submitter.Announce(l.Context(), job))
		time.Sleep(time.Second)
		for _, m := range []*member{hub, submitter, worker} {
			if got := m.heard.Load(); got != 1 {
				l.Errorf("a peer heard the job %d times", got)
			}
		}
	})
}

func TestJobFindsWorkersByTheDHTAlone(t *testing.T) {
	simulate(t, func(l *lab) {
		submitter, worker, other := l.trio(network.Config{NoGossip: true})
		l.must(worker.Offer("run", nil))
		l.must(other.Offer("wasm", nil))
		time.Sleep(time.Second)
		l.must(submitter.Announce(l.Context(), job))
		if time.Sleep(time.Second); worker.heard.Load() != 0 {
			l.Fatal("gossip is not off")
		}
		l.must(submitter.Solicit(l.Context(), job))
		if worker.heard.Load() != 1 || other.heard.Load() != 0 {
			l.Errorf("the provider heard %d times, and the other peer %d", worker.heard.Load(), other.heard.Load())
		}
	})
}

func TestReceiversIgnoreTheJobsOfAWorker(t *testing.T) {
	for role, want := range map[membership.Role]int32{membership.Worker: 0, membership.Member: 2} {
		t.Run(string(role), func(t *testing.T) {
			simulate(t, func(l *lab) {
				receiver := l.add("", network.Config{})
				sender := l.add(role, network.Config{NoDHT: true, NoGossip: true})
				if err := sender.Announce(l.Context(), job); errors.Is(err, discovery.ErrMayNotSubmit) != (want == 0) {
					l.Errorf("the sender's own check gave %v", err)
				}
				unchecked, err := discovery.Start(discovery.Config{
					Host: sender.network.Host(), Connected: sender.network.Connected, NoDHT: true,
					MaySubmit: func(peer.ID) bool { return true },
				})
				l.must(err)
				defer unchecked.Close()
				time.Sleep(2 * time.Second)
				l.must(unchecked.Announce(l.Context(), job))
				if err := unchecked.Tell(l.Context(), receiver.id, job); (err != nil) != (want == 0) {
					l.Errorf("telling gave %v", err)
				}
				if time.Sleep(time.Second); receiver.heard.Load() != want {
					l.Errorf("heard %d times, want %d", receiver.heard.Load(), want)
				}
			})
		})
	}
}

func summary(functions []discovery.Function) string {
	var parts []string
	for _, f := range functions {
		parts = append(parts, fmt.Sprintf("%s:%s×%d", f.Name, f.Interface, len(f.Providers)))
	}
	return strings.Join(parts, " ")
}

func TestFunctionsAreListedWithTheirInterfaces(t *testing.T) {
	simulate(t, func(l *lab) {
		a, b, c := l.trio(network.Config{})
		l.must(errors.Join(a.Offer("upper", []byte("v2")), b.Offer("upper", []byte("v2")), c.Offer("upper", []byte("v1")), c.Offer("run", nil)))
		all, err := a.Functions(l.Context())
		if got := summary(all); got != "run:×1 upper:v2×2 upper:v1×1" || err != nil {
			l.Errorf("Functions gave %q, %v", got, err)
		}
		c.machine.Cut()
		began := time.Now()
		upper, err := a.Lookup(l.Context(), "upper")
		if got := summary(upper); got != "upper:v2×2" || err != nil || time.Since(began) > time.Second {
			l.Errorf("with a provider silent, Lookup gave %q, %v after %v", got, err, time.Since(began))
		}
		if none, err := a.Lookup(l.Context(), "run"); len(none) > 0 || err != nil {
			l.Errorf("a silent provider is listed: %q, %v", summary(none), err)
		}
	})
}

func TestLookupReachesProvidersThatAreNotConnected(t *testing.T) {
	simulate(t, func(l *lab) {
		provider := l.add("", network.Config{})
		l.must(provider.Offer("upper", []byte("v1")))
		provider.ServeObjects(func(name string) []byte { return map[string][]byte{"hits": []byte("here")}[name] }).Provide("hits")
		asker := l.add("", network.Config{NoDHT: true, NoGossip: true})
		directory, err := discovery.Start(discovery.Config{
			Host: asker.network.Host(), MaySubmit: asker.network.MaySubmit, NoGossip: true,
			Connected: func() []peer.ID { return nil },
		})
		l.must(err)
		defer directory.Close()
		time.Sleep(time.Second)
		if found, err := directory.Lookup(l.Context(), "upper"); summary(found) != "upper:v1×1" || err != nil {
			l.Errorf("Lookup gave %q, %v", summary(found), err)
		}
		objects := directory.ServeObjects(func(string) []byte { return nil })
		if found, err := objects.Lookup(l.Context(), "hits"); summary(found) != "hits:here×1" || err != nil {
			l.Errorf("looking for an object gave %q, %v", summary(found), err)
		}
	})
}

func TestAdvertsLastUntilWithdrawn(t *testing.T) {
	simulate(t, func(l *lab) {
		holder := l.add("", network.Config{NoGossip: true})
		kept, dropped := job.Job, cid.MustParse("bafkqaalb")
		holder.Provide(kept)
		holder.Provide(dropped)
		seeker := l.add("", network.Config{NoGossip: true})
		if got := seeker.FindHolders(l.Context(), dropped); !slices.Equal(got, []peer.ID{holder.id}) {
			l.Errorf("an advert from before the first meeting has the holders %v", got)
		}
		holder.Withdraw(dropped)
		time.Sleep(70 * time.Minute)
		if k, d := seeker.FindHolders(l.Context(), kept), seeker.FindHolders(l.Context(), dropped); len(k) != 1 || len(d) != 0 {
			l.Errorf("later the kept advert has %d holders, and the withdrawn one %d", len(k), len(d))
		}
	})
}

func TestOneMemberFillsNobodysDirectory(t *testing.T) {
	simulate(t, func(l *lab) {
		const limit = 10_000
		keeper := l.add("", network.Config{NoGossip: true})
		sender := l.add(membership.Worker, network.Config{NoDHT: true, NoGossip: true})
		routes, err := dht.New(sender.network.Host(), dht.Mode(dht.ModeClient), dht.ProtocolPrefix("/moyai"), dht.DisableValues())
		l.must(err)
		defer routes.Close()
		messenger, err := pb.NewProtocolMessenger(routes.MessageSender())
		l.must(err)
		advertise := func(n int) {
			_ = messenger.PutProviderAddrs(l.Context(), keeper.id, fmt.Append(nil, n), *host.InfoFromHost(sender.network.Host())) // kept tells
		}
		kept := func(n int) bool {
			providers, _, err := messenger.GetProviders(l.Context(), keeper.id, fmt.Append(nil, n))
			l.must(err)
			return len(providers) > 0
		}
		for n := range limit + 1 {
			advertise(n)
		}
		if last, next := kept(limit-1), kept(limit); !last || next {
			l.Errorf("the last record within the limit is kept: %t; the next: %t", last, next)
		}
		time.Sleep(20 * time.Minute)
		if advertise(limit); !kept(limit) {
			l.Error("the limit did not lift in time for the renewals")
		}
	})
}

func TestLimitsAreNamed(t *testing.T) {
	simulate(t, func(l *lab) {
		m := l.add("", network.Config{})
		if err := m.Announce(l.Context(), discovery.Announcement{Job: job.Job, Detail: make([]byte, 64<<10)}); err == nil || !strings.Contains(err.Error(), "too large") {
			l.Errorf("a large announcement gave %v", err)
		}
		for i := range 256 {
			l.must(m.Offer(fmt.Sprint(i), nil))
		}
		for cause, err := range map[string]error{
			"at most 256 functions": m.Offer("another", nil),
			"1 to 256":              m.Offer("", nil),
			"the limit is 65536":    m.Offer("0", make([]byte, 64<<10+1)),
			"names no job":          m.Announce(l.Context(), discovery.Announcement{}),
		} {
			if err == nil || !strings.Contains(err.Error(), cause) {
				l.Errorf("got %v, want an error that says %q", err, cause)
			}
		}
	})
}
