package scheduler

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// This file and world_peers_test.go hold a small world around the scheduler: a
// coordinator that drives it as the real one does, workers, and links between them.

const (
	beat      = 100 * time.Millisecond
	testLease = 8 * time.Second
	bulk      = 1 << 20
)

// recipe is what a step's tasks do.
type recipe struct {
	Step
	// refused makes some of its tasks fail in a strict sandbox.
	refused bool
	tasks   int
	// fanIn is how many tasks of earlier steps each reads.
	fanIn int
	takes time.Duration
	// gated steps are planned only when the step before has ended.
	gated, random, inline, wanted bool
	// broken makes the step's first task fail everywhere.
	broken bool
	// hopeless makes all of its tasks but the first fail everywhere.
	hopeless bool
	// nests makes its tasks give up their slots now and then.
	nests bool
	// saves makes its tasks take checkpoints.
	saves bool
}

func (r recipe) dooms(item int) bool { return r.broken && item == 0 || r.hopeless && item > 0 }

// name is the same for every coordinator, which a task's number is not.
type name struct{ step, item int }

// spec is a prepared task. Its key covers its inputs' content.
type spec struct {
	name
	key    Digest
	inputs []Digest
}

type receipt struct {
	key, output Digest
	by          PeerID
	took        time.Duration
}

// journalLine is a receipt with holders, or the word that one must not be reused.
type journalLine struct {
	receipt
	holders    []PeerID
	distrusted bool
}

type world struct {
	random     *rand.Rand
	now        time.Duration
	recipes    []recipe
	reads      map[name][]name
	workers    []*worker
	lead       *coordinator
	journal    []journalLine
	savedLines map[Digest][]savedLine
	// met counts what came of the faults.
	met map[string]int
	// honest has the key of every output that a run truly gave.
	honest map[Digest]Digest
	// deaf loses announcements until then, and held keeps tasks from starting.
	deaf, held time.Duration
	log        func(format string, args ...any)
}

func digestOf(parts ...any) Digest { return sha256.Sum256(fmt.Append(nil, parts...)) }

func newWorld(random *rand.Rand, recipes []recipe, slots []int) *world {
	w := &world{random: random, recipes: recipes, reads: map[name][]name{}, honest: map[Digest]Digest{},
		savedLines: map[Digest][]savedLine{}, met: map[string]int{}, log: func(string, ...any) {}}
	for i, r := range recipes {
		for item := range r.tasks {
			for range r.fanIn {
				from := max(i-1-random.IntN(4)/3, 0)
				w.reads[name{i, item}] = with(w.reads[name{i, item}], name{from, random.IntN(recipes[from].tasks)})
			}
		}
	}
	for id, n := range slots {
		w.workers = append(w.workers, &worker{world: w, id: PeerID(id), slots: n, store: map[Digest]bool{}})
	}
	w.lead = newCoordinator(w)
	return w
}

// step lets one beat pass, and reports whether the job has ended.
func (w *world) step() bool {
	w.now += beat
	for _, p := range w.workers {
		p.step()
	}
	if w.lead == nil || w.now < w.lead.frozen {
		return false
	}
	w.lead.step()
	return w.lead.Finished()
}

type planned struct {
	spec
	id       TaskID
	gate     bool
	offered  map[PeerID]receipt
	accepted *receipt
	failed   Cause
	skipped  bool
	// sentOn has the stream of each peer that was given the task.
	sentOn []*link
	// raced is set once it has had several runs at once.
	raced bool
	// collection numbers the latest fetch.
	collection int
	accounts   []*account
}

type coordinator struct {
	*Scheduler
	*world
	skew, frozen time.Duration
	nodes        []*planned
	byName       map[name]*planned
	byKey        map[Digest]*planned
	links        map[PeerID]*link
	collected    map[Digest]bool
	fetches      []*fetch
	accounts     map[CheckpointID]*account
	beats        int
}

func newCoordinator(w *world) *coordinator {
	config := Config{Widths: []int{1, 2}, Lease: testLease, Seed: w.random.Uint64()}
	for _, r := range w.recipes {
		config.Steps = append(config.Steps, r.Step)
	}
	c := &coordinator{Scheduler: New(config), world: w, skew: -w.now, byName: map[name]*planned{},
		byKey: map[Digest]*planned{}, links: map[PeerID]*link{}, collected: map[Digest]bool{}, accounts: map[CheckpointID]*account{}}
	c.Expect(true)
	c.plan(0, nil)
	return c
}

// plan adds the steps from first on, as far as the next gate.
func (c *coordinator) plan(first int, opened *planned) {
	add := func(n name, gate bool, deps []Dep) {
		t := &planned{spec: spec{name: n}, id: c.Add(n.step, gate, deps), gate: gate}
		c.nodes, c.byName[n] = append(c.nodes, t), t
	}
	for i := first; i < len(c.recipes); i++ {
		var deps []Dep
		if opened != nil {
			deps = append(deps, Dep{On: opened.id})
		}
		if c.recipes[i].gated && i > first {
			for item := range c.recipes[i-1].tasks {
				deps = append(deps, Dep{On: c.byName[name{i - 1, item}].id, Optional: true})
			}
			add(name{i, -1}, true, deps)
			return
		}
		for item := range c.recipes[i].tasks {
			own := slices.Clone(deps)
			for _, from := range c.reads[name{i, item}] {
				own = append(own, Dep{On: c.byName[from].id})
			}
			add(name{i, item}, false, own)
		}
	}
}

func (c *coordinator) step() {
	c.Advance(c.world.now + c.skew)
	c.Pause(c.world.now < c.held)
	c.drain()
	for _, p := range c.workers {
		l := c.links[p.id]
		for l != nil && !l.broken && p.reaches(nil) && len(l.up) > 0 {
			message := l.up[0]
			l.up = l.up[1:]
			c.Heard(p.id)
			message(c)
			c.drain()
		}
		if l != nil && l.broken {
			c.part(p.id)
		}
	}
	c.fetches = slices.DeleteFunc(c.fetches, func(f *fetch) bool { return f.cancelled })
	for _, f := range slices.Clone(c.fetches) {
		f.step(c.world, nil, c.collected)
		c.drain()
	}
	if c.beats++; c.beats%2 == 0 {
		c.writeCheckpoints()
		c.Tick()
	}
	if c.beats%10 == 1 && c.world.now >= c.deaf {
		for _, p := range c.workers {
			p.hearCall(c)
		}
	}
	c.Expect(c.beats < 5)
	c.drain()
}

func (c *coordinator) part(id PeerID) {
	if l := c.links[id]; l != nil {
		l.broken = true
		delete(c.links, id)
		c.Gone(id)
		c.drain()
	}
}

func (c *coordinator) send(to PeerID, message func(*worker)) {
	if l := c.links[to]; l != nil {
		l.down = append(l.down, message)
	}
}

func (c *coordinator) drain() {
	for count := 0; ; count++ {
		action, ok := c.Next()
		if !ok {
			return
		}
		if count > 100_000 {
			panic("the actions never end")
		}
		c.log("%v %+v", c.world.now, action)
		if action.Task >= 0 {
			c.act(action, c.nodes[action.Task])
		} else if l := c.links[action.Peer]; l != nil && (action.Kind == Expel || action.Kind == Dismiss) {
			if action.Kind == Dismiss {
				c.checkDismissal(action.Peer)
			}
			l.broken = true
		}
	}
}

func (c *coordinator) act(action Action, t *planned) {
	to, key := action.Peer, t.key
	switch action.Kind {
	case Prepare:
		c.prepare(t)
	case Assign:
		if c.paused {
			panic("a task was sent while the job is held")
		}
		s, sources := t.spec, map[Digest][]PeerID{}
		for _, from := range c.reads[t.name] {
			sources[c.byName[from].accepted.output] = c.Holders(c.byName[from].id)
		}
		t.sentOn, t.raced = with(t.sentOn, c.links[to]), t.raced || len(c.Runners(t.id)) > 1
		resume := c.startingPoint(t, action.Checkpoint)
		c.send(to, func(p *worker) { p.assign(s, sources, resume) })
	case Recall:
		c.send(to, func(p *worker) { p.giveBack(key, false) })
	case Cancel:
		c.send(to, func(p *worker) { p.giveBack(key, true) })
	case Accept:
		accepted := t.offered[to]
		t.accepted, t.offered = &accepted, nil
		c.journal = append(c.journal, journalLine{receipt: accepted, holders: []PeerID{to}})
	case Fail:
		t.accepted, t.offered, t.failed = nil, nil, action.Cause
		c.checkFailures(t)
	case Skip:
		t.skipped = true
	case Void:
		c.void(t, action.Cause)
	case Copy:
		output, holders := t.accepted.output, c.Holders(t.id)
		c.send(to, func(p *worker) { p.keep(key, output, holders) })
	case Collect:
		c.collect(t)
	case Release:
		output := t.accepted.output
		c.send(to, func(p *worker) { p.release(output) })
	case CopyCheckpoint, CollectCheckpoint, ReleaseCheckpoint, Discard:
		c.actOnCheckpoint(action, t)
	}
}

// checkFailures holds a task to its retries and one trial. Only a strict sandbox, or a peer
// that has failed what another could do, gains it more. Replicas and copies may fail side by side.
func (c *coordinator) checkFailures(t *planned) {
	r, tr := c.recipes[t.step], c.tasks[t.id].trouble
	if tr == nil {
		return
	}
	count, most := len(tr.failedOn)-len(tr.excused), r.Retries+2
	if t.raced {
		most += maxRuns - 1
	}
	if slices.ContainsFunc(tr.failedOn, func(p *peer) bool { return c.workers[p.id].fails || c.workers[p.id].strict && r.refused }) {
		most += maxExcused
	}
	if count > most {
		panic(fmt.Sprintf("task %d has failed %d times, with %d retries", t.id, count, r.Retries))
	}
}

func (c *coordinator) specOf(n name) spec {
	s := spec{name: n}
	var content []Digest
	for _, from := range c.reads[n] {
		output := c.byName[from].accepted.output
		if content = append(content, output); !c.recipes[from.step].inline {
			s.inputs = append(s.inputs, output)
		}
	}
	s.key = digestOf(n, content)
	return s
}

func (c *coordinator) prepare(t *planned) {
	if t.gate {
		c.plan(t.step, t)
		c.Reuse(t.id, Result{}, nil, nil)
		return
	}
	t.spec = c.specOf(t.name)
	c.byKey[t.key] = t
	var inputs []Input
	for _, from := range c.reads[t.name] {
		if !c.recipes[from.step].inline {
			inputs = append(inputs, Input{From: c.byName[from].id, Bytes: bulk})
		}
	}
	for _, line := range slices.Backward(c.journal) {
		if line.key == t.key && line.distrusted {
			break
		}
		if line.key == t.key {
			t.accepted = &line.receipt
			c.Reuse(t.id, c.resultOf(t, line.receipt), line.holders, inputs)
			return
		}
	}
	c.recover(t)
	c.Queue(t.id, inputs)
}

func (c *coordinator) resultOf(t *planned, r receipt) Result {
	if c.recipes[t.step].inline {
		return Result{Digest: r.output, Took: r.took}
	}
	return Result{Digest: r.output, Bytes: bulk, Wanted: c.recipes[t.step].wanted, Took: r.took}
}

func (c *coordinator) void(t *planned, cause Cause) {
	if t.gate && c.byName[t.name] == t {
		var added []TaskID
		for _, later := range c.nodes[t.id+1:] {
			if c.byName[later.name] == later {
				added = append(added, later.id)
				delete(c.byName, later.name)
			}
		}
		c.Remove(added)
	}
	if cause == Outvoted && t.accepted != nil {
		c.journal = append(c.journal, journalLine{receipt: *t.accepted, distrusted: true})
	}
	if c.byKey[t.key] == t {
		delete(c.byKey, t.key)
	}
	*t = planned{spec: spec{name: t.name}, id: t.id, gate: t.gate, collection: t.collection + 1}
}

func (c *coordinator) collect(t *planned) {
	t.collection++
	collection := t.collection
	c.fetches = append(c.fetches, c.newFetch(t.accepted.output, c.Holders(t.id), func(ok bool) {
		if t.collection == collection && t.accepted != nil {
			c.Collected(t.id, c.collected[t.accepted.output])
		}
	}))
}

func (c *coordinator) join(p *worker, l *link, running []Digest) {
	c.Join(p.id, Offer{Slots: p.slots, Score: 0.5, Site: fmt.Sprint(p.id % 2), Invite: fmt.Sprint(p.id), FullSandbox: p.full})
	c.SetBusy(p.id, c.world.now < p.busy)
	for _, key := range running {
		if t := c.byKey[key]; t == nil || !c.Adopt(p.id, t.id) {
			l.down = append(l.down, func(p *worker) { p.giveBack(key, true) })
		} else {
			t.sentOn = with(t.sentOn, l)
		}
	}
	c.Meets(p.id, 0)
	c.Meets(p.id, 1)
}

func (c *coordinator) succeeded(r receipt) {
	t := c.byKey[r.key]
	if t == nil || c.Phase(t.id) < Parked || c.Phase(t.id) > Running {
		return
	}
	if t.offered == nil {
		t.offered = map[PeerID]receipt{}
	}
	t.offered[r.by] = r
	c.Succeeded(r.by, t.id, c.resultOf(t, r))
}

func (c *coordinator) missing(by PeerID, t *planned, output Digest) {
	for _, from := range c.reads[t.name] {
		if producer := c.byName[from]; producer.accepted != nil && producer.accepted.output == output {
			c.Missing(by, t.id, []TaskID{producer.id})
			return
		}
	}
	c.Missing(by, t.id, nil)
}
