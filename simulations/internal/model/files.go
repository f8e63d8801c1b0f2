package model

import (
	"slices"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/simulations/internal/outcome"
)

// giveUp is how long a fetch waits for holders that have gone silent.
const giveUp = 10 * time.Second

// file is a task's output or checkpoint, or its input from the submitter.
type file struct {
	size                     int64
	intermediate, checkpoint bool
	// submitter is that of its job.
	submitter *peer
	// replicas are in the order in which their peers asked. Each fetches from an
	// earlier one, so none waits for another in a circle.
	replicas []*replica
}

// replica is a file on one peer, where it outlasts a restart once it is whole.
type replica struct {
	peer    *peer
	whole   bool
	waiting []func(ok bool)
}

// inline reports whether the file rides in messages, so that nobody fetches or loses it.
func (f *file) inline() bool { return f.size <= task.MaxInline }

func (f *file) on(p *peer) *replica {
	for _, r := range f.replicas {
		if r.peer == p {
			return r
		}
	}
	return nil
}

func (f *file) put(p *peer) {
	if r := f.on(p); r != nil {
		r.settle(true)
	} else {
		f.replicas = append(f.replicas, &replica{peer: p, whole: true})
	}
}

func (r *replica) await(done func(ok bool)) {
	if r.whole {
		done(true)
	} else {
		r.waiting = append(r.waiting, done)
	}
}

func (r *replica) settle(ok bool) {
	waiting := r.waiting
	r.whole, r.waiting = ok, nil
	for _, done := range waiting {
		done(ok)
	}
}

// fetch brings a file to a peer that is on.
func (m *model) fetch(f *file, to *peer, done func(ok bool)) {
	if f.inline() {
		done(true)
		return
	}
	r := f.on(to)
	if r == nil {
		r = &replica{peer: to}
		f.replicas = append(f.replicas, r)
		to.fetching = append(to.fetching, fetching{f, r})
		m.pull(fetching{f, r}, true)
	}
	r.await(done)
}

type fetching struct {
	*file
	*replica
}

// pull takes the file from the best source that there is, and from the next if that goes off.
func (m *model) pull(f fetching, patient bool) {
	source := m.sourceFor(f)
	switch {
	case f.whole || f.on(f.peer) != f.replica: // the peer made it meanwhile, or went off
		f.peer.fetching = without(f.peer.fetching, f)
	case source != nil:
		arrived := func(ok bool) {
			if ok {
				m.endFetch(f, true)
			} else {
				m.after(0, func() { m.pull(f, true) })
			}
		}
		m.move(f.file, source.peer, f.peer, func(ok bool) {
			if ok && f.on(source.peer) == source {
				source.await(arrived) // a source passes on what it is still fetching
			} else {
				arrived(false)
			}
		})
	case patient:
		m.after(giveUp, func() { m.pull(f, false) })
	default:
		m.endFetch(f, false)
	}
}

func (m *model) endFetch(f fetching, ok bool) {
	if f.peer.fetching = without(f.peer.fetching, f); f.whole || f.on(f.peer) != f.replica {
		return
	}
	if !ok {
		f.replicas = without(f.replicas, f.replica)
	}
	f.settle(ok)
}

// sourceFor prefers the fetcher's own site and then the latest in line, so that
// a file crosses into a site once and each peer uploads about one copy.
func (m *model) sourceFor(f fetching) (best *replica) {
	if m.policy == outcome.Master && f.peer != f.submitter {
		return f.on(f.submitter)
	}
	earlier := false
	for _, r := range slices.Backward(f.replicas) {
		switch {
		case r == f.replica:
			earlier = true
		case !r.peer.on || !earlier && !r.whole:
		case r.peer.Site == f.peer.Site:
			return r
		case best == nil:
			best = r
		}
	}
	return best
}

// fetchAll fetches files, a few at a time, for as long as they are wanted. It reports those that it could not get.
func (m *model) fetchAll(files []*file, to *peer, wanted func() bool, done func(missing []int)) {
	var missing []int
	next, pending, starting := 0, 0, false
	var start func()
	start = func() {
		if starting || !wanted() {
			return
		}
		for starting = true; next < len(files) && pending < fetchesAtOnce; next++ {
			index := next
			pending++
			m.fetch(files[index], to, func(ok bool) {
				if pending--; !ok {
					missing = append(missing, index)
				}
				start()
			})
		}
		if starting = false; pending == 0 {
			done(missing)
		}
	}
	start()
}
