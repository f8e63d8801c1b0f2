package model

import (
	"slices"
	"time"

	"github.com/moyai-net/moyai/simulations/internal/outcome"
)

const (
	// payload is the share of a link's bits that are not headers.
	payload = 0.95
	// requestTrips is how many round trips pass before a transfer is at full speed.
	requestTrips = 3
	siteLatency  = 200 * time.Microsecond
)

// link shares its rate equally among the transfers that cross it.
type link struct {
	// rate is in bytes a second.
	rate float64
	// served is how many bytes a transfer that had always been there would have got by the time at.
	served    float64
	at        time.Duration
	transfers agenda[float64, *transfer]
	timer     *entry[time.Duration, func()]
}

// duplex is a link in each direction.
type duplex struct{ up, down link }

func newDuplex(upBits, downBits float64) *duplex {
	return &duplex{up: link{rate: upBits / 8 * payload}, down: link{rate: downBits / 8 * payload}}
}

// transfer crosses all links of its path at once, and ends when the slowest has carried it.
type transfer struct {
	peers []*peer
	legs  []leg
	left  int
	done  func(ok bool)
}

type leg struct {
	link  *link
	entry *entry[float64, *transfer]
}

// change brings a link up to date, edits its transfers, and sets the time for the next to end.
func (m *model) change(l *link, edit func()) {
	if sharers := l.transfers.len(); sharers > 0 {
		l.served += l.rate * (m.now - l.at).Seconds() / float64(sharers)
	}
	l.at = m.now
	edit()
	if m.events.remove(l.timer); l.transfers.len() == 0 {
		return
	}
	next := l.transfers.first()
	seconds := max(next.due-l.served, 0) * float64(l.transfers.len()) / l.rate
	l.timer = m.after(time.Duration(min(seconds, m.Limit.Seconds()+1)*float64(time.Second)), func() {
		m.change(l, func() { l.transfers.remove(next) })
		if next.item.left--; next.item.left == 0 {
			m.endTransfer(next.item, true)
		}
	})
}

// move sends a file between two peers that are on. It fails if either, or their relay, goes off meanwhile.
func (m *model) move(f *file, from, to *peer, done func(ok bool)) {
	path, peers := outcome.PathBetween(from.Peer, to.Peer), []*peer{from, to}
	if from == f.submitter || to == f.submitter {
		path = outcome.Submitter
	} else if path == outcome.Relayed {
		peers = []*peer{from, m.relayOf(from), to}
	}
	t := &transfer{peers: peers, done: func(ok bool) {
		if ok {
			m.count(f, path, slices.Contains(peers, f.submitter))
		}
		done(ok)
	}}
	var links []*link
	var latency time.Duration
	for i, b := range peers[1:] {
		a := peers[i]
		if links = append(links, &a.lan.up, &b.lan.down); a.Site != b.Site {
			links = append(links, &a.wan.up, &b.wan.down)
		}
		latency += latencyBetween(a, b)
	}
	for _, p := range peers {
		if p != f.submitter {
			p.transfers = append(p.transfers, t)
		}
	}
	m.after(2*requestTrips*latency, func() {
		if t.done == nil {
			return
		}
		t.left = len(links)
		for _, l := range links {
			m.change(l, func() { t.legs = append(t.legs, leg{l, l.transfers.add(l.served+float64(f.size), t)}) })
		}
	})
}

func (m *model) endTransfer(t *transfer, ok bool) {
	for _, leg := range t.legs {
		if leg.entry.place >= 0 {
			m.change(leg.link, func() { leg.link.transfers.remove(leg.entry) })
		}
	}
	for _, p := range t.peers {
		p.transfers = without(p.transfers, t)
	}
	done := t.done
	t.done = nil
	done(ok)
}

func (m *model) count(f *file, path outcome.Path, viaSubmitter bool) {
	if f.checkpoint {
		m.result.CheckpointBytes += f.size
	}
	if m.state.Bytes[path] += f.size; f.intermediate {
		if m.result.Intermediate += f.size; viaSubmitter {
			m.result.ViaSubmitter += f.size
		}
	}
}

// relayOf returns the reachable peer, chosen at random, that a firewalled one keeps while it is on.
func (m *model) relayOf(p *peer) *peer {
	for p.relay == nil || !p.relay.on {
		p.relay = m.reachable[m.random.IntN(len(m.reachable))] // the submitter is always on
	}
	return p.relay
}

func latencyBetween(a, b *peer) time.Duration {
	if a.Site == b.Site {
		return siteLatency
	}
	return a.Site.Latency + b.Site.Latency
}

func without[T comparable](items []T, item T) []T {
	if i := slices.Index(items, item); i >= 0 {
		return slices.Delete(items, i, i+1)
	}
	return items
}
