package objects

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

const (
	moveTimeout = 5 * time.Minute
	// doubtLasts is how long the two sides of a move that was cut short wait for each other.
	doubtLasts   = time.Hour
	confirmEvery = 2 * time.Second
	// methodGrace is how long a running method may hold up a peer that leaves.
	methodGrace = 10 * time.Second
	// farewellWait is how long a peer that leaves waits for callers to learn where an object went.
	farewellWait = 5 * time.Second
)

// move hands an object to another peer. It needs the turn. After an error the
// object is still here, unless [object.hasLeft].
func (s *Service) move(ctx context.Context, o *object, to peer.ID) error {
	if to == s.self {
		return nil
	}
	o.lastEpoch++
	next := o.Ref
	next.Place = Place{Home: to, Epoch: o.lastEpoch, Ticket: rand.Text()}
	if err := s.offer(ctx, o, next); err != nil {
		return fmt.Errorf("it stays on %s: %w", s.nameOf(s.self), err)
	}
	s.release(o, reply{Outcome: elsewhere, Place: next.Place})

	var taken bool
	confirmed := make(chan struct{})
	s.running.Go(func() {
		taken = s.confirm(next)
		s.locked(func() { o.inDoubt, o.since = false, time.Now() })
		close(confirmed)
	})
	if !await(ctx, confirmed, searchTimeout) || !taken {
		return fmt.Errorf("it has left %s, but %s has not confirmed its arrival", s.nameOf(s.self), s.nameOf(to))
	}
	return nil
}

// offer returns once the next home holds the state.
func (s *Service) offer(ctx context.Context, o *object, next Ref) error {
	ctx, cancel := s.within(ctx, moveTimeout)
	defer cancel()
	encoded, err := o.encode()
	if err != nil {
		return err
	}
	l, answer, err := s.open(ctx, moveProtocol, next)
	if err == nil {
		defer l.Close()
		if answer.Outcome == done {
			answer, err = ask(ctx, l, encoded)
		}
	}
	if err != nil {
		return fmt.Errorf("no answer from %s: %w", s.nameOf(next.Place.Home), err)
	}
	if answer.Outcome != done {
		return errors.New(answer.Text)
	}
	return nil
}

// confirm shows the next home its ticket, and reports whether it still had the object.
func (s *Service) confirm(next Ref) bool {
	ctx, cancel := context.WithTimeout(s.ctx, doubtLasts)
	defer cancel()
	for ; ctx.Err() == nil; sleep(ctx, confirmEvery) {
		if l, answer, err := s.open(ctx, callProtocol, next); err == nil {
			l.Close()
			return answer.Outcome != absent
		}
	}
	return false
}

func (s *Service) serveMove(ctx context.Context, l line, ref Ref) {
	defer l.closeAfter(moveTimeout).Stop()
	l.conclude(verdict(s.expect(ctx, l, ref)))
}

// expect takes in an object's state, and holds it until [Service.admit] sees the ticket.
func (s *Service) expect(ctx context.Context, l line, ref Ref) (err error) {
	var o *object
	s.locked(func() { o, err = newObject(ref, s.types[ref.Type]), s.roomLocked(ref, 0) })
	if err != nil {
		return err
	}
	if ref.Place.Home != s.self {
		return errors.New("the object is meant for another peer")
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout/2)
	defer cancel()
	if s.arrivals.Acquire(ctx, 1) != nil {
		return fmt.Errorf("%s is taking in %d other objects: try again", s.nameOf(s.self), maxArrivals)
	}
	defer s.arrivals.Release(1)
	if err := wire.Write(l, verdict(nil)); err != nil {
		return err
	}
	if o.state, err = receive[state](l.in, maxState); err != nil {
		return err
	}
	o.undecoded.Store(int64(len(o.state)))
	// Decoding runs the program's code, so what a worker sends waits for a call.
	if s.Network.MaySubmit(l.peer) {
		if err := o.load(); err != nil {
			return fmt.Errorf("%s %w", s.nameOf(s.self), err)
		}
	}
	s.locked(func() {
		if err = s.roomLocked(ref, o.undecoded.Load()); err == nil {
			o.since, s.objects[ref.ID] = time.Now(), o
		}
	})
	return err
}

// Evacuate moves the objects to other peers that host their types, until ctx
// ends. Those that nobody takes stay.
func (s *Service) Evacuate(ctx context.Context) { s.evacuate(ctx, false) }

func (s *Service) evacuate(ctx context.Context, final bool) {
	var all []*object
	s.locked(func() { s.leaving, all = s.leaving+1, slices.Collect(maps.Values(s.objects)) })
	if !final {
		defer s.locked(func() { s.leaving-- })
	}
	hosts := map[string]func() []peer.ID{}
	moving := make(chan struct{}, maxArrivals)
	var each sync.WaitGroup
	for _, o := range all {
		if hosts[o.Type] == nil {
			hosts[o.Type] = sync.OnceValue(func() []peer.ID { return s.hostsOf(ctx, o.Type) })
		}
		candidates := hosts[o.Type]
		each.Go(func() {
			defer s.awaitCallers(ctx, o)
			if !s.seize(ctx, o) {
				return
			}
			defer o.yield()
			moving <- struct{}{}
			defer func() { <-moving }()
			if err := s.moveToAny(ctx, o, candidates()); err != nil {
				s.Logger.Warn("an object found no other home", "object", o.String(), "error", err)
			}
			if final && !o.hasLeft() {
				s.release(o, reply{Outcome: absent})
			}
		})
	}
	each.Wait()
}

// seize takes the turn of an object that is here or about to be.
func (s *Service) seize(ctx context.Context, o *object) bool {
	var due time.Time
	var phase phase
	s.locked(func() { due, phase = o.since.Add(answerTimeout), o.phase })
	if phase == expected && !await(ctx, o.arrived, time.Until(due)) {
		return false
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for sleep(waiting, methodGrace) {
			if cancel := o.interrupt.Load(); cancel != nil {
				(*cancel)()
			}
		}
	}()
	return o.take(ctx)
}

func (s *Service) moveToAny(ctx context.Context, o *object, hosts []peer.ID) error {
	err := errors.New("no other peer hosts its type")
	for _, i := range mathrand.Perm(len(hosts)) {
		if err = s.move(ctx, o, hosts[i]); o.hasLeft() {
			break
		}
	}
	return err
}

// awaitCallers gives the callers of an object that has left time to read its farewell.
func (s *Service) awaitCallers(ctx context.Context, o *object) {
	if !o.hasLeft() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, farewellWait)
	defer cancel()
	var sessions []*session
	s.locked(func() { sessions = slices.Collect(maps.Keys(o.sessions)) })
	for _, c := range sessions {
		await(ctx, c.ended, farewellWait)
	}
}
