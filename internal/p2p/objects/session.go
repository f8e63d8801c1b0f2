package objects

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// session is the home's end of one caller's stream to one object.
type session struct {
	line
	service *Service
	object  *object
	hangUp  context.CancelFunc
	// queue is closed when the stream ends.
	queue chan *queued
	ended chan struct{}
}

type queued struct {
	request
	ctx    context.Context
	cancel context.CancelFunc
	// refusal is set if the request was only given a place in the order.
	refusal error
}

// runningKey finds, in a method's context, the ID of its object.
type runningKey struct{}

// admit attaches a session to its object and returns the greeting, or else a farewell.
func (s *Service) admit(c *session, ref Ref) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.objects[ref.ID]
	if o != nil && o.phase == expected && o.Place == ref.Place {
		s.settleLocked(o)
	}
	switch {
	case o == nil || o.phase == expected:
		return reply{Outcome: absent}
	case o.phase == left:
		return o.farewell
	}
	c.object, o.sessions[c] = o, false
	return reply{Outcome: done, Place: o.Place}
}

func (s *Service) serveCalls(ctx context.Context, l line, ref Ref) {
	ctx, hangUp := context.WithCancel(context.WithValue(ctx, runningKey{}, ref.ID))
	defer hangUp()
	context.AfterFunc(ctx, func() { l.Close() })
	c := &session{line: l, service: s, hangUp: hangUp, queue: make(chan *queued, window), ended: make(chan struct{})}
	greeting := s.admit(c, ref)
	if greeting.Outcome != done {
		l.conclude(greeting)
		return
	}
	s.running.Go(func() { c.read(ctx) })
	defer c.end()
	if wire.Write(l, greeting) != nil {
		return
	}
	if farewell, ok := c.answer(); ok && wire.Write(l, farewell) == nil {
		sleep(ctx, idleTimeout) // the caller hangs up once it has read everything
	}
}

func (c *session) end() {
	c.hangUp()
	for q := range c.queue {
		c.discard(q)
	}
	c.service.locked(func() { delete(c.object.sessions, c) })
	close(c.ended)
}

// read runs ahead of the calls, so that it sees cancellations and the stream's end.
func (c *session) read(ctx context.Context) {
	defer close(c.queue)
	defer c.hangUp()
	var cancels [window]context.CancelFunc
	for count := uint64(0); ; {
		r, err := receive[request](c.in, maxValue)
		if err != nil {
			return
		}
		if r.Verb == verbCancel {
			if r.Number > 0 && r.Number <= count && count-r.Number < window {
				cancels[r.Number%window]()
			}
			continue
		}
		if count++; count == 1 {
			c.supersede()
		}
		if len(c.queue) == window {
			return
		}
		q := &queued{request: r}
		q.ctx, q.cancel = context.WithCancel(ctx)
		cancels[count%window] = q.cancel
		if q.refusal = c.reserve(r); q.refusal != nil {
			q.Value = nil
		}
		c.queue <- q
	}
}

// supersede ends the stream that the caller has given up, whose calls might otherwise run after later ones.
func (c *session) supersede() {
	c.service.locked(func() {
		for old, used := range c.object.sessions {
			if used && old.peer == c.peer {
				old.hangUp()
			}
		}
		c.object.sessions[c] = true
	})
}

func (c *session) reserve(r request) error {
	s := c.service
	if c.peer != s.self && !s.Network.MaySubmit(c.peer) {
		return errors.New("a worker may not use objects on other peers: join with a token from `peer invite --role member`")
	}
	if !s.backlog.TryAcquire(r.weight()) {
		return fmt.Errorf("%s has reached its limit of %d MiB of waiting calls", s.nameOf(s.self), maxBacklog>>20)
	}
	return nil
}

func (c *session) discard(q *queued) {
	q.cancel()
	if q.refusal == nil {
		c.service.backlog.Release(q.weight())
	}
}

// answer replies to requests until there is a farewell to send, or the stream ends.
func (c *session) answer() (farewell reply, ok bool) {
	o := c.object
	idle := time.NewTimer(idleTimeout)
	defer idle.Stop()
	for ; ; idle.Reset(idleTimeout) {
		select {
		case q, open := <-c.queue:
			if !open {
				return reply{}, false
			}
			r := c.perform(q)
			if r.Outcome >= elsewhere {
				return r, true
			}
			if wire.Write(c, r) != nil {
				return reply{}, false
			}
		case <-o.gone:
			return o.farewell, true
		case <-idle.C:
			return reply{Outcome: elsewhere, Place: o.Place}, true
		}
	}
}

func (c *session) perform(q *queued) reply {
	defer c.discard(q)
	s, o := c.service, c.object
	if q.refusal != nil {
		return verdict(q.refusal)
	}
	if !o.take(q.ctx) {
		if o.hasLeft() {
			return o.farewell
		}
		return verdict(q.ctx.Err())
	}
	defer o.yield()
	o.interrupt.Store(&q.cancel)
	switch q.Verb {
	case verbMove:
		return verdict(s.move(q.ctx, o, q.To))
	case verbRemove:
		s.release(o, reply{Outcome: removed})
		return verdict(nil)
	}
	if err := o.load(); err != nil {
		return verdict(fmt.Errorf("%s %w; move the object to another peer", s.nameOf(s.self), err))
	}
	var result []byte
	stack, err := shield(func() (err error) {
		if result, err = o.value.call(q.ctx, q.Method, q.Value); err != nil {
			return errors.New(err.Error()) // Error is the program's code too
		}
		return checkSize("result", result, maxValue)
	})
	if err != nil {
		return reply{Outcome: failed, Text: clip(err.Error()), Stack: clip(stack)}
	}
	return reply{Outcome: done, Value: result}
}
