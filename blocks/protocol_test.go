package blocks

import (
	"bufio"
	"bytes"
	"io"
	"math"
	"sync/atomic"
	"testing"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

var hugeFrame = []byte{0xff, 0xff, 0xff, 0xff, 0x7f}

// FuzzAsks sends a holder any bytes. It may answer only with blocks of the
// files that were named.
func FuzzAsks(f *testing.F) {
	holder, asker := loopbackPeer(f), loopbackPeer(f)
	asker.from(f, holder)
	large, small := noise(1, mib+10), []byte("small")
	largeCID, smallCID := put(f, holder.store, large).CID, put(f, holder.store, small).CID
	leaves, _, err := hashLeaves(f.Context(), bytes.NewReader(large), nil)
	check(f, err)
	blocks := map[ask][]byte{
		{CID: smallCID, Block: head}: small, {CID: smallCID}: small,
		{CID: largeCID, Block: head}: leaves, {CID: largeCID}: large[:mib], {CID: largeCID, Block: 1}: large[mib:],
	}
	for _, block := range []int{math.MinInt, -2, head, 0, 1, 2, math.MaxInt} {
		f.Add(wire.Append(wire.Append(nil, ask{CID: largeCID, Block: block}), ask{CID: smallCID, Block: block, Size: 5}))
	}
	f.Add(wire.Append(nil, ask{CID: tinyFile.CID, Size: -1, Patient: true}))
	f.Add(wire.Append(nil, ask{}))
	f.Add(hugeFrame)
	f.Fuzz(func(t *testing.T, input []byte) {
		stream, err := asker.host.NewStream(t.Context(), holder.id, protocolID)
		check(t, err)
		defer stream.Reset()
		input = input[:min(len(input), 1024)]
		_, _ = stream.Write(input) // the holder may refuse it at once
		_ = stream.CloseWrite()
		for asks, answers := bufio.NewReader(bytes.NewReader(input)), bufio.NewReader(stream); ; {
			reply, err := wire.Read[answer](answers, maxFrame)
			if err != nil || reply.Verdict == verdictWait {
				return
			}
			a, err := wire.Read[ask](asks, maxFrame)
			check(t, err)
			if reply.Verdict == verdictLack {
				continue
			}
			want, ok := blocks[ask{CID: a.CID, Block: a.Block}]
			got := make([]byte, len(want))
			if _, err := io.ReadFull(answers, got); !ok || err == nil && !bytes.Equal(got, want) {
				t.Fatalf("%+v was answered with %+v and other bytes", a, reply)
			}
		}
	})
}

// FuzzAnswers answers a fetch with any bytes. It may store only the right ones.
func FuzzAnswers(f *testing.F) {
	holder, asker := loopbackPeer(f), loopbackPeer(f)
	asker.from(f, holder)
	for _, size := range []int64{math.MinInt64, -1, 0, 1, 2, mib + 1, MaxFileSize, math.MaxInt64} {
		f.Add(append(wire.Append(nil, answer{Verdict: verdictBlock, Size: size}), "xx"...))
	}
	f.Add(append(wire.Append(nil, answer{Verdict: verdictBlock, Size: 1}), 'y'))
	f.Add(wire.Append(wire.Append(nil, answer{Verdict: verdictWait, Idle: math.MinInt64}), answer{Verdict: verdictLack}))
	f.Add(wire.Append(nil, answer{Verdict: 99}))
	f.Add(hugeFrame)
	var input atomic.Pointer[[]byte]
	holder.misbehave(func(_ ask, stream network.Stream) error {
		_, _ = stream.Write(*input.Load())
		return stream.CloseWrite()
	})
	large := noise(1, mib+1)
	contents := map[Entry][]byte{tinyFile: []byte("x"), {CID: Sum(large), Size: mib + 1}: large}
	f.Fuzz(func(t *testing.T, answers []byte) {
		input.Store(&answers)
		for e, data := range contents {
			if _, err := asker.FetchCID(t.Context(), asker.store.NewPin(), e.CID, []peer.ID{holder.id}); err != nil {
				wantMissing(t, err, nil, e.CID)
				continue
			}
			wantContent(t, asker.store, e, data)
			asker.store.discard(asker.store.whole(t.Context(), e.CID))
		}
	})
}
