package node_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// gauge follows how many of something there are at once.
type gauge struct {
	mu        sync.Mutex
	now, most int
}

func (g *gauge) add(by int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += by
	g.most = max(g.most, g.now)
}

// offerFib has a node offer fib, whose own calls go to the named peer. Its gauge counts the runs that do not wait.
func offerFib(t *testing.T, n *node.Node, callee string) *gauge {
	fib, working := node.Function[int, int](n, "fib"), &gauge{}
	fib.Where = map[string]string{"name": callee}
	Must(t, node.Register(n, "fib", func(ctx context.Context, k int) (int, error) {
		working.add(+1)
		defer working.add(-1)
		if k < 2 {
			return k, nil
		}
		working.add(-1)
		defer working.add(+1)
		if k%2 == 0 {
			both, err := fib.Map(ctx, []int{k - 1, k - 2})
			if err != nil {
				return 0, err
			}
			return both[0] + both[1], nil
		}
		later := fib.Go(ctx, k-1)
		a, err := fib.Call(ctx, k-2)
		b, laterErr := later.Wait(ctx)
		return a + b, errors.Join(err, laterErr)
	}))
	return working
}

func TestRecursionEndsWithOneSlotEach(t *testing.T) {
	for _, callees := range [][]string{{"a"}, {"b", "a"}} {
		t.Run(fmt.Sprint(len(callees), " peers"), func(t *testing.T) {
			me, workers := Pool(t, []string{"a", "b"}[:len(callees)]...)
			var gauges []*gauge
			for i, n := range workers {
				gauges = append(gauges, offerFib(t, n, callees[i]))
			}
			got, err := node.Function[int, int](me, "fib").Call(Context(t), 15)
			Must(t, err)
			equal(t, "fib(15)", got, 610)
			for _, working := range gauges {
				equal(t, "the most at work in one slot", working.most, 1)
			}
		})
	}
}

func TestAJobsFunctionCallsItsOwnPeerFromManyGoroutines(t *testing.T) {
	me, workers := Pool(t, "a")
	Must(t, node.Register(workers[0], "add", add))
	sum := node.Function[pair, int](workers[0], "add")
	Must(t, node.Register(workers[0], "total", func(ctx context.Context, count int) (int, error) {
		var total atomic.Int64
		var group sync.WaitGroup
		for i := range count {
			group.Go(func() {
				for range 3 {
					part, _ := sum.Call(ctx, pair{i, 1})
					total.Add(int64(part))
				}
			})
		}
		group.Wait()
		return int(total.Load()), nil
	}))
	_, stdout, err := Run(t, me, Job(t, `steps: [{call: total, each: [20, 20, 20], with: {input: "{}"}}]`), jobs.Options{})
	Must(t, err)
	equal(t, "the totals", stdout, "630\n630\n630\n")
}

func TestADeepFailureIsNotTriedAgainAtEveryLevel(t *testing.T) {
	me, workers := Pool(t, "a", "b")
	var leaves atomic.Int32
	for _, n := range workers {
		down := node.Function[int, int](n, "down")
		Must(t, node.Register(n, "down", func(ctx context.Context, k int) (int, error) {
			if k == 0 {
				leaves.Add(1)
				panic("the bottom")
			}
			result, err := down.Call(ctx, k-1)
			if err != nil {
				err = fmt.Errorf("a rather long account of what went wrong at level %d: %w", k, err)
			}
			return result, err
		}))
	}
	down := node.Function[int, int](me, "down")
	down.Retries, down.Where = new(int), map[string]string{"name": "a"}
	_, err := down.Call(Context(t), 40)
	failsWith(t, err, jobs.ErrTaskFailed, "the bottom", "nested_test.go")
	if leaves.Load() < 9 || leaves.Load() > 200 {
		t.Errorf("the last call ran %d times, want about three tries for each of three under the first", leaves.Load())
	}
}

func TestEndlessRecursionFails(t *testing.T) {
	n := Start(t, Config(t, "a", 1))
	again := node.Function[int, int](n, "again")
	again.Retries = new(int)
	Must(t, node.Register(n, "again", again.Call))
	_, err := again.Call(Context(t), 0)
	failsWith(t, err, jobs.ErrTaskFailed, "limit of 1000 levels")
	Until(t, "no task to be left", func() bool { return len(n.Status().Tasks) == 0 })
}

func TestALockThatIsHeldAcrossACallIsNoDeadlock(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		n := w.add("a", 1)
		Must(t, node.Register(w.add("b", 1).Node, "add", add))
		var lock sync.Locker = make(channelLock, 1)
		sum := node.Function[pair, int](n.Node, "add")
		Must(t, node.Register(n.Node, "locked", func(ctx context.Context, k int) (int, error) {
			lock.Lock()
			defer lock.Unlock()
			return sum.Call(ctx, pair{k, k})
		}))
		w.settle()
		began := time.Now()
		got, err := node.Function[int, int](n.Node, "locked").Map(Context(t), []int{1, 2, 3})
		Must(t, err)
		equal(t, "the results", fmt.Sprint(got), "[2 4 6]")
		within(t, "the calls", began, 20*time.Second)
	})
}

// channelLock lets virtual time pass while it is waited for, which a mutex does not.
type channelLock chan struct{}

func (l channelLock) Lock()   { l <- struct{}{} }
func (l channelLock) Unlock() { <-l }
