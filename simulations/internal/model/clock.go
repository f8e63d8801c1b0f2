package model

import (
	"container/heap"
	"time"
)

// clock runs events in the order of their times, and those of one instant in the order given.
type clock struct {
	now    time.Duration
	events agenda[time.Duration, func()]
}

func (c *clock) after(delay time.Duration, event func()) *entry[time.Duration, func()] {
	return c.events.add(c.now+delay, event)
}

// advance moves to the next event and returns it.
func (c *clock) advance() func() {
	next := c.events.first()
	c.events.remove(next)
	c.now = next.due
	return next.item
}

// agenda holds items by when they are due, in time or in bytes.
type agenda[K time.Duration | float64, T any] struct {
	entries entries[K, T]
	added   uint64
}

type entry[K time.Duration | float64, T any] struct {
	due   K
	item  T
	order uint64
	// place is -1 once the entry is removed.
	place int
}

func (a *agenda[K, T]) len() int            { return len(a.entries) }
func (a *agenda[K, T]) first() *entry[K, T] { return a.entries[0] }

func (a *agenda[K, T]) add(due K, item T) *entry[K, T] {
	a.added++
	e := &entry[K, T]{due: due, item: item, order: a.added, place: a.len()}
	heap.Push(&a.entries, e)
	return e
}

func (a *agenda[K, T]) remove(e *entry[K, T]) {
	if e != nil && e.place >= 0 {
		heap.Remove(&a.entries, e.place)
		e.place = -1
	}
}

// entries is a [heap.Interface].
type entries[K time.Duration | float64, T any] []*entry[K, T]

func (h entries[K, T]) Len() int { return len(h) }

func (h entries[K, T]) Less(i, j int) bool {
	return h[i].due < h[j].due || h[i].due == h[j].due && h[i].order < h[j].order
}

func (h entries[K, T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *entries[K, T]) Push(e any) { *h = append(*h, e.(*entry[K, T])) }

func (h *entries[K, T]) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
