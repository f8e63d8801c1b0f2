package failover

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/job/scheduler"
)

// This file holds a small world of peers. Each holder drives its machine as the
// registry does, and coordinates with the real scheduler.

const (
	beat = time.Second
	// A peer is given up after lease of silence, or after askWithin if it was asked anew.
	lease, askWithin = 8 * beat, 3 * beat
	// The first peers are the job's line, and the rest only run tasks.
	line, peers = 5, 7
	// The job has width tasks, and then as many results that read one each.
	width, tasks = 3, 2 * width
)

type record struct {
	task, by int
	failed   bool
}

type world struct {
	random  *rand.Rand
	now     time.Duration
	peers   []*peer
	severed map[[2]int]bool
	takes   time.Duration
	// No task ends before idleUntil, so that some jobs outlast their faults.
	idleUntil time.Duration
	log       func(format string, args ...any)
	err       error
}

type peer struct {
	*world
	rank  int
	slots int
	side  int
	// It is asleep until wakes, and off until starts.
	wakes, starts time.Duration
	// visitor is set while the submitter does not wait for the job.
	visitor, noRoom bool

	// These are on its disk.
	holds, closure bool
	facts          Facts
	journal        []record
	outputs        [tasks]bool

	machine *Machine
	duty    Duty
	asks    [line]ask
	lead    *coordinator
	// couldKnow is how long it has been in reach of the news that the job is over.
	couldKnow time.Duration
}

// ask is a stream to another holder.
type ask struct {
	round    Round
	answered bool
	silence  time.Duration
}

func (w *world) fail(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf("at %v: %s", w.now, fmt.Sprintf(format, args...))
	}
}

func (p *peer) awake() bool { return p.now >= p.wakes && p.now >= p.starts }

func (p *peer) reaches(q *peer) bool {
	return p.awake() && q.awake() && p.side == q.side && !p.severed[[2]int{p.rank, q.rank}]
}

func (p *peer) powerOff(until time.Duration) {
	p.starts, p.machine, p.lead, p.asks, p.couldKnow = max(p.starts, until), nil, nil, [line]ask{}, 0
}

func (p *peer) tell() {
	p.facts.Wanted, p.facts.Detached = !p.visitor, true
	p.machine.Set(p.facts)
}

func (p *peer) step() {
	if !p.holds || !p.awake() {
		return
	}
	if p.machine == nil {
		p.machine = New(p.rank, line)
	}
	p.machine.Advance(p.now)
	p.tell()
	for _, rank := range p.random.Perm(line) {
		if rank != p.rank {
			p.follow(p.peers[rank], &p.asks[rank])
		}
	}
	if p.machine.Recruit() {
		p.recruit()
	}
	p.obey()
	if p.lead != nil {
		p.lead.step()
	}
}

// follow takes at least a beat to get an answer on a new stream.
func (p *peer) follow(q *peer, a *ask) {
	m := p.machine
	switch {
	case a.round == 0 || a.answered && a.round != m.Round():
		*a = ask{round: m.Round()}
		return
	case !p.reaches(q) || q.holds && q.machine == nil:
		if a.silence += beat; a.silence >= lease || !a.answered && a.silence >= askWithin {
			if q.rank == 0 && slices.ContainsFunc(p.peers, func(w *peer) bool { return w.closure && p.reaches(w) }) {
				p.closure = true
				m.Close()
			}
			m.Missed(q.rank, a.round)
			*a = ask{}
		}
		return
	case !a.answered && a.silence == 0 && p.random.IntN(3) == 0:
		a.silence = beat
		return
	}
	a.answered, a.silence = true, 0
	if !q.holds {
		if q.closure {
			p.closure = true
			m.Close()
		}
		m.Stranger(q.rank, a.round)
		return
	}
	for _, r := range q.journal {
		if !slices.Contains(p.journal, r) {
			p.journal = append(p.journal, r)
			m.Learned()
		}
	}
	standing := q.machine.Standing()
	p.facts.Finished = p.facts.Finished || standing.Finished
	p.tell()
	m.Heard(q.rank, a.round, standing)
}

func (p *peer) recruit() {
	for _, q := range p.peers[1:line] {
		if !p.machine.Holds(q.rank) && p.reaches(q) && !q.closure && !q.holds {
			p.log("%v %d recruits %d", p.now, p.rank, q.rank)
			q.holds = true
			return
		}
	}
}

func (p *peer) obey() {
	if p.lead != nil && p.duty != p.machine.Duty() {
		p.stop(Told)
	}
	p.duty = p.machine.Duty()
	switch duty := p.duty; {
	case duty == Cancel:
		p.end()
	case duty == Retire && p.rank > 0:
		p.log("%v %d lets go", p.now, p.rank)
		*p = peer{world: p.world, rank: p.rank, slots: p.slots, side: p.side, noRoom: p.noRoom, closure: p.closure}
	case p.lead == nil && (duty == Coordinate || duty == Collect):
		p.log("%v %d starts to %v", p.now, p.rank, duty)
		p.machine.Started(duty)
		p.lead = newCoordinator(p)
	}
}

func (p *peer) stop(why Stop) {
	p.log("%v %d stops: %d", p.now, p.rank, why)
	p.lead = nil
	p.machine.Stopped(why)
}

// end has the submitter leave its closure with some of the peers that it reaches.
func (p *peer) end() {
	p.log("%v %d ends: %+v", p.now, p.rank, p.facts)
	p.facts.Ended = true
	p.tell()
	for _, q := range p.peers {
		if p.rank == 0 && !q.holds && p.reaches(q) && p.random.IntN(2) == 0 {
			q.closure = true
		}
	}
}

type coordinator struct {
	*scheduler.Scheduler
	*peer
	began  time.Duration
	offers [peers]*offer
	joined [peers]bool
	runs   []run
}

// offer is from an executor that waits to be admitted. informed are the peers
// that knew the job to be over when it came, and have been in reach ever since.
type offer struct {
	round    Round
	informed []*peer
}

type run struct {
	task, on int
	ends     time.Duration
}

func newCoordinator(p *peer) *coordinator {
	c := &coordinator{peer: p, began: p.now,
		Scheduler: scheduler.New(scheduler.Config{Widths: []int{1}, Steps: []scheduler.Step{{}, {}}, Lease: lease, Seed: p.random.Uint64()})}
	c.Expect(true)
	for task := range tasks {
		if task < width {
			c.Add(0, false, nil)
		} else {
			c.Add(1, false, []scheduler.Dep{{On: scheduler.TaskID(task - width)}})
		}
	}
	return c
}

func (c *coordinator) step() {
	c.Advance(c.now - c.began)
	c.drain()
	if c.duty == Coordinate {
		c.Expect(c.now < c.began+2*beat)
		for _, q := range c.peers {
			c.meet(q)
		}
		c.endRuns()
		c.Tick()
		c.drain()
	}
	switch {
	case c.lead != c:
	case c.Finished():
		c.facts.Finished = true
		c.end()
		c.stop(Told)
	case c.duty == Collect:
		c.stop(Incomplete)
		c.checkLoss()
	}
}

func (c *coordinator) meet(q *peer) {
	id, o := scheduler.PeerID(q.rank), c.offers[q.rank]
	switch {
	case q.slots == 0:
	case !c.reaches(q):
		c.offers[q.rank] = nil
	case c.joined[q.rank]:
		c.Heard(id)
	case o == nil:
		c.offers[q.rank] = &offer{c.machine.Ask(), c.informers()}
	default:
		now := c.informers()
		o.informed = slices.DeleteFunc(o.informed, func(p *peer) bool { return !slices.Contains(now, p) })
		if c.machine.Admits(o.round) {
			if len(o.informed) > 0 {
				c.runsAgain(fmt.Sprintf("admits an executor without asking %d", o.informed[0].rank))
			}
			c.joined[q.rank] = true
			c.Join(id, scheduler.Offer{Slots: q.slots})
			c.Meets(id, 0)
		}
		if c.machine.Answered(o.round) {
			c.offers[q.rank] = nil
		}
	}
}

func (c *coordinator) endRuns() {
	for _, r := range slices.Clone(c.runs) {
		on, id, task := c.peers[r.on], scheduler.PeerID(r.on), scheduler.TaskID(r.task)
		if c.now < max(r.ends, c.idleUntil) || !c.reaches(on) {
			continue
		}
		c.runs = slices.DeleteFunc(c.runs, func(other run) bool { return other == r })
		if r.task >= width && !on.fetch(r.task-width) {
			c.Missing(id, task, []scheduler.TaskID{task - width})
		} else {
			on.outputs[r.task] = true
			c.Succeeded(id, task, c.resultOf(r.task))
		}
	}
}

func (p *peer) fetch(task int) bool {
	p.outputs[task] = slices.ContainsFunc(p.peers, func(q *peer) bool { return q.outputs[task] && p.reaches(q) })
	return p.outputs[task]
}

func (c *coordinator) resultOf(task int) scheduler.Result {
	return scheduler.Result{Bytes: 1, Wanted: task >= width, Took: c.takes}
}

func (c *coordinator) drain() {
	for action, ok := c.Next(); ok && c.lead == c; action, ok = c.Next() {
		task, on := int(action.Task), int(action.Peer)
		switch action.Kind {
		case scheduler.Prepare:
			c.prepare(action.Task)
		case scheduler.Assign:
			c.log("%v %d assigns task %d to %d", c.now, c.rank, task, on)
			c.checkAssign(task)
			c.runs = append(c.runs, run{task, on, c.now + c.takes})
			c.Started(action.Peer, action.Task)
		case scheduler.Cancel:
			c.runs = slices.DeleteFunc(c.runs, func(r run) bool { return r.task == task && r.on == on })
		case scheduler.Expel:
			c.joined[on], c.runs = false, slices.DeleteFunc(c.runs, func(r run) bool { return r.on == on })
		case scheduler.Accept, scheduler.Fail:
			c.journal = append(c.journal, record{task, on, action.Kind == scheduler.Fail})
		case scheduler.Collect:
			if c.noRoom {
				c.stop(NoRoom)
			} else {
				c.Collected(action.Task, c.fetch(task))
			}
		}
	}
}

func (c *coordinator) prepare(task scheduler.TaskID) {
	var inputs []scheduler.Input
	if task >= width {
		inputs = []scheduler.Input{{From: task - width, Bytes: 1}}
	}
	var holders []scheduler.PeerID
	failed := false
	for _, r := range c.journal {
		if r.task == int(task) && r.failed {
			failed = true
		} else if r.task == int(task) {
			holders = append(holders, scheduler.PeerID(r.by))
		}
	}
	switch {
	case len(holders) > 0:
		c.Reuse(task, c.resultOf(int(task)), holders, inputs)
	case failed:
		c.Reject(task)
	default:
		c.Queue(task, inputs)
	}
}
