// Package model runs the production scheduler among modelled peers and links.
// It starts no goroutine and reads no clock, so equal worlds give equal runs.
package model

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/simulations/internal/outcome"
	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

// These are as in the coordinator.
const (
	tickEvery     = 200 * time.Millisecond
	retries       = 2
	fetchesAtOnce = 32
)

// model holds the world around the jobs.
type model struct {
	*scenario.World
	clock
	policy outcome.Policy
	random *rand.Rand

	// peers starts with the submitters.
	peers, reachable []*peer
	// jobs are those that are under way, and woken those whose schedulers have had events.
	jobs, woken             []*job
	jobsEnded, tasksOfEnded int

	state  outcome.Sample
	demand []demand
	// measured is how far result.Sharing has got.
	measured time.Duration
	result   outcome.Run
}

// Run runs a world's jobs to their ends, or to the scenario's limit.
func Run(ctx context.Context, w *scenario.World, policy outcome.Policy) (*outcome.Run, error) {
	m := &model{World: w, policy: policy, random: rand.New(rand.NewPCG(w.Seed, 1<<63)), demand: make([]demand, len(w.Submitters))}
	m.result.Had = make([]float64, len(w.Submitters))
	for i := range m.Jobs {
		m.after(m.Jobs[i].At, func() { m.submit(&m.Jobs[i], m.Seed+uint64(i)<<32) })
	}
	m.addPeers()
	m.after(0, m.tick)
	for m.result.Problem == "" && m.jobsEnded < len(m.Jobs) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		m.advance()()
		for len(m.woken) > 0 {
			j := m.woken[len(m.woken)-1]
			m.woken = m.woken[:len(m.woken)-1]
			j.settle()
		}
	}
	for _, p := range m.peers {
		for p.leaving = true; len(p.runs) > 0; {
			m.drop(p, p.runs[0])
		}
	}
	m.sample()
	result := m.result // a pointer into the model would keep all of it in memory
	return &result, nil
}

// speedError is how far, on a log scale, a peer's measure of its own speed is from its speed at the job's tasks.
const speedError = 0.25

func (m *model) addPeers() {
	wans := map[*scenario.Site]*duplex{}
	for i := range m.Peers {
		p := &peer{Peer: &m.Peers[i], id: scheduler.PeerID(i)}
		if wans[p.Site] == nil {
			wans[p.Site] = newDuplex(p.Site.Up, p.Site.Down)
		}
		p.claimedSpeed = p.Speed * math.Exp(speedError*m.random.NormFloat64())
		p.lan, p.wan = newDuplex(p.Site.LAN, p.Site.LAN), wans[p.Site]
		if m.peers = append(m.peers, p); !p.Firewalled {
			m.reachable = append(m.reachable, p)
		}
	}
	submitters, workers := m.peers[:len(m.Submitters)], m.peers[len(m.Submitters):]
	for _, p := range submitters {
		m.boot(p)
	}
	// In a random order, so that a job that cannot take all peers does not take only the first group.
	for _, i := range m.random.Perm(len(workers)) {
		p := workers[i]
		p.latency = latencyBetween(p, submitters[0])
		m.follow(p, p.Sessions())
	}
}

func (m *model) tick() {
	if m.now%task.Heartbeat == 0 {
		for _, p := range m.peers {
			if len(p.runs) > 0 || p.jobs > 1 {
				m.reviewQueue(p)
			}
		}
	}
	if m.result.Due(m.now) {
		m.sample()
	}
	if m.now >= m.Limit {
		m.result.Problem = outcome.PastLimit
	}
	m.after(tickEvery, m.tick)
}

func (m *model) sample() {
	m.state.At, m.state.Done = m.now, m.tasksOfEnded
	for _, j := range m.jobs {
		m.state.Done += j.done()
	}
	for _, p := range m.peers {
		for _, r := range p.runs {
			m.book(p, r)
		}
	}
	m.result.Record(m.state)
}
