package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// This file gives the world checkpoints. Its coordinator keeps its own account
// of them, from the messages alone, and holds the scheduler's actions to that.

const saveEvery = 4 * beat

// restart is a checkpoint as its maker sends it.
type restart struct {
	name, key    Digest
	by           PeerID
	worked       time.Duration
	inline, torn bool
}

// account is what a coordinator has heard of a checkpoint that is not discarded.
type account struct {
	restart
	id   CheckpointID
	task *planned
	// pins has the stream on which each holder said so, until it is released.
	pins map[PeerID]*link
	// copied is set once a second place has had it, and safe if the first was still there.
	stored, copied, safe bool
	// failed is set once a run has failed on it or lacked it, and refused once a transfer has failed.
	failed, refused bool
	// wasSound is set if it was sound when its holders were released.
	wasSound bool
}

type savedLine struct {
	restart
	holders []PeerID
}

func (p *worker) save(j *job) {
	if !p.recipes[j.step].saves || !j.started || j.ran == 0 {
		return
	}
	r := restart{name: digestOf(j.key, p.random.Uint64()), key: j.key, by: p.id, worked: j.from.worked + j.ran,
		inline: p.recipes[j.step].inline, torn: p.now < p.tears}
	p.store[r.name], p.made = true, append(p.made, r)
	p.tell(func(c *coordinator) { c.checkpointed(r) })
}

func (p *worker) resume(j *job, from restart, sources []PeerID) {
	if from.key != j.key {
		panic("a task was sent another's checkpoint")
	}
	if j.from, j.left = from, max(j.left-from.worked, beat); from.inline {
		return
	}
	j.fetches = append(j.fetches, p.newFetch(from.name, sources, func(ok bool) {
		if !ok && slices.Contains(p.jobs, j) {
			p.jobs = without(p.jobs, j)
			p.reportFailureOn(j, "lost checkpoint", (*Scheduler).CheckpointMissing)
		}
	}))
	j.fetches[len(j.fetches)-1].also = p.lead.collected
}

func (p *worker) reportFailureOn(j *job, what string, event func(*Scheduler, PeerID, TaskID)) {
	p.met[what]++
	p.report(j.key, func(c *coordinator, t *planned) {
		c.noteFailure(p.id, t)
		event(c.Scheduler, p.id, t.id)
	})
}

// noteFailure asks the scheduler what the run started from, since that may have cancelled it and begun another there.
func (c *coordinator) noteFailure(id PeerID, t *planned) {
	if r := c.tasks[t.id].runOn(c.peer(id)); r != nil && r.from != nil {
		c.accounts[r.from.id].failed = true
	}
}

// suspend keeps a started task that has no checkpoints, on some peers.
func (p *worker) suspend(j *job) bool {
	if !j.started || p.recipes[j.step].saves || p.id%2 == 0 {
		return false
	}
	if j.suspendedOn != p.link {
		j.suspendedOn = p.link
		p.met["suspended task"]++
		p.report(j.key, func(c *coordinator, t *planned) { c.Suspended(p.id, t.id) })
	}
	return true
}

func (c *coordinator) open(t *planned, r restart) *account {
	for _, a := range t.accounts {
		if a.name == r.name {
			return a
		}
	}
	a := &account{restart: r, id: CheckpointID(len(c.accounts) + 1), task: t, pins: map[PeerID]*link{}, copied: r.inline, safe: r.inline}
	c.accounts[a.id], t.accounts = a, append(t.accounts, a)
	if len(t.accounts) > 16 {
		panic("checkpoints pile up")
	}
	return a
}

func (a *account) checkpoint() Checkpoint {
	if a.inline {
		return Checkpoint{ID: a.id, Worked: a.worked}
	}
	return Checkpoint{ID: a.id, Worked: a.worked, Bytes: bulk}
}

func (c *coordinator) checkpointed(r restart) {
	if t := c.byKey[r.key]; t != nil {
		if slices.ContainsFunc(t.accounts, func(a *account) bool { return a.worked > r.worked }) {
			c.met["late checkpoint"]++
		}
		a := c.open(t, r)
		a.pins[r.by] = c.links[r.by]
		c.Checkpointed(r.by, t.id, a.checkpoint())
	}
}

func (c *coordinator) recover(t *planned) {
	for _, line := range c.savedLines[t.key] {
		a := c.open(t, line.restart)
		a.copied = true
		c.Recover(t.id, a.checkpoint(), line.by, line.holders)
	}
}

func (c *coordinator) writeCheckpoints() {
	for key, t := range c.byKey {
		var lines []savedLine
		for _, kept := range c.Checkpoints(t.id) {
			lines = append(lines, savedLine{c.accounts[kept.ID].restart, kept.Holders})
		}
		c.savedLines[key] = lines
	}
}

// holders are those that the coordinator has no reason to doubt.
func (c *coordinator) holders(a *account) (ids []PeerID) {
	for _, id := range slices.Sorted(maps.Keys(a.pins)) {
		if l := a.pins[id]; l == c.links[id] && l != nil && !l.broken {
			ids = append(ids, id)
		}
	}
	return ids
}

func (c *coordinator) sound(a *account) bool {
	return !a.failed && (a.inline || a.stored || len(c.holders(a)) > 0)
}

func (c *coordinator) sourcesOf(a *account) []PeerID {
	for _, kept := range c.Checkpoints(a.task.id) {
		if kept.ID == a.id {
			return slices.Concat(kept.Holders, kept.Coming)
		}
	}
	return nil
}

func (c *coordinator) underWay(t *planned) bool {
	return c.Phase(t.id) >= Parked && c.Phase(t.id) <= Running
}

// startingPoint checks that a run loses no work that it need not, and returns what its peer must do.
func (c *coordinator) startingPoint(t *planned, id CheckpointID) func(*worker, *job) {
	from := c.accounts[id]
	for _, a := range t.accounts {
		if c.sound(a) && (from == nil || a.worked > from.worked) && c.underWay(t) {
			panic(fmt.Sprintf("task %d starts from checkpoint %d, and %d is further", t.id, id, a.id))
		}
	}
	if from == nil {
		return func(*worker, *job) {}
	}
	c.met["resumption"]++
	sources := c.sourcesOf(from)
	return func(p *worker, j *job) { p.resume(j, from.restart, sources) }
}

func (c *coordinator) actOnCheckpoint(action Action, t *planned) {
	a, to := c.accounts[action.Checkpoint], action.Peer
	arrived := func(ok bool) {
		a.copied, a.refused = a.copied || ok, a.refused || !ok
		staying := slices.DeleteFunc(c.holders(a), func(id PeerID) bool { return c.peer(id).presence != present })
		a.safe = a.safe || a.stored || len(staying) > 1
	}
	switch action.Kind {
	case CopyCheckpoint:
		sources := without(c.sourcesOf(a), to)
		c.send(to, func(p *worker) {
			p.copies = append(p.copies, p.newFetch(a.name, sources, func(ok bool) {
				p.tell(func(heard *coordinator) {
					if heard != c || !slices.Contains(t.accounts, a) {
						return
					}
					if ok {
						a.pins[to] = c.links[to]
					}
					arrived(ok)
					c.CheckpointCopied(to, t.id, a.id, ok)
				})
			}))
		})
	case CollectCheckpoint:
		c.fetches = append(c.fetches, c.newFetch(a.name, c.sourcesOf(a), func(ok bool) {
			a.stored = ok && c.underWay(t)
			arrived(ok)
			c.CheckpointCollected(t.id, a.id, ok)
		}))
	case ReleaseCheckpoint:
		a.wasSound = a.wasSound || c.sound(a)
		delete(a.pins, to)
		c.send(to, func(p *worker) { p.release(a.name) })
	case Discard:
		t.accounts = without(t.accounts, a)
		newer := slices.DeleteFunc(slices.Clone(t.accounts), func(other *account) bool { return other.worked < a.worked || !other.copied })
		if a.safe && !a.failed && (a.wasSound || c.sound(a)) && len(newer) < generations && c.underWay(t) && t.accepted == nil {
			panic(fmt.Sprintf("checkpoint %d goes before two newer ones are off their machine", a.id))
		}
		for _, id := range c.holders(a) {
			if c.peer(id).presence == present {
				panic(fmt.Sprintf("checkpoint %d stays pinned on peer %d", a.id, id))
			}
		}
	}
}

// checkDismissal makes sure that a leaving peer takes no task's last checkpoint with it, unless that could not be moved.
func (c *coordinator) checkDismissal(id PeerID) {
	for _, t := range c.nodes {
		var last *account
		for _, a := range t.accounts {
			if c.sound(a) && (last == nil || a.worked >= last.worked) {
				last = a
			}
		}
		if last != nil && !last.copied && !last.refused && c.underWay(t) && slices.Equal(c.holders(last), []PeerID{id}) &&
			c.tasks[t.id].restartPoint().id == last.id {
			panic(fmt.Sprintf("peer %d is dismissed with the only copy of checkpoint %d", id, last.id))
		}
	}
}
