package objects

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"
)

type phase uint8

const (
	expected phase = iota
	here
	left
)

// object is one stay of an object on this peer.
type object struct {
	Ref
	decode decoder
	// turn is held by whoever uses the value. Waiters get it in order.
	turn          chan struct{}
	arrived, gone chan struct{}
	// undecoded is the length of state.
	undecoded atomic.Int64
	// interrupt cancels the request that last had the turn.
	interrupt atomic.Pointer[context.CancelFunc]

	// These need the turn. The value is nil until the state is decoded.
	value     instance
	state     state
	lastEpoch uint64

	// These need the service's lock.
	phase phase
	since time.Time
	// inDoubt is set until the next home has confirmed the move.
	inDoubt bool
	// farewell is fixed once gone is closed.
	farewell reply
	// sessions are the open streams, and whether each has carried a request.
	sessions map[*session]bool
}

func newObject(ref Ref, decode decoder) *object {
	return &object{Ref: ref, decode: decode, lastEpoch: ref.Place.Epoch, since: time.Now(), sessions: map[*session]bool{},
		turn: make(chan struct{}, 1), arrived: make(chan struct{}), gone: make(chan struct{})}
}

// take reports whether it got the turn before ctx ended or the object left.
func (o *object) take(ctx context.Context) bool {
	select {
	case o.turn <- struct{}{}:
		if ctx.Err() == nil && !o.hasLeft() {
			return true
		}
		o.yield()
	case <-o.gone:
	case <-ctx.Done():
	}
	return false
}

func (o *object) yield() { <-o.turn }

func (o *object) hasLeft() bool {
	select {
	case <-o.gone:
		return true
	default:
		return false
	}
}

func (o *object) load() error {
	if o.value != nil {
		return nil
	}
	if _, err := shield(func() (err error) {
		o.value, err = o.decode(o.state)
		return err
	}); err != nil {
		return fmt.Errorf("cannot decode the state: %w", err)
	}
	o.state = nil
	o.undecoded.Store(0)
	return nil
}

func (o *object) encode() (state, error) {
	encoded := o.state
	if o.value != nil {
		if _, err := shield(func() (err error) {
			encoded, err = o.value.encode()
			return err
		}); err != nil {
			return nil, fmt.Errorf("cannot encode the state: %w", err)
		}
	}
	return encoded, encoded.check()
}

// shield runs the program's own code, and turns a panic into an error.
func shield(run func() error) (stack string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			stack, err = string(debug.Stack()), fmt.Errorf("panic: %v", cause)
		}
	}()
	return "", run()
}

// roomLocked says why this peer cannot take an object.
func (s *Service) roomLocked(ref Ref, size int64) error {
	held := 0
	for id, o := range s.objects {
		if o.phase == expected && time.Since(o.since) > doubtLasts {
			delete(s.objects, id)
		} else if o.phase != left && id != ref.ID {
			held, size = held+1, size+o.undecoded.Load()
		}
	}
	switch old := s.objects[ref.ID]; {
	case s.leaving > 0:
		return fmt.Errorf("%s is leaving", s.nameOf(s.self))
	case s.types[ref.Type] == nil:
		return fmt.Errorf("%s does not host the type %q: call its Host method there", s.nameOf(s.self), ref.Type)
	case old != nil && (old.phase == here || old.Place.Epoch >= ref.Place.Epoch):
		return fmt.Errorf("%s knows of a later move", s.nameOf(s.self))
	case held >= maxObjects:
		return fmt.Errorf("%s has reached its limit of %d objects", s.nameOf(s.self), maxObjects)
	case size > maxUndecoded:
		return fmt.Errorf("%s has reached its limit of %d MiB of states that are not in use yet", s.nameOf(s.self), maxUndecoded>>20)
	}
	return nil
}

// settleLocked makes this peer an object's home.
func (s *Service) settleLocked(o *object) {
	o.phase = here
	close(o.arrived)
	for _, key := range o.keys() {
		s.directory.Provide(key)
	}
}

// release ends an object's stay. It needs the turn.
func (s *Service) release(o *object, farewell reply) {
	o.value, o.state = nil, nil
	s.mu.Lock()
	defer s.mu.Unlock()
	o.phase, o.since, o.farewell, o.inDoubt = left, time.Now(), farewell, farewell.Outcome == elsewhere
	close(o.gone)
	for _, key := range o.keys() {
		s.directory.Withdraw(key)
	}
	var former []*object
	for _, other := range s.objects {
		if other.phase == left {
			former = append(former, other)
		}
	}
	if len(former) > maxRemembered {
		delete(s.objects, slices.MinFunc(former, func(a, b *object) int { return a.since.Compare(b.since) }).ID)
	}
}
