package scheduler

import (
	"slices"
	"time"
)

// link is a stream. Messages wait in it while either end is frozen or cut off.
type link struct {
	up     []func(*coordinator)
	down   []func(*worker)
	broken bool
}

type worker struct {
	// strict and full are its sandbox, if it tells.
	strict, full bool
	*world
	id    PeerID
	slots int
	// These faults last until the given times.
	off, frozen, cut, busy, tears time.Duration
	leaving, lies, fails          bool
	paused                        bool
	// shared makes it tell of other jobs and invite tasks, with no regard for the truth.
	shared bool

	store    map[Digest]bool
	link     *link
	jobs     []*job
	copies   []*fetch
	receipts []receipt
	made     []restart
}

type job struct {
	spec
	fetches    []*fetch
	started    bool
	left, took time.Duration
	// waitsUntil is set while it has given up its slots.
	waitsUntil time.Duration
	// from is the checkpoint that it goes on from, and ran how long it has since.
	from        restart
	ran         time.Duration
	suspendedOn *link
}

// fetch succeeds if a holder has the data and can be reached. It fails at once
// if all of them say no, and after a while if one is silent.
type fetch struct {
	output      Digest
	from        []PeerID
	due, giveUp time.Duration
	done        func(ok bool)
	cancelled   bool
	// also is a further store that has no faults.
	also map[Digest]bool
}

func (w *world) newFetch(output Digest, from []PeerID, done func(ok bool)) *fetch {
	return &fetch{output: output, from: from, done: done,
		due: w.now + beat*time.Duration(w.random.IntN(8)), giveUp: w.now + time.Second*time.Duration(2+w.random.IntN(14))}
}

func (f *fetch) step(w *world, by *worker, store map[Digest]bool) {
	if f.cancelled || w.now < f.due {
		return
	}
	silent := false
	if f.also[f.output] {
		store[f.output] = true
	}
	for _, id := range f.from {
		if holder := w.workers[id]; !holder.reaches(by) || w.now < holder.frozen || w.now < holder.off {
			silent = true
		} else if holder.store[f.output] {
			store[f.output] = true
		}
	}
	if store[f.output] || !silent || w.now >= f.giveUp {
		f.cancelled = true
		f.done(store[f.output])
	}
}

// reaches reports whether both are on the same side of the partition. Nil is the coordinator.
func (p *worker) reaches(other *worker) bool {
	return p.now < p.cut == (other != nil && p.now < other.cut)
}

func (p *worker) tell(message func(*coordinator)) {
	if p.link != nil {
		p.link.up = append(p.link.up, message)
	}
}

// report tells the coordinator about a task, if it still knows the key.
func (p *worker) report(key Digest, event func(c *coordinator, t *planned)) {
	p.tell(func(c *coordinator) {
		if t := c.byKey[key]; t != nil {
			event(c, t)
		}
	})
}

func (p *worker) hearCall(c *coordinator) {
	if p.link != nil && !p.link.broken || p.leaving || p.now < p.off || p.now < p.frozen || !p.reaches(nil) {
		return
	}
	c.part(p.id)
	l := &link{}
	p.link, c.links[p.id], p.paused = l, l, p.now < p.busy
	p.jobs = slices.DeleteFunc(p.jobs, func(j *job) bool { return !j.started })
	var running []Digest
	for _, j := range p.jobs {
		running = append(running, j.key)
	}
	p.tell(func(c *coordinator) { c.join(p, l, running) })
	for _, j := range p.jobs {
		if j.waitsUntil > 0 {
			p.report(j.key, func(c *coordinator, t *planned) { c.Waiting(p.id, t.id) })
		}
	}
	for _, r := range p.receipts[max(len(p.receipts)-4, 0):] {
		p.tell(func(c *coordinator) { c.succeeded(r) })
	}
	for _, r := range p.made[max(len(p.made)-2, 0):] {
		p.tell(func(c *coordinator) { c.checkpointed(r) })
	}
}

// crash switches the peer off. Its stream breaks only if its system lives to say so.
func (p *worker) crash(until time.Duration, loud, wiped bool) {
	if p.link != nil && loud {
		p.link.broken = true
	}
	if wiped {
		clear(p.store)
	}
	p.off, p.link, p.jobs, p.copies, p.receipts, p.leaving = until, nil, nil, nil, nil, false
}

func (p *worker) leave() {
	for _, j := range p.jobs {
		p.save(j)
	}
	p.leaving, p.jobs = true, nil
	p.tell(func(c *coordinator) { c.Leaving(p.id) })
}

func (p *worker) step() {
	if p.now < p.off || p.now < p.frozen {
		return
	}
	if p.leaving && (p.link == nil || p.link.broken) {
		p.crash(p.now+20*time.Second, true, true)
		return
	}
	for l := p.link; l != nil && !l.broken && p.reaches(nil) && len(l.down) > 0 && p.random.IntN(8) > 0; {
		message := l.down[0]
		l.down = l.down[1:]
		message(p)
	}
	if busy := p.now < p.busy; busy != p.paused {
		p.paused = busy
		p.tell(func(c *coordinator) { c.SetBusy(p.id, busy) })
	}
	if p.now%time.Second == 0 {
		p.tell(func(*coordinator) {})
		if p.shared {
			others, need, room := p.random.IntN(2*p.slots), p.random.IntN(2), p.random.IntN(2*p.slots)
			p.tell(func(c *coordinator) {
				c.SetLoad(p.id, others, []Room{{need, room}})
				c.Invited(p.id, room%2)
			})
		}
	}
	for _, f := range p.copies {
		f.step(p.world, p, p.store)
	}
	p.work()
}

func (p *worker) work() {
	free := p.slots
	for _, j := range p.jobs {
		if j.started && j.waitsUntil == 0 {
			free -= 1 + p.recipes[j.step].Need
		}
	}
	for _, j := range slices.Clone(p.jobs) {
		ready := true
		for _, f := range j.fetches {
			f.step(p.world, p, p.store)
			ready = ready && f.cancelled
		}
		width := 1 + p.recipes[j.step].Need
		switch {
		case !slices.Contains(p.jobs, j):
		case p.paused && p.suspend(j):
		case p.paused:
			p.save(j)
			p.giveBack(j.key, true)
		case j.waitsUntil > 0:
			if p.now >= j.waitsUntil && free >= width {
				j.waitsUntil, free = 0, free-width
				p.report(j.key, func(c *coordinator, t *planned) { c.Resumed(p.id, t.id) })
			}
		case j.started && p.recipes[j.step].nests && p.random.IntN(int(j.took/beat)+2) == 0:
			j.waitsUntil = p.now + beat<<p.random.IntN(6)
			p.report(j.key, func(c *coordinator, t *planned) { c.Waiting(p.id, t.id) })
		case j.started:
			if j.left, j.ran, j.suspendedOn = j.left-beat, j.ran+beat, nil; j.left <= 0 {
				p.finish(j)
			} else if j.ran%saveEvery == 0 {
				p.save(j)
			}
		case ready && free >= width && j.from.torn:
			p.jobs = without(p.jobs, j)
			p.reportFailureOn(j, "torn checkpoint", func(s *Scheduler, id PeerID, task TaskID) { s.failed(id, task, p.strict) })
		case ready && free >= width:
			j.started, free = true, free-width
			p.report(j.key, func(c *coordinator, t *planned) { c.Started(p.id, t.id) })
		}
	}
}

func (p *worker) assign(s spec, sources map[Digest][]PeerID, resume func(*worker, *job)) {
	if p.leaving || slices.ContainsFunc(p.jobs, func(j *job) bool { return j.key == s.key }) {
		return
	}
	takes := time.Duration(float64(p.recipes[s.step].takes) * (0.5 + p.random.ExpFloat64()/2))
	if p.fails {
		takes = beat
	}
	j := &job{spec: s, left: takes, took: takes}
	for _, input := range s.inputs {
		j.fetches = append(j.fetches, p.newFetch(input, sources[input], func(ok bool) {
			if !ok && slices.Contains(p.jobs, j) {
				p.jobs = without(p.jobs, j)
				p.report(s.key, func(c *coordinator, t *planned) { c.missing(p.id, t, input) })
			}
		}))
	}
	resume(p, j)
	p.jobs = append(p.jobs, j)
}

func (p *worker) finish(j *job) {
	p.jobs = without(p.jobs, j)
	recipe := p.recipes[j.step]
	if p.fails || recipe.dooms(j.item) || p.strict && recipe.refused && j.item%3 == 1 {
		if recipe.nests && !p.fails {
			p.report(j.key, func(c *coordinator, t *planned) { c.Final(p.id, t.id) })
		}
		p.report(j.key, func(c *coordinator, t *planned) {
			c.noteFailure(p.id, t)
			c.failed(p.id, t.id, p.strict)
		})
		return
	}
	r := receipt{key: j.key, output: digestOf(j.key), by: p.id, took: j.took}
	if recipe.random {
		r.output = digestOf(j.key, p.random.Uint64())
	}
	if p.lies {
		r.output = digestOf(j.key, "wrong", p.id)
	} else {
		p.honest[r.output] = j.key
	}
	p.store[r.output], p.receipts = true, append(p.receipts, r)
	p.tell(func(c *coordinator) { c.succeeded(r) })
}

func (p *worker) giveBack(key Digest, evenIfStarted bool) {
	if i := slices.IndexFunc(p.jobs, func(j *job) bool { return j.key == key && (evenIfStarted || !j.started) }); i >= 0 {
		p.jobs = slices.Delete(p.jobs, i, i+1)
		p.report(key, func(c *coordinator, t *planned) { c.Returned(p.id, t.id) })
	}
}

func (p *worker) keep(key, output Digest, holders []PeerID) {
	p.copies = append(p.copies, p.newFetch(output, holders, func(ok bool) {
		p.report(key, func(c *coordinator, t *planned) { c.Copied(p.id, t.id, ok) })
	}))
}

// release evicts at once half the time, as a peer with a nearly full disk would.
func (p *worker) release(output Digest) {
	if p.random.IntN(2) == 0 {
		delete(p.store, output)
	}
}
