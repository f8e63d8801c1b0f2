package node_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/node"
)

// tally counts calls, and fails those that come out of their caller's order.
type tally struct {
	Total int
	Last  map[string]int
	Other tallyRef
}

type (
	tallyRef = node.Ref[tally]
	// tick is the Nth call of a caller, unless N is zero.
	tick struct {
		From string
		N    int
	}
)

var (
	tallies  = node.NewObjectType[tally]("tally")
	tallyAdd = node.NewMethod(tallies, "add", func(o *tally, _ context.Context, call tick) (int, error) {
		if call.N > 0 && call.N != o.Last[call.From]+1 {
			return 0, fmt.Errorf("call %d of %s came after call %d", call.N, call.From, o.Last[call.From])
		}
		o.Last[call.From] = call.N
		o.Total++
		return o.Total, nil
	})
	// tallySwap adds to the object that it is given, keeps that, and returns the last one.
	tallySwap = node.NewMethod(tallies, "swap", func(o *tally, ctx context.Context, other tallyRef) (tallyRef, error) {
		_, err := tallyAdd.Call(ctx, node.ObjectHome(ctx), other, tick{})
		o.Other, other = other, o.Other
		return other, err
	})
	tallyDo = node.NewMethod(tallies, "do", func(o *tally, _ context.Context, what string) (string, error) {
		switch what {
		case "panic":
			panic("on purpose")
		case "fail":
			return "", errors.New("on purpose")
		case "gush":
			return strings.Repeat("x", 8<<20), nil
		}
		return what, nil
	})
)

func publishTally(t testing.TB, home *node.Node, name string, hosts ...*node.Node) tallyRef {
	t.Helper()
	for _, n := range hosts {
		Must(t, tallies.Host(n))
	}
	ref, err := tallies.Publish(t.Context(), home, name, &tally{Last: map[string]int{}})
	Must(t, err)
	return ref
}

func addsUpTo(t *testing.T, n *node.Node, ref tallyRef, want int) {
	t.Helper()
	total, err := tallyAdd.Call(Context(t), n, ref, tick{})
	Must(t, err)
	equal(t, "total", total, want)
}

func livesOn[T any](t *testing.T, n *node.Node, ref node.Ref[T], want string) {
	t.Helper()
	home, err := ref.Home(Context(t), n)
	Must(t, err)
	equal(t, "home", home, want)
}

// trio starts members that run no tasks, and all know each other.
func trio(t testing.TB) (a, b, c *node.Node) {
	a = Start(t, Config(t, "a", 0))
	b, c = Join(t, a, Config(t, "b", 0)), Join(t, a, Config(t, "c", 0))
	awaitLink(t, b, "c")
	return a, b, c
}

func awaitLink(t testing.TB, n *node.Node, name string) {
	Until(t, "a link to "+name, func() bool {
		return slices.ContainsFunc(n.Peers(), func(p node.Peer) bool { return p.Name == name && p.Path == "direct" })
	})
}

func TestTenThousandCallsSurviveTwentyMoves(t *testing.T) {
	const callers, each, moves = 4, 2500, 20
	a, b, c := trio(t)
	ctx, nodes := Context(t), []*node.Node{a, b, c}
	ref := publishTally(t, a, "hits", b, c)

	var moving sync.Mutex
	moved := 0
	move := func(by *node.Node) {
		moving.Lock()
		defer moving.Unlock()
		moved++
		if err := ref.Move(ctx, by, []string{"a", "b", "c"}[moved%3]); err != nil {
			t.Error(err)
		}
	}
	var seen [callers*each + 1]atomic.Bool
	var all sync.WaitGroup
	// Each caller keeps another number of calls under way, and makes five of the moves between them.
	for caller, depth := range [callers]int{0, 16, 200, 2000} {
		all.Go(func() {
			var futures []*node.Future[int]
			for n := 1; n <= each+depth; n++ {
				if n <= each {
					futures = append(futures, tallyAdd.Go(ctx, nodes[caller%3], ref, tick{fmt.Sprint(caller), n}))
				}
				if n <= each && n%500 == 100*(caller+1) {
					move(nodes[(caller+n/500)%3])
				}
				if n <= depth {
					continue
				}
				total, err := futures[n-depth-1].Wait(ctx)
				if err != nil || total >= len(seen) || seen[total].Swap(true) {
					t.Errorf("call %d of caller %d returned %d, %v", n-depth, caller, total, err)
					return
				}
			}
		})
	}
	all.Wait()
	equal(t, "moves", moved, moves)
	addsUpTo(t, a, ref, callers*each+1)
	livesOn(t, a, ref, "c")
}

func TestNamesAndReferences(t *testing.T) {
	a, b, c := trio(t)
	ctx := Context(t)
	_, err := tallies.Lookup(ctx, c, "first")
	failsWith(t, err, node.ErrNoObject, `"first"`)
	published, second := publishTally(t, a, "first", c), publishTally(t, b, "")
	first, err := tallies.Lookup(ctx, c, "first")
	Must(t, err)
	equal(t, "ID", first.ID(), published.ID())
	_, err = tallies.Publish(ctx, b, "first", new(tally))
	failsWith(t, err, node.ErrObjectExists)
	_, err = node.NewObjectType[int]("number").Lookup(ctx, c, "first")
	failsWith(t, err, nil, `has the type "tally"`)
	offered, err := c.Functions(ctx, "")
	Must(t, err)
	equal(t, "functions", len(offered), 0)

	// A reference goes in as an argument, moves as state, and comes out as a result.
	_, err = tallySwap.Call(ctx, c, first, second)
	Must(t, err)
	Must(t, first.Move(ctx, c, b.Status().ID))
	Must(t, second.Move(ctx, a, "c"))
	kept, err := tallySwap.Call(ctx, a, first, second)
	Must(t, err)
	addsUpTo(t, b, kept, 3)
	_, err = tallySwap.Call(ctx, c, first, first)
	failsWith(t, err, nil, "cannot wait for its own object")

	Must(t, first.Remove(ctx, c))
	_, err = tallyAdd.Call(ctx, a, first, tick{})
	failsWith(t, err, node.ErrNoObject, "was removed")
	addsUpTo(t, c, publishTally(t, c, "first"), 1)
}

func TestAFailedCallOrMoveLeavesTheObjectAsItWas(t *testing.T) {
	a, b, _ := trio(t)
	ctx, ref := Context(t), publishTally(t, a, "", b)
	addsUpTo(t, b, ref, 1)
	for what, words := range map[string]string{"panic": "panic: on purpose", "fail": "tally.do failed on a: on purpose", "gush": "limit is 8 MiB"} {
		_, err := tallyDo.Call(ctx, b, ref, what)
		failsWith(t, err, nil, words)
		if failure, ok := errors.AsType[*node.MethodError](err); !ok || strings.Contains(failure.Stack, "objects_test.go") != (what == "panic") {
			t.Errorf("%s gave %#v", what, err)
		}
	}
	_, err := tallyDo.Call(ctx, b, ref, strings.Repeat("x", 8<<20))
	failsWith(t, err, nil, "argument", "limit is 8 MiB")
	_, err = tallyDo.Call(ctx, b, tallyRef{}, "")
	failsWith(t, err, nil, "reference is empty")

	// Another program knows the type's name, but not its shape.
	other := node.NewObjectType[tally]("tally")
	_, err = node.NewMethod(other, "add", func(*tally, context.Context, string) (int, error) { return 0, nil }).Call(ctx, b, ref, "text")
	failsWith(t, err, nil, "cannot decode the argument")
	_, err = node.NewMethod(other, "new", func(*tally, context.Context, int) (int, error) { return 0, nil }).Call(ctx, b, ref, 0)
	failsWith(t, err, nil, "no such method")
	failsWith(t, ref.Move(ctx, b, "nobody"), nil, `"nobody"`)
	failsWith(t, ref.Move(ctx, a, "c"), nil, "stays on a", `c does not host the type "tally"`)
	Must(t, node.NewObjectType[[]int]("tally").Host(b))
	failsWith(t, ref.Move(ctx, a, "b"), nil, "stays on a", "cannot decode the state")
	addsUpTo(t, b, ref, 2)
}

func TestTypesAndNamesThatAreRefused(t *testing.T) {
	n := Start(t, Config(t, "me", 0))
	type inner struct{ hidden int }
	type fine struct {
		Next  *fine
		Ref   tallyRef
		cache inner `json:"-"`
	}
	failsWith(t, node.NewObjectType[struct{ Items []inner }]("outer").Host(n), nil, "would lose the field hidden")
	failsWith(t, node.NewObjectType[int]("").Host(n), nil, "needs a name")
	fines := node.NewObjectType[fine]("fine")
	_, err := fines.Publish(t.Context(), n, strings.Repeat("x", 129), new(fine))
	failsWith(t, err, nil, "limit is 128")
	for range 1024 {
		_, err := fines.Publish(t.Context(), n, "", &fine{cache: inner{hidden: 1}})
		Must(t, err)
	}
	_, err = fines.Publish(t.Context(), n, "", new(fine))
	failsWith(t, err, nil, "limit of 1024 objects")
	for range 2 {
		node.NewMethod(fines, "twin", func(*fine, context.Context, int) (int, error) { return 0, nil })
	}
	failsWith(t, fines.Host(n), nil, `two methods are named "fine.twin"`)
}

func TestCancellingReachesTheMethodAndSkipsWaitingCalls(t *testing.T) {
	a, b, _ := trio(t)
	gates, entered := node.NewObjectType[int]("gate"), make(chan int, 3)
	wait := node.NewMethod(gates, "wait", func(_ *int, ctx context.Context, n int) (int, error) {
		if entered <- n; n > 0 {
			<-ctx.Done()
		}
		return n, nil
	})
	ref, err := gates.Publish(Context(t), a, "", new(int))
	Must(t, err)
	first, cancelFirst := context.WithCancel(Context(t))
	second, cancelSecond := context.WithCancel(Context(t))
	running, waiting, last := wait.Go(first, b, ref, 1), wait.Go(second, b, ref, 2), wait.Go(Context(t), b, ref, 0)
	equal(t, "call", <-entered, 1)
	cancelSecond()
	_, err = waiting.Wait(Context(t))
	failsWith(t, err, context.Canceled)
	cancelFirst()
	_, err = running.Wait(Context(t))
	failsWith(t, err, context.Canceled)
	_, err = last.Wait(Context(t))
	Must(t, err)
	equal(t, "call", <-entered, 0)

	cut := wait.Go(Context(t), b, ref, 3)
	equal(t, "call", <-entered, 3)
	Must(t, b.Close())
	_, err = cut.Wait(Context(t))
	failsWith(t, err, node.ErrClosed)
	_, err = wait.Call(Context(t), b, ref, 0)
	failsWith(t, err, node.ErrClosed)
}

func TestObjectsMoveAwayFromAPeerThatLeaves(t *testing.T) {
	a, b, c := trio(t)
	d := Join(t, a, Config(t, "d", 0))
	ctx, busy, quiet := Context(t), publishTally(t, b, "busy", c), publishTally(t, b, "")
	addsUpTo(t, a, busy, 1)
	var futures []*node.Future[int]
	for n := range 2000 {
		futures = append(futures, tallyAdd.Go(ctx, a, busy, tick{"a", n + 1}))
	}
	Must(t, b.Close())
	for n, future := range futures {
		total, err := future.Wait(ctx)
		Must(t, err)
		equal(t, "total", total, n+2)
	}
	// Nothing but the directory leads on from the home that this reference names.
	addsUpTo(t, a, quiet, 1)
	livesOn(t, a, quiet, "c")

	Must(t, tallies.Host(d))
	awaitLink(t, c, "d")
	Must(t, c.Leave(ctx))
	found, err := tallies.Lookup(ctx, a, "busy")
	Must(t, err)
	addsUpTo(t, a, found, 2002)

	Must(t, d.Close())
	_, err = tallyAdd.Call(ctx, a, quiet, tick{})
	failsWith(t, err, node.ErrObjectLost)
}

// watched counts how often a peer runs the code that decodes it.
type watched int

var watchedDecodes atomic.Int64

func (w *watched) UnmarshalJSON(data []byte) error {
	watchedDecodes.Add(1)
	return json.Unmarshal(data, (*int)(w))
}

func TestAWorkerHostsObjectsButRunsNoCodeElsewhere(t *testing.T) {
	ctx, me, worker := Context(t), Start(t, Config(t, "me", 0)), Start(t, Config(t, "worker", 0))
	invitation, err := me.Invite(node.InviteOptions{Role: "worker"})
	Must(t, err)
	Must(t, worker.Join(ctx, invitation.Token))
	ref := publishTally(t, me, "", worker)
	_, err = tallyAdd.Call(ctx, worker, ref, tick{})
	for _, err := range []error{err, ref.Move(ctx, worker, "worker"), ref.Remove(ctx, worker)} {
		failsWith(t, err, nil, "a worker may not")
	}
	Must(t, ref.Move(ctx, me, "worker"))
	addsUpTo(t, me, ref, 1)
	addsUpTo(t, worker, ref, 2)

	kind := node.NewObjectType[watched]("watched")
	get := node.NewMethod(kind, "get", func(w *watched, _ context.Context, _ struct{}) (int, error) { return int(*w), nil })
	Must(t, kind.Host(me))
	own, err := kind.Publish(ctx, worker, "", new(watched(7)))
	Must(t, err)
	before := watchedDecodes.Load()
	Must(t, worker.Close())
	livesOn(t, me, own, "me")
	equal(t, "decodes before a call", watchedDecodes.Load(), before)
	value, err := get.Call(ctx, me, own, struct{}{})
	Must(t, err)
	equal(t, "value", value, 7)
}

// BenchmarkObjectCall reports calls on another peer as multiples of a round trip on a bare stream.
func BenchmarkObjectCall(b *testing.B) {
	const calls = 2000
	near, far := loopbackHost(b), loopbackHost(b)
	far.SetStreamHandler("/echo", func(s network.Stream) { _, _ = io.Copy(s, s) })
	Must(b, near.Connect(b.Context(), peer.AddrInfo{ID: far.ID(), Addrs: far.Addrs()}))
	stream, err := near.NewStream(b.Context(), far.ID(), "/echo")
	Must(b, err)
	home, caller, _ := trio(b)
	ref := publishTally(b, home, "")

	var bare, single, piped time.Duration
	measure := func(total *time.Duration, do func(n int) error) {
		began := time.Now()
		for n := range calls {
			Must(b, do(n))
		}
		*total += time.Since(began)
	}
	for b.Loop() {
		measure(&bare, func(int) error {
			_, sent := stream.Write([]byte{0})
			_, received := io.ReadFull(stream, []byte{0})
			return errors.Join(sent, received)
		})
		measure(&single, func(int) error {
			_, err := tallyDo.Call(b.Context(), caller, ref, "")
			return err
		})
		measure(&piped, func(n int) (err error) {
			if future := tallyDo.Go(b.Context(), caller, ref, ""); n == calls-1 {
				_, err = future.Wait(b.Context())
			}
			return err
		})
	}
	b.ReportMetric(float64(bare.Microseconds())/float64(b.N*calls), "µs/trip")
	b.ReportMetric(float64(single)/float64(bare), "trips/Call")
	b.ReportMetric(float64(piped)/float64(bare), "trips/Go")
}
