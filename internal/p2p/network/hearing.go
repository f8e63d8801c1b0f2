package network

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/metrics"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
)

// hearing notes when each member last sent a byte. It poses as a bandwidth
// reporter, the one hook that sees every read of every stream.
type hearing struct {
	// Reporter is nil: the host calls only the four methods below.
	metrics.Reporter
	epoch time.Time
	// last maps a peer.ID to an *atomic.Int64, the time since epoch.
	last sync.Map
}

func (*hearing) LogSentMessage(int64)                             {}
func (*hearing) LogRecvMessage(int64)                             {}
func (*hearing) LogSentMessageStream(int64, protocol.ID, peer.ID) {}

func (h *hearing) LogRecvMessageStream(bytes int64, _ protocol.ID, from peer.ID) {
	if last, followed := h.last.Load(from); followed && bytes > 0 {
		last.(*atomic.Int64).Store(int64(time.Since(h.epoch)))
	}
}

func (h *hearing) follow(id peer.ID) {
	now := new(atomic.Int64)
	now.Store(int64(time.Since(h.epoch)))
	h.last.Store(id, now)
}

func (h *hearing) forget(id peer.ID) { h.last.Delete(id) }

// LastHeard returns when a byte last came from a member, on any stream, or
// the zero time if none has.
func (n *Network) LastHeard(id peer.ID) time.Time {
	last, followed := n.heard.last.Load(id)
	if !followed {
		return time.Time{}
	}
	return n.heard.epoch.Add(time.Duration(last.(*atomic.Int64).Load()))
}
