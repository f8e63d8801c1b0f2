package relay

import (
	"bufio"
	"context"
	"testing"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

func loopbackHost(t *testing.T) host.Host {
	t.Helper()
	h, err := libp2p.New(libp2p.ListenAddrStrings("/ip4/127.0.0.1/tcp/0"), libp2p.DisableMetrics())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { h.Close() })
	return h
}

// An answer with no open address would make a network's only relay say that it is shut.
func TestAProberThatIsStoppingGivesNoVerdict(t *testing.T) {
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, ctx := range []context.Context{t.Context(), stopped} {
		asker, checker := loopbackHost(t), loopbackHost(t)
		checker.SetStreamHandler(probeProtocol, func(s network.Stream) {
			_ = newProber().serve(ctx, s) // the asker sees whether it answered
			s.Close()
		})
		if err := asker.Connect(t.Context(), peer.AddrInfo{ID: checker.ID(), Addrs: checker.Addrs()}); err != nil {
			t.Fatal(err)
		}
		s, err := asker.NewStream(t.Context(), checker.ID(), probeProtocol)
		if err != nil {
			t.Fatal(err)
		}
		if err := wire.Write(s, probe{asker.Addrs()}); err != nil {
			t.Fatal(err)
		}
		answer, err := wire.Read[probe](bufio.NewReader(s), maxMessage)
		if ctx == stopped && err == nil || ctx != stopped && len(answer.Addrs) != 1 {
			t.Errorf("a prober whose context has the error %v answered %v, %v", ctx.Err(), answer.Addrs, err)
		}
	}
}
