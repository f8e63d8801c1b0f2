// Package model runs the production scheduler among modelled peers and links.
// It starts no goroutine and reads no clock, so equal worlds give equal runs.
package model

import (
	"context"
	"fmt"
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

// model plays the coordinator, and holds the world around it.
type model struct {
	*scenario.World
	clock
	policy    outcome.Policy
	random    *rand.Rand
	scheduler *scheduler.Scheduler
	needs     int

	tasks            []taskState
	peers, reachable []*peer
	submitter        *peer
	// offers wait while the job has all the workers that it takes.
	offers  []offer
	workers int
	// collecting counts the submitter's fetches, and collections wait for their turn.
	collecting  int
	collections []func()
	// checkpoints has those that the scheduler knows of, and a task's start under 0.
	checkpoints map[scheduler.CheckpointID]*checkpoint

	state  outcome.Sample
	result outcome.Run
}

type taskState struct {
	id    scheduler.TaskID
	step  *scenario.Step
	takes time.Duration
	// It reads the outputs of the tasks from first to just before end.
	first, end    scheduler.TaskID
	input, output file
	account       outcome.Account
}

type offer struct {
	peer *peer
	life int
}

// Run runs a world's job to its end, or to the scenario's limit.
func Run(ctx context.Context, w *scenario.World, policy outcome.Policy) (*outcome.Run, error) {
	m := &model{World: w, policy: policy, random: rand.New(rand.NewPCG(w.Seed, 1<<63)),
		checkpoints: map[scheduler.CheckpointID]*checkpoint{0: {}}}
	m.addScheduler()
	m.addPeers()
	m.addTasks()
	m.after(0, m.tick)
	for m.result.Problem == "" && !m.scheduler.Finished() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		event := m.advance()
		m.scheduler.Advance(m.now)
		event()
		for action, ok := m.scheduler.Next(); ok; action, ok = m.scheduler.Next() {
			m.act(action)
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

func (m *model) addScheduler() {
	config := scheduler.Config{Lease: task.Lease, Seed: m.Seed, Site: m.Submitter.Name,
		Blind: m.policy == outcome.Random, FirstFree: m.policy == outcome.FirstFree}
	// Steps that need the same share a queue, as they do when they call the same function.
	needs := map[int]int{}
	for _, step := range m.Steps {
		if _, known := needs[step.CPUs]; !known {
			needs[step.CPUs], config.Widths = len(needs), append(config.Widths, step.CPUs)
		}
		rules := scheduler.Step{Need: needs[step.CPUs], Retries: retries, Copies: step.Copies, Verify: step.Verify,
			CheckpointEvery: m.checkpointEvery(&step)}
		if m.policy == outcome.NoReplication {
			rules.Copies = 1
		}
		config.Steps = append(config.Steps, rules)
	}
	m.scheduler, m.needs = scheduler.New(config), len(needs)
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
	m.submitter = m.peers[0]
	m.submitter.on, m.submitter.life = true, 1
	m.join(m.submitter)
	// In a random order, so that a job that cannot take all peers does not take only the first group.
	var answered time.Duration
	for _, i := range m.random.Perm(len(m.peers) - 1) {
		p := m.peers[i+1]
		p.latency = latencyBetween(p, m.submitter)
		answered = max(answered, 2*offerTrips*p.latency)
		m.follow(p, p.Sessions())
	}
	m.scheduler.Expect(true)
	m.after(answered+1, func() { m.scheduler.Expect(false) })
}

func (m *model) addTasks() {
	m.tasks = make([]taskState, 0, m.Tasks())
	before := 0
	for index := range m.Steps {
		step, start := &m.Steps[index], len(m.tasks)
		for item, takes := range m.Times[index] {
			first, end := m.Reads(index, item)
			t := taskState{step: step, takes: takes, first: scheduler.TaskID(before + first), end: scheduler.TaskID(before + end),
				input: file{size: step.Input}, output: file{size: step.Output, intermediate: index < len(m.Steps)-1}}
			var deps []scheduler.Dep
			for on := t.first; on < t.end; on++ {
				deps = append(deps, scheduler.Dep{On: on})
			}
			if t.id = m.scheduler.Add(index, false, deps); !t.input.inline() {
				t.input.put(m.submitter)
			}
			m.tasks = append(m.tasks, t)
		}
		before = start
	}
}

// inputsOf returns the files that a task has to fetch, and who made each.
func (m *model) inputsOf(t *taskState) (producers []scheduler.TaskID, files []*file) {
	add := func(producer scheduler.TaskID, f *file) {
		if m.policy == outcome.Master {
			producer = scheduler.Submitter
		}
		if !f.inline() {
			producers, files = append(producers, producer), append(files, f)
		}
	}
	add(scheduler.Submitter, &t.input)
	for id := t.first; id < t.end; id++ {
		add(id, &m.tasks[id].output)
	}
	return producers, files
}

func (m *model) tick() {
	if m.now%task.Heartbeat == 0 {
		for _, p := range m.peers {
			if p.alive(p.stream) {
				m.scheduler.Heard(p.id)
			}
		}
	}
	m.scheduler.Tick()
	if m.result.Due(m.now) {
		m.sample()
	}
	if m.now >= m.Limit {
		m.result.Problem = outcome.PastLimit
	}
	m.after(tickEvery, m.tick)
}

func (m *model) sample() {
	m.state.At, m.state.Done = m.now, 0
	for _, counts := range m.scheduler.Counts() {
		m.state.Done += counts.Done
	}
	for _, p := range m.peers {
		for _, r := range p.runs {
			m.book(p, r)
		}
	}
	m.result.Record(m.state)
}

func (m *model) takeOffers() {
	for len(m.offers) > 0 {
		// A peer that is back before its lease has ended takes its own place.
		next := m.offers[0]
		if m.workers >= m.Workers && next.peer.stream == 0 {
			return
		}
		if m.offers = m.offers[1:]; !next.peer.alive(next.life) || next.peer.leaving {
			continue
		}
		if next.peer.stream == 0 {
			m.workers++
		} else {
			m.scheduler.Gone(next.peer.id)
		}
		m.join(next.peer)
	}
}

func (m *model) join(p *peer) {
	p.stream = p.life
	m.scheduler.Join(p.id, scheduler.Offer{Slots: p.Slots, Score: 1, Speed: p.claimedSpeed, RTT: 2 * p.latency, Site: p.Site.Name,
		Stay: p.expectedStay(), Invite: p.Name, Submitter: p == m.submitter})
	for need := range m.needs {
		m.scheduler.Meets(p.id, need)
	}
}

func (m *model) part(p *peer) {
	if p.stream != 0 {
		p.stream = 0
		m.workers--
		m.scheduler.Gone(p.id)
		m.after(0, m.takeOffers)
	}
}

// act carries out an action. Tasks always give the same outputs and disks never
// fill, so there is nothing to do about receipts and releases.
func (m *model) act(action scheduler.Action) {
	var t *taskState
	var p *peer
	if action.Task >= 0 {
		t = &m.tasks[action.Task]
	}
	if action.Peer >= 0 {
		p = m.peers[action.Peer]
	}
	switch action.Kind {
	case scheduler.Prepare:
		producers, files := m.inputsOf(t)
		inputs := make([]scheduler.Input, len(files))
		for i, f := range files {
			inputs[i] = scheduler.Input{From: producers[i], Bytes: f.size}
		}
		m.scheduler.Queue(t.id, inputs)
	case scheduler.Assign:
		from := m.checkpoints[action.Checkpoint]
		m.send(p, func() { m.take(p, t, from) })
	case scheduler.Recall, scheduler.Cancel:
		m.send(p, func() { m.giveBack(p, t, action.Kind == scheduler.Cancel) })
	case scheduler.Copy:
		m.send(p, func() { m.keep(p, t) })
	case scheduler.Collect:
		m.collect(&t.output, func(ok bool) { m.scheduler.Collected(t.id, ok) })
	case scheduler.CopyCheckpoint:
		m.keepCheckpoint(p, t, action.Checkpoint)
	case scheduler.CollectCheckpoint:
		m.collect(&m.checkpoints[action.Checkpoint].file, func(ok bool) { m.scheduler.CheckpointCollected(t.id, action.Checkpoint, ok) })
	case scheduler.Discard:
		delete(m.checkpoints, action.Checkpoint)
	case scheduler.Expel:
		m.part(p)
	case scheduler.Dismiss:
		m.send(p, func() { m.hangUp(p) })
	case scheduler.Fail:
		m.result.Problem = fmt.Sprintf("a task of step %q failed as %v", t.step.Name, action.Cause)
	}
}

func (m *model) keep(p *peer, t *taskState) {
	m.fetch(&t.output, p, func(ok bool) {
		if p.on {
			m.tell(p, func() { m.scheduler.Copied(p.id, t.id, ok) })
		}
	})
}

// collect fetches a file for the submitter, in its turn.
func (m *model) collect(f *file, done func(ok bool)) {
	m.collections = append(m.collections, func() {
		m.fetch(f, m.submitter, func(ok bool) {
			m.collecting--
			m.after(0, m.startCollections)
			done(ok)
		})
	})
	m.startCollections()
}

func (m *model) startCollections() {
	for m.collecting < fetchesAtOnce && len(m.collections) > 0 {
		start := m.collections[0]
		m.collections, m.collecting = m.collections[1:], m.collecting+1
		start()
	}
}
