package node_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"

	. "github.com/moyai-net/moyai/internal/nodetest"
	"github.com/moyai-net/moyai/node"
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
