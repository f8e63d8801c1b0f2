// Package pool lets any member see the whole network: each peer's load, and the live jobs.
// It asks the members when somebody looks, so a pool that nobody watches sends nothing.
package pool

import (
	"bufio"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	p2p "github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/multiformats/go-multistream"

	"github.com/moyai-net/moyai/internal/p2p/network"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// poolProtocol has no request: a member that opens a stream is sent one [Report].
const poolProtocol protocol.ID = "/moyai/pool/1"

const (
	askWithin = 3 * time.Second
	// budget is what a watcher's questions and their answers may take, in bytes a second.
	budget = 150
	// overhead is what a question takes beside its answer: packets' headers, acknowledgements and naming the protocol.
	overhead = 400
	// shortestPause keeps a watcher of a small pool from asking all the time.
	shortestPause = 2 * time.Second
	// redialAfter paces a watcher's calls to members that are off, since a dial costs far more than a question.
	redialAfter = time.Hour
)

// Pool answers members, and asks them. It is safe for concurrent use.
type Pool struct {
	network *network.Network
	report  func() Report

	ctx     context.Context
	stop    context.CancelFunc
	serving sync.WaitGroup
	// asking is held for a round of questions, so that watchers share its answers.
	asking chan struct{}

	mu      sync.Mutex
	answers map[peer.ID]answer
}

// answer is what came of the last question to a member.
type answer struct {
	Report
	err  error
	at   time.Time
	size int
}

// Of returns the pool of a *node.Node, which sets it. It spares that package from exporting what only the local API needs.
var Of func(node any) *Pool

// Start answers members with what report gives.
func Start(n *network.Network, report func() Report) *Pool {
	p := &Pool{network: n, report: report, asking: make(chan struct{}, 1), answers: map[peer.ID]answer{}}
	p.ctx, p.stop = context.WithCancel(context.Background())
	n.Host().SetStreamHandler(poolProtocol, p.serve)
	n.OnConnect(p.forget)
	n.OnRemoved(p.forget)
	return p
}

// Close waits for the answers that are on their way out.
func (p *Pool) Close() error {
	p.network.Host().RemoveStreamHandler(poolProtocol)
	p.mu.Lock()
	p.stop()
	p.mu.Unlock()
	p.serving.Wait()
	return nil
}

func (p *Pool) forget(id peer.ID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.answers, id)
}

func (p *Pool) own() Report {
	report := p.report()
	report.Version = version()
	report.tidy()
	return report
}

func (p *Pool) serve(s p2p.Stream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		s.Reset()
		return
	}
	p.serving.Go(func() {
		ctx, cancel := context.WithTimeout(p.ctx, askWithin)
		defer cancel()
		defer context.AfterFunc(ctx, func() { s.Reset() })()
		defer s.Close()
		_ = wire.Write(s, p.own()) // the asker sees the stream end
	})
}

func (p *Pool) ask(ctx context.Context, id peer.ID) (report Report, err error) {
	ctx, cancel := context.WithTimeout(ctx, askWithin)
	defer cancel()
	s, err := p.network.Host().NewStream(ctx, id, poolProtocol)
	if err != nil {
		return report, err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { s.Reset() })()
	if err := s.CloseWrite(); err != nil {
		return report, err
	}
	return wire.Read[Report](bufio.NewReader(s), maxReport)
}

func isUnsupported(err error) bool { return errors.Is(err, multistream.ErrNotSupported[protocol.ID]{}) }

// Look describes the pool. With fresh it asks every member that may be on. Otherwise it asks only
// as often as the budget allows, however often it is called, and gives earlier answers meanwhile.
func (p *Pool) Look(ctx context.Context, fresh bool) (View, error) {
	select {
	case p.asking <- struct{}{}:
		defer func() { <-p.asking }()
	case <-ctx.Done():
		return View{}, ctx.Err()
	}
	callable := p.network.Callable()
	answers := p.recall(callable, fresh)
	var asking sync.WaitGroup
	for _, id := range slices.DeleteFunc(callable, func(id peer.ID) bool { return !answers[id].at.IsZero() }) {
		asking.Go(func() {
			// A watcher that gives up must not be able to ask again at once.
			report, err := p.ask(p.ctx, id)
			a := answer{Report: report, err: err, at: time.Now(), size: len(wire.Marshal(report))}
			a.tidy()
			p.mu.Lock()
			defer p.mu.Unlock()
			p.answers[id], answers[id] = a, a
		})
	}
	asking.Wait()
	answers[p.network.Self().ID] = answer{Report: p.own(), at: time.Now()}
	return p.view(answers), nil
}

// recall returns the members' answers that need not be renewed yet.
func (p *Pool) recall(members []peer.ID, fresh bool) map[peer.ID]answer {
	recent := map[peer.ID]answer{}
	if fresh {
		return recent
	}
	connected := p.network.Connected()
	p.mu.Lock()
	defer p.mu.Unlock()
	round := 0
	for _, id := range members {
		round += overhead + p.answers[id].size
	}
	pause := max(shortestPause, time.Duration(round)*time.Second/budget)
	for _, id := range members {
		a, asked := p.answers[id]
		off := a.err != nil && !slices.Contains(connected, id)
		if age := time.Since(a.at); asked && (age < pause || off && age < redialAfter) {
			recent[id] = a
		}
	}
	return recent
}
