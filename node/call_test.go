package node_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

type none = struct{}

func echoes[T any](t *testing.T, me, worker *node.Node, name string, values ...T) {
	t.Helper()
	Must(t, node.Register(worker, name, func(_ context.Context, v T) (T, error) { return v, nil }))
	got, err := node.Function[T, T](me, name).Map(Context(t), values)
	Must(t, err)
	equal(t, name, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", values))
}

func TestValuesComeBackAsTheyWent(t *testing.T) {
	me, workers := Pool(t, "a")
	type record struct {
		Name  string
		Sizes []int `moyai:"all_sizes"`
	}
	echoes(t, me, workers[0], "text", "", " a ", "line\n", "a\r", "a\r\n", "@x", "{cpus}", "\xff", strings.Repeat("long\n", 9000))
	echoes(t, me, workers[0], "int", 0, -7, 1<<62+1)
	echoes(t, me, workers[0], "unsigned", uint64(1<<63+1))
	echoes(t, me, workers[0], "float", 0.1, -1e-300, 1e300)
	echoes(t, me, workers[0], "bool", true, false)
	echoes(t, me, workers[0], "duration", 90*time.Minute)
	echoes(t, me, workers[0], "time", time.Date(2020, 1, 2, 3, 4, 5, 6, time.UTC))
	echoes(t, me, workers[0], "bytes", []byte{0, 255}, nil)
	echoes(t, me, workers[0], "record", record{"x", []int{1, 2}}, record{})
	echoes(t, me, workers[0], "big", *big.NewInt(7))
	echoes(t, me, workers[0], "address", netip.MustParseAddr("127.0.0.1"))
	echoes(t, me, workers[0], "loose", struct{ Value any }{"x"}, struct{ Value any }{})
}

func TestAnArgumentThatWouldBeLostIsRefused(t *testing.T) {
	type hidden struct{ a, b int }
	type embedding struct {
		pair
		C int
	}
	me, workers := Pool(t, "a")
	err := node.Register(workers[0], "hidden", func(_ context.Context, in hidden) (int, error) { return in.a + in.b, nil })
	failsWith(t, err, nil, "no exported field")
	err = node.Register(workers[0], "embedding", func(_ context.Context, in embedding) (int, error) { return in.A + in.C, nil })
	failsWith(t, err, nil, "embeds pair")

	Must(t, node.Register(workers[0], "same", func(_ context.Context, in map[string]int) (map[string]int, error) { return in, nil }))
	same, s := node.Function[node.Args, map[string]int](me, "same"), me.Sequence()
	same.Add(s, node.Args{"input": same.Add(s, node.Args{"input": map[string]int{"x": 1}}).Want()})
	failsWith(t, s.Run(Context(t)), nil, "give the handle")
}

func TestArgsMayBeUsedAgain(t *testing.T) {
	me, workers := Pool(t, "a")
	Must(t, node.Register(workers[0], "add", add))
	sum, s, args := node.Function[pair, int](me, "add"), me.Sequence(), node.Args{"a": 1, "b": 1}
	first := sum.Add(s, args).Want()
	args["b"] = 2
	sum.Add(s, args)
	Must(t, s.Run(Context(t)))
	got, err := first.Wait(Context(t))
	Must(t, err)
	equal(t, "the first sum", got, 2)
}

func TestAResultThatDoesNotFitFailsItsWholeSequence(t *testing.T) {
	me, workers := Pool(t, "a")
	Must(t, node.Register(workers[0], "add", add))
	Must(t, node.Register(workers[0], "write", func(_ context.Context, in struct {
		To node.File `moyai:"to,out"`
	},
	) (string, error) {
		return "text", os.WriteFile(string(in.To), nil, 0o644)
	}))
	dir, s := t.TempDir(), me.Sequence()
	sum := node.Function[pair, int](me, "add").Add(s, node.Args{"a": 1, "b": 1}).Want()
	node.Function[node.Args, int](me, "write").Add(s, node.Args{"to": node.File(filepath.Join(dir, "out"))}).Want()
	failsWith(t, s.Run(Context(t)), nil, "does not fit")
	_, err := sum.Wait(Context(t))
	failsWith(t, err, nil, "does not fit")
	equal(t, "a file was written", exists(&jobs.Job{Dir: dir}, "out"), false)
}

type pair struct{ A, B int }

func add(_ context.Context, in pair) (int, error) { return in.A + in.B, nil }

func TestARegisteredFunctionServesJobFilesToo(t *testing.T) {
	me, workers := Pool(t, "a")
	Must(t, node.Register(workers[0], "add", add, func(f *jobs.Function) { f.Doc = "Adds." }))
	offered, err := me.Functions(Context(t), "add")
	Must(t, err)
	equal(t, "interface", offered[0].Signature()+offered[0].Doc, "add(in a int, in b int, out result int)Adds.")
	_, stdout, err := Run(t, me, Job(t, `
steps:
  - {call: add, with: {a: "007", b: 3, result: ten}}
  - {call: add, with: {a: "@ten", b: "@ten"}}
`), jobs.Options{})
	Must(t, err)
	equal(t, "stdout", stdout, "20\n")
}

func TestSuccessiveCallsShareOneJob(t *testing.T) {
	me, workers := Pool(t, "a")
	Must(t, node.Register(workers[0], "add", add))
	sum := node.Function[pair, int](me, "add")
	var futures []*node.Future[int]
	for i := range 300 {
		futures = append(futures, sum.Go(Context(t), pair{i % 3, 1}))
	}
	for i, future := range futures {
		got, err := future.Wait(Context(t))
		Must(t, err)
		equal(t, "sum", got, i%3+1)
	}
	echoes(t, me, workers[0], "registered-later", 1)
	ran, err := workers[0].Log(1000)
	Must(t, err)
	equal(t, "calls", len(ran), 301)
	equal(t, "jobs", len(slices.CompactFunc(ran, func(a, b node.LogEntry) bool { return a.Job == b.Job })), 1)
}

func TestAnOpenJobEndsWhenIdleAndBeginsAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me, a := w.add("me", 0), w.add("a", 1)
		Must(t, node.Register(a.Node, "add", add))
		for range 2 {
			_, err := node.Function[pair, int](me.Node, "add").Call(Context(t), pair{})
			Must(t, err)
			time.Sleep(time.Minute)
		}
		ran, err := a.Log(10)
		Must(t, err)
		equal(t, "the second call had the first one's job", ran[0].Job == ran[1].Job, false)
	})
}

func TestHandlesCarryArraysFromPeerToPeer(t *testing.T) {
	me, workers := Pool(t, "a", "b")
	var both sync.WaitGroup
	both.Add(2)
	for _, worker := range workers {
		Must(t, node.Register(worker, "fill", func(_ context.Context, n int) ([]int, error) {
			both.Done()
			both.Wait() // the two calls run at once, or never end
			return slices.Repeat([]int{n}, 100_000), nil
		}))
		Must(t, node.Register(worker, "dot", func(_ context.Context, in struct{ X, Y []int }) (sum int, _ error) {
			for i := range in.X {
				sum += in.X[i] * in.Y[i]
			}
			return sum, nil
		}))
	}
	fill, dot := node.Function[int, []int](me, "fill"), node.Function[node.Args, int](me, "dot")
	var ended atomic.Int32
	fill.Progress = func(jobs.TaskReport) { ended.Add(1) }
	s := me.Sequence()
	product := dot.Add(s, node.Args{"x": fill.Add(s, node.Args{"input": 2}), "y": fill.Add(s, node.Args{"input": 3}).Output("result")}).Want()
	Must(t, s.Run(Context(t)))
	got, err := product.Wait(Context(t))
	Must(t, err)
	equal(t, "product", got, 600_000)
	equal(t, "progress events", ended.Load(), 2)
	equal(t, "bytes through the submitter", me.Status().BytesReceived, 0)
	if moved := workers[0].Status().BytesReceived + workers[1].Status().BytesReceived; moved < 200_000 || moved > 210_000 {
		t.Errorf("the workers fetched %d bytes, want one array", moved)
	}
}

func TestFilesPassThroughASequence(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) node.File { return node.File(filepath.Join(dir, name)) }
	Write(t, string(at("upper.yaml")), `{params: [{name: text, type: file}, {name: result, mode: out, type: file}], run: "tr a-z A-Z < {text} > {result}"}`)
	Write(t, string(at("in.txt")), "abc")
	me := Start(t, Config(t, "me", 0))
	config := Config(t, "a", 1)
	config.Offers = []string{string(at("upper.yaml"))}
	Must(t, node.Register(Join(t, me, config), "double", func(_ context.Context, in struct {
		Text node.File `moyai:"text,inout"`
		Fail bool
	},
	) (int, error) {
		data, err := os.ReadFile(string(in.Text))
		if err != nil || in.Fail {
			return 0, errors.Join(err, errors.New("told to fail"))
		}
		return len(data), os.WriteFile(string(in.Text), bytes.Repeat(data, 2), 0o644)
	}))
	upper, double := node.Function[node.Args, none](me, "upper"), node.Function[node.Args, int](me, "double")
	for _, fail := range []bool{true, false} {
		s := me.Sequence()
		first := upper.Add(s, node.Args{"text": at("in.txt"), "result": at("first.txt")})
		upper.Add(s, node.Args{"text": double.Add(s, node.Args{"text": first, "fail": fail}).Output("text"), "result": at("out/last.txt")})
		equal(t, "the sequence failed", s.Run(Context(t)) != nil, fail)
		equal(t, "a file was written", exists(&jobs.Job{Dir: dir}, "first.txt"), !fail)
	}
	equal(t, "result", Read(t, &jobs.Job{Dir: dir}, "out/last.txt"), "ABCABC")
}

func TestCallErrors(t *testing.T) {
	me, workers := Pool(t, "a")
	Must(t, node.Register(workers[0], "add", add))
	Must(t, node.Register(workers[0], "divide", func(_ context.Context, in pair) (int, error) { return in.A / in.B, nil }))

	divide := node.Function[pair, int](me, "divide")
	_, err := divide.Map(Context(t), []pair{{4, 2}, {1, 0}})
	failsWith(t, err, jobs.ErrTaskFailed, "divide failed on a", "integer divide by zero", "call_test.go")
	failed, _ := errors.AsType[*node.TaskError](err)
	equal(t, "tries", failed.Report.Attempts, 3)

	_, err = node.Function[pair, int](me, "ad").Call(Context(t), pair{})
	failsWith(t, err, jobs.ErrNoPeer, `did you mean "add"?`)
	elsewhere := node.Function[pair, int](me, "add")
	elsewhere.Where = map[string]string{"os": "plan9"}
	_, err = elsewhere.Call(Context(t), pair{})
	failsWith(t, err, jobs.ErrNoPeer, "os=plan9")

	loose := node.Function[node.Args, int](me, "add")
	for words, args := range map[string]node.Args{
		`"b": it is missing`: {"a": 1}, `no parameter "c"`: {"a": 1, "b": 1, "c": 1}, "not a whole number": {"a": 1, "b": 1.5},
		"its own sequence": {"a": 1, "b": loose.Add(me.Sequence(), nil)}, "no such file": {"a": 1, "b": node.File("nowhere")},
	} {
		_, err = loose.Call(Context(t), args)
		if _, ok := errors.AsType[*jobs.Error](err); !ok || !strings.Contains(err.Error(), words) {
			t.Errorf("%v: got %v, want a mistake with %q", args, err, words)
		}
	}
	_, err = node.Function[pair, []int](me, "add").Call(Context(t), pair{})
	failsWith(t, err, nil, "does not fit a []int")

	got, err := divide.Call(Context(t), pair{6, 2})
	Must(t, err)
	equal(t, "a call after all that", got, 3)
}

func TestACallEndsWithItsContextOrItsNode(t *testing.T) {
	me, workers := Pool(t, "a")
	events := make(chan string)
	Must(t, node.Register(workers[0], "block", func(ctx context.Context, _ none) (none, error) {
		events <- "began"
		<-ctx.Done()
		events <- "ended"
		return none{}, ctx.Err()
	}))
	block := node.Function[none, none](me, "block")
	ctx, cancel := context.WithCancel(Context(t))
	for _, way := range []struct {
		ctx  context.Context
		end  func()
		want error
	}{{ctx, cancel, context.Canceled}, {Context(t), func() { Must(t, me.Close()) }, node.ErrClosed}} {
		future := block.Go(way.ctx, none{})
		<-events
		way.end()
		<-events
		_, err := future.Wait(Context(t))
		failsWith(t, err, way.want)
	}
	_, err := block.Call(Context(t), none{})
	failsWith(t, err, node.ErrClosed)
	_, err = node.Function[none, none](me, "block").Call(Context(t), none{})
	failsWith(t, err, node.ErrClosed)
	Must(t, workers[0].Close())
	failsWith(t, node.Register(workers[0], "add", add), node.ErrClosed)
}

func TestACallOutlivesItsPeer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		me := w.add("me", 0)
		w.add("a", 1)
		w.add("b", 1)
		result := node.File(filepath.Join(t.TempDir(), "x"))
		future := node.Function[node.Args, none](me.Node, "make").Go(Context(t), node.Args{"word": "x", "takes": "20s", "to": result})
		w.awaitRun("x", 1).crash()
		_, err := future.Wait(Context(t))
		Must(t, err)
		equal(t, "result", firstLine(t, &jobs.Job{Dir: filepath.Dir(string(result))}, "x"), "x run 2")
	})
}
