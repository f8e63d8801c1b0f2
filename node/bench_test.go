package node_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"

	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
	"github.com/moyai-net/moyai/scoring"
)

// bareRoundTrip returns a way to send one byte there and back on an open stream between two plain hosts.
func bareRoundTrip(b *testing.B) func() {
	var hosts [2]host.Host
	for i := range hosts {
		h, err := libp2p.New(libp2p.ListenAddrStrings("/ip4/127.0.0.1/tcp/0"))
		Must(b, err)
		b.Cleanup(func() { h.Close() })
		hosts[i] = h
	}
	hosts[1].SetStreamHandler("/echo", func(s network.Stream) { _, _ = io.Copy(s, s) })
	Must(b, hosts[0].Connect(b.Context(), *host.InfoFromHost(hosts[1])))
	s, err := hosts[0].NewStream(b.Context(), hosts[1].ID(), "/echo")
	Must(b, err)
	one := make([]byte, 1)
	return func() {
		_, err := s.Write(one)
		Must(b, err)
		_, err = s.Read(one)
		Must(b, err)
	}
}

func microseconds(times int, do func()) float64 {
	began := time.Now()
	for range times {
		do()
	}
	return time.Since(began).Seconds() * 1e6 / float64(times)
}

// BenchmarkCall times an empty Go function on another peer, in turns with a bare round trip.
func BenchmarkCall(b *testing.B) {
	const warm, inFlight = 2000, 20_000
	ctx, roundTrip := b.Context(), bareRoundTrip(b)
	me, workers := Pool(b, "a")
	Must(b, node.Register(workers[0], "nothing", func(context.Context, none) (none, error) { return none{}, nil }))
	nothing := node.Function[none, none](me, "nothing")
	call := func() {
		_, err := nothing.Call(ctx, none{})
		Must(b, err)
	}
	callMany := func() {
		futures := make([]*node.Future[none], inFlight)
		for i := range futures {
			futures[i] = nothing.Go(ctx, none{})
		}
		for _, future := range futures {
			_, err := future.Wait(ctx)
			Must(b, err)
		}
	}
	call()
	var bare, one, many float64
	for b.Loop() {
		bare += microseconds(warm, roundTrip)
		one += microseconds(warm, call)
		many += microseconds(1, callMany) / inFlight
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(bare/float64(b.N), "µs/round-trip")
	b.ReportMetric(one/bare, "round-trips/warm-call")
	b.ReportMetric(many/bare, "round-trips/call-in-flight")
}

// choices hears how long each job took from its announcement to choosing among the offers.
type choices struct {
	slog.Handler
	took chan time.Duration
}

func (choices) Enabled(context.Context, slog.Level) bool { return true }

func (c choices) Handle(_ context.Context, record slog.Record) error {
	for attr := range record.Attrs {
		if record.Message == "choosing peers" && attr.Key == "after" {
			c.took <- attr.Value.Duration()
		}
	}
	return nil
}

// BenchmarkChoice repeats the experiment of Ino et al.: 8 peers each score a history, and the best is chosen.
func BenchmarkChoice(b *testing.B) {
	heard, config := choices{slog.DiscardHandler, make(chan time.Duration, 1)}, Config(b, "me", 0)
	config.Logger = slog.New(heard)
	me, lengths := Start(b, config), []int{10, 600}
	for i := range 8 {
		config := Config(b, fmt.Sprint("p", i), 1)
		config.NoCommands, config.Scorers = true, map[string]scoring.Scorer{}
		for _, length := range lengths {
			samples := slices.Repeat([]scoring.Sample{{FreeMemory: int64(i) << 30, FreeDisk: 1 << 40}}, length)
			config.Scorers[fmt.Sprint(length)] = func(scoring.History) float64 { return scoring.Roomiest(scoring.History{Samples: samples}) }
		}
		Must(b, node.Register(Join(b, me, config), "nothing", func(context.Context, none) (none, error) { return none{}, nil }))
	}
	took := map[int][]time.Duration{}
	for b.Loop() {
		for _, length := range lengths {
			time.Sleep(50 * time.Millisecond) // the last job's gossip and goodbyes
			_, _, err := Run(b, me, &jobs.Job{Dir: b.TempDir(), Scorer: fmt.Sprint(length), Steps: []jobs.Step{{Name: "s", Call: "nothing"}}}, jobs.Options{})
			Must(b, err)
			took[length] = append(took[length], <-heard.took)
		}
	}
	b.ReportMetric(0, "ns/op")
	for length, times := range took {
		b.ReportMetric(slices.Sorted(slices.Values(times))[b.N/2].Seconds()*1000, fmt.Sprintf("ms/%d-samples", length))
	}
}

// BenchmarkDelivery compares writing 20,000 small results durably with writing as many files and syncing none.
func BenchmarkDelivery(b *testing.B) {
	const files = 20_000
	me, _ := Pool(b, "a")
	var plain, delivering time.Duration
	for b.Loop() {
		job := Job(b, fmt.Sprintf(`steps: [{run: "mkdir -p o; cd o; seq %d | split -a 5 -l 1", out: o}]`, files))
		Write(b, filepath.Join(job.Dir, "o", "mine"), "") // so that each file is put in its place singly
		_, err := me.Submit(Context(b), job, jobs.Options{})
		Must(b, err)
		Must(b, me.Logs(Context(b), "last", jobs.Watcher{Output: func(jobs.Output) {}}))
		began := time.Now()
		_, err = me.Wait(Context(b), "last", jobs.Watcher{})
		Must(b, err)
		delivering += time.Since(began)

		dir := b.TempDir()
		began = time.Now()
		for i := range files {
			Must(b, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), []byte("1\n"), 0o666))
		}
		plain += time.Since(began)
	}
	b.ReportMetric(delivering.Seconds()/float64(b.N), "s/delivery")
	b.ReportMetric(float64(delivering)/float64(plain), "x-unsynced")
}
