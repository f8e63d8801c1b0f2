package executor

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	mocknet "github.com/libp2p/go-libp2p/p2p/net/mock"
	"github.com/multiformats/go-multiaddr"
	"go.uber.org/goleak"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/work/trees"
	"github.com/moyai-net/moyai/jobs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience only bounds a test that has already gone wrong.
const patience = 5 * time.Minute

var (
	names                          = map[peer.ID]string{}
	alice, bob, standby, volunteer = idOf("alice"), idOf("bob"), idOf("standby"), idOf("volunteer")
)

func keyOf(name string) crypto.PrivKey {
	seed := sha256.Sum256([]byte(name))
	return must(crypto.UnmarshalEd25519PrivateKey(ed25519.NewKeyFromSeed(seed[:])))
}

func idOf(name string) peer.ID {
	id := must(peer.IDFromPrivateKey(keyOf(name)))
	names[id] = name
	return id
}

func warrant(signer peer.ID, job string, keeper peer.ID) *wire.Signed[task.Warrant] {
	return new(must(wire.Sign(keyOf(names[signer]), task.Warrant{Job: job, Keeper: keeper})))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is an executor with a store and an exchange, and a second peer that holds its inputs.
type rig struct {
	*Executor
	t testing.TB
	// maxDisk bounds the executor's store.
	maxDisk int64
	setup   Config
	holder  struct {
		id       peer.ID
		store    *blocks.Store
		exchange *blocks.Exchange
	}
	dialed chan net.Conn
	// heardElsewhere makes every peer seem alive on other streams.
	heardElsewhere atomic.Bool
	announcements  uint64
	// started counts the calls of nap.
	started atomic.Int64
}

type pipe struct{ net.Conn }

func (p pipe) Reset() error { return p.Close() }

// newRig starts an executor with one slot, changed as adjust likes.
func newRig(t testing.TB, adjust func(*rig, *Config)) *rig {
	r := &rig{t: t, dialed: make(chan net.Conn, 2*task.MaxSessions)}
	network := mocknet.New()
	t.Cleanup(func() { network.Close() })
	addPeer := func(home string, maxDisk int64) (host.Host, *blocks.Store, *blocks.Exchange) {
		key, _, _ := crypto.GenerateEd25519Key(nil)
		h := must(network.AddPeer(key, multiaddr.StringCast("/ip4/127.0.0.1/tcp/1")))
		store := must(blocks.Open(filepath.Join(home, "blocks"), blocks.Options{MaxBytes: maxDisk}))
		exchange := blocks.NewExchange(h, store, blocks.ExchangeOptions{})
		t.Cleanup(func() { exchange.Close(); store.Close() })
		return h, store, exchange
	}
	r.setup = Config{
		Name: "tess", Labels: map[string]string{"name": "tess", "site": "/tokyo/lab"}, Slots: 1, Home: t.TempDir(),
		KeepPriority: true, TrustMembers: true,
		Dial: func(context.Context, peer.ID) (task.Stream, error) {
			near, far := net.Pipe()
			r.dialed <- far
			return pipe{near}, nil
		},
		Learn:     func(peer.AddrInfo) {},
		MaySubmit: func(id peer.ID) bool { return id != volunteer },
		LastHeard: func(peer.ID) time.Time {
			if r.heardElsewhere.Load() {
				return time.Now()
			}
			return time.Time{}
		},
		NameOf: func(id peer.ID) string { return names[id] },
		Score:  func(_ string, offer *task.Offer) bool { offer.Score = 0.5; return true },
	}
	if adjust != nil {
		adjust(r, &r.setup)
	}
	var h host.Host
	h, r.setup.Store, r.setup.Exchange = addPeer(r.setup.Home, r.maxDisk)
	r.setup.Trees = must(trees.Open(filepath.Join(r.setup.Home, "blocks", "trees"), r.setup.Store, nil))
	r.setup.Key = h.Peerstore().PrivKey(h.ID())
	h, r.holder.store, r.holder.exchange = addPeer(t.TempDir(), 0)
	r.holder.id = h.ID()
	if network.LinkAll() != nil || network.ConnectAllButSelf() != nil {
		t.Fatal("cannot connect the peers")
	}
	r.Executor = must(Start(r.setup))
	t.Cleanup(func() { r.Close() })
	return r
}

// nap sleeps for its argument, and prints it.
var nap = jobs.Function{Name: "nap", Params: []jobs.Param{{Name: "for", Mode: jobs.ModeIn, Type: jobs.TypeString}}}

// newGoRig starts an executor that offers nap, and works in virtual time.
func newGoRig(t testing.TB, adjust func(*rig, *Config)) *rig {
	r := newRig(t, func(r *rig, c *Config) {
		if c.NoCommands = true; adjust != nil {
			adjust(r, c)
		}
	})
	r.register(nap, func(ctx context.Context, in *Invocation) error {
		r.started.Add(1)
		d, err := time.ParseDuration(in.Values["for"])
		select {
		case <-time.After(d):
		case <-ctx.Done():
			return ctx.Err()
		}
		return err
	})
	return r
}

func (r *rig) register(f jobs.Function, run func(context.Context, *Invocation) error) {
	r.t.Helper()
	if err := r.Register(f, run); err != nil {
		r.t.Fatal(err)
	}
}

func needOf(f jobs.Function) task.Need {
	return task.Need{Function: f.Name, Interface: f.Digest(), CPUs: 1}
}

var runNeed = task.Need{Function: task.FunctionRun, CPUs: 1}

func napFor(d time.Duration, item string) task.Spec {
	return task.Spec{Step: "nap", Item: item, Command: task.Command{Args: []task.Arg{{Name: "for", Value: d.String()}}}}
}

func script(text string, outputs ...string) task.Spec {
	spec := task.Spec{Step: "s", Command: task.Command{Script: text}}
	for _, output := range outputs {
		spec.Outputs = append(spec.Outputs, task.Output{Path: output})
	}
	return spec
}

func inline(path, text string) task.File {
	return task.File{Entry: blocks.Entry{Path: path, CID: blocks.Sum([]byte(text)), Size: int64(len(text))}, Data: []byte(text)}
}

// remote stores a file of one repeated byte on the holder.
func (r *rig) remote(path string, fill byte, size int) task.File {
	entry := must(r.holder.store.PutBytes(r.holder.store.NewPin(), slices.Repeat([]byte{fill}, size)))
	entry.Path = path
	return task.File{Entry: entry}
}

func (r *rig) sources(files []task.File) task.Sources {
	group := task.Source{From: []peer.ID{r.holder.id}}
	for _, file := range files {
		if !file.Inline() {
			group.CIDs = append(group.CIDs, file.Entry.CID)
		}
	}
	if group.CIDs == nil {
		return task.Sources{}
	}
	return task.Sources{Groups: []task.Source{group}}
}

// read fetches an output from the executor, as the next peer would.
func (r *rig) read(file task.File) string {
	if file.Inline() {
		return string(file.Data)
	}
	want := blocks.Want{Entry: file.Entry, From: []peer.ID{r.self}}
	if err := r.holder.exchange.Fetch(r.t.Context(), r.holder.store.NewPin(), want); err != nil {
		r.t.Fatal(err)
	}
	return string(must(r.holder.store.ReadFile(file.Entry.CID)))
}

func (r *rig) pinned() int64 { return r.config.Store.Usage().Pinned }

// coordinator plays the other end of one stream.
type coordinator struct {
	r            *rig
	announcement task.Announcement
	offer        task.Offer
	stream       net.Conn
	outbox       *wire.Outbox[task.Down]
	up           chan task.Up
	// silent stops its heartbeats.
	silent atomic.Bool
	// ahead are messages that were passed over while waiting for another kind.
	ahead []task.Up
}

func (r *rig) newAnnouncement(submitter peer.ID, job string, needs ...task.Need) task.Announcement {
	r.announcements++
	return task.Announcement{Job: job, Name: "the " + job, Submitter: submitter, Run: r.announcements, Needs: needs, Everyone: true}
}

// open starts a job of the submitter's own.
func (r *rig) open(submitter peer.ID, job string, needs ...task.Need) *coordinator {
	r.t.Helper()
	return r.coordinate(submitter, r.newAnnouncement(submitter, job, needs...))
}

func (r *rig) coordinate(from peer.ID, announcement task.Announcement) *coordinator {
	r.t.Helper()
	if from != announcement.Submitter {
		announcement.Warrant = warrant(announcement.Submitter, announcement.Job, from)
	}
	r.Hear(from, announcement)
	c := &coordinator{r: r, announcement: announcement, up: make(chan task.Up, 1<<12)}
	select {
	case c.stream = <-r.dialed:
	case <-time.After(patience):
		r.t.Fatal("the executor made no offer")
	}
	c.outbox = wire.NewOutbox[task.Down](c.stream, task.MaxMessage)
	var work sync.WaitGroup
	closed := make(chan struct{})
	work.Go(func() {
		defer close(closed)
		defer close(c.up)
		for reader := bufio.NewReader(c.stream); ; {
			message, err := wire.Read[task.Up](reader, task.MaxMessage)
			if err != nil {
				return
			}
			if len(wire.Marshal(message)) > 1 { // not a heartbeat
				c.up <- message
			}
		}
	})
	work.Go(func() {
		for ticker := time.Tick(task.Heartbeat); ; {
			select {
			case <-closed:
				c.outbox.Close()
				return
			case <-ticker:
			}
			if !c.silent.Load() {
				c.outbox.Send(task.Down{})
			}
		}
	})
	r.t.Cleanup(func() {
		c.stream.Close()
		for range c.up {
		}
		work.Wait()
	})
	c.offer = *c.await("an offer", func(m task.Up) bool { return m.Offer != nil }).Offer
	return c
}

func (c *coordinator) await(what string, match func(task.Up) bool) task.Up {
	c.r.t.Helper()
	if i := slices.IndexFunc(c.ahead, match); i >= 0 {
		message := c.ahead[i]
		c.ahead = slices.Delete(c.ahead, i, i+1)
		return message
	}
	for timeout := time.After(patience); ; {
		select {
		case message, open := <-c.up:
			if !open {
				c.r.t.Fatalf("the stream ended before %s", what)
			}
			if match(message) {
				return message
			}
			c.ahead = append(c.ahead, message)
		case <-timeout:
			c.r.t.Fatalf("waited in vain for %s", what)
		}
	}
}

// awaitHangUp returns what else came before the stream ended.
func (c *coordinator) awaitHangUp() []task.Up {
	c.r.t.Helper()
	for timeout := time.After(patience); ; {
		select {
		case message, open := <-c.up:
			if !open {
				return c.ahead
			}
			c.ahead = append(c.ahead, message)
		case <-timeout:
			c.r.t.Fatal("the executor did not hang up")
		}
	}
}

func (c *coordinator) send(message task.Down) { c.outbox.Send(message) }

func (c *coordinator) assign(spec task.Spec) task.Key { return c.assignFor(0, spec) }

func (c *coordinator) assignFor(need int, spec task.Spec) task.Key {
	key := task.KeyOf(spec, c.announcement.Needs[need])
	c.send(task.Down{Assign: &task.Assign{Key: key, Need: need, Attempt: 1, Spec: spec, Sources: c.r.sources(spec.Inputs)}})
	return key
}

func (c *coordinator) receipt() task.Receipt {
	c.r.t.Helper()
	signed := c.await("a receipt", func(m task.Up) bool { return m.Receipt != nil }).Receipt
	receipt, err := signed.Open()
	if err != nil || signed.Signer != c.r.self {
		c.r.t.Fatalf("the receipt is signed by %s: %v", signed.Signer, err)
	}
	return receipt
}

func (c *coordinator) run(spec task.Spec) task.Receipt {
	c.r.t.Helper()
	c.assign(spec)
	return c.receipt()
}

// success waits for the next receipt, which must be this task's.
func (c *coordinator) success(key task.Key) task.Receipt {
	c.r.t.Helper()
	receipt := c.receipt()
	if receipt.Key != key || receipt.Failure != nil {
		c.r.t.Fatalf("got a receipt for %s with failure %+v and stderr %q; want the success of %s", receipt.Key, receipt.Failure, receipt.Stderr, key)
	}
	return receipt
}

func (c *coordinator) succeed(spec task.Spec) task.Receipt {
	c.r.t.Helper()
	return c.success(c.assign(spec))
}

func (c *coordinator) awaitStart(key task.Key) {
	c.r.t.Helper()
	c.await("the start", func(m task.Up) bool { return slices.Contains(m.Started, key) })
}

func (c *coordinator) awaitReturn(key task.Key) {
	c.r.t.Helper()
	c.await("the return", func(m task.Up) bool { return slices.Contains(m.Returned, key) })
}

// sync returns once the executor has acted on all that was sent.
func (c *coordinator) sync() {
	c.r.t.Helper()
	c.send(task.Down{Ask: []task.Need{{Function: "sync"}}})
	c.await("an answer", func(m task.Up) bool { return m.Verdicts != nil })
}
