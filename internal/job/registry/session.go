package registry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/machine/zone"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// Why a call of a [Session] can fail, beside the errors of package jobs.
var (
	ErrDependency  = errors.New("a value that the call names could not be had")
	ErrInvalidCall = errors.New("invalid request")
)

// Session makes one client's calls of a resident program. The client names its calls and values by
// numbers. It is safe for concurrent use. What it is asked takes effect with the next [Session.Flush].
type Session struct {
	r        *Registry
	ctx      context.Context
	end      context.CancelCauseFunc
	leave    func()
	running  sync.WaitGroup
	pin      *blocks.Pin
	head     planner.Bundle
	resident *planner.Resident
	// replied has a value while replies may.
	replied chan struct{}

	mu     sync.Mutex
	values map[uint64]*value
	// pinned are the values that have a pin, with or without a name.
	pinned map[*value]struct{}
	// pending are the calls that are yet to be added to the current round.
	pending []*value
	current *round
	replies []Reply
}

// Reply is news for a session's client. One field beside ID is set.
type Reply struct {
	ID      uint64
	Started bool
	// Stdout and Stderr open some of what a call has printed.
	Stdout, Stderr func() (io.ReadCloser, error)
	// Result is inline, or in the store until the next [Session.Replies].
	Result *task.File
	// Done has the call's note.
	Done   *[]byte
	Err    error
	Width  *int
	Notice string

	held *value
}

// OpenSession stores what a job of one step needs, and looks for its executors.
func (r *Registry) OpenSession(ctx context.Context, spec *jobs.Job) (_ *Session, err error) {
	if err := cmp.Or(r.checkRole(), planner.CheckResident(spec)); err != nil {
		return nil, err
	}
	s := &Session{r: r, pin: r.Store.NewPin(), replied: make(chan struct{}, 1), values: map[uint64]*value{}, pinned: map[*value]struct{}{},
		head: planner.Bundle{Open: true, Zone: zone.Read(cmp.Or(spec.TimeZone, zone.Setting())),
			Job: jobs.Job{Name: cmp.Or(spec.Name, "calls"), Scorer: spec.Scorer, Priority: spec.Priority}}}
	if ctx, s.leave, err = r.during(ctx); err != nil {
		return nil, err
	}
	s.ctx, s.end = context.WithCancelCause(ctx)
	bundle, err := planner.Pack(ctx, spec, r.sources(s.pin, false))
	if err == nil {
		s.resident, err = planner.NewResident(bundle, func(data []byte) (task.File, error) {
			return task.ReadValue(ctx, r.Store, s.pin, bytes.NewReader(data), int64(len(data)))
		})
	}
	if err == nil {
		s.mu.Lock()
		err = s.beginRound()
		s.mu.Unlock()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// End ends the session's calls and jobs. [Session.Replies] then gives the cause.
func (s *Session) End(cause error) { s.end(cause) }

// Close ends the session and waits. No other method may be running.
func (s *Session) Close() {
	s.end(nil)
	s.running.Wait()
	for v := range s.pinned {
		v.pin.Release()
	}
	s.pin.Release()
	s.leave()
}

// Put stores a value that calls may name. Its error ends the session: the ID is taken, or the content was cut short.
func (s *Session) Put(id uint64, content *io.LimitedReader) error {
	v, err := s.read(content)
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.name(id, v), err)
}

// Call asks for a call with an argument, and with the values or results of some IDs. Its error is as that of [Session.Put].
func (s *Session) Call(id uint64, names []uint64, argument *io.LimitedReader, wantResult bool) error {
	first, err := s.read(argument)
	s.mu.Lock()
	defer s.mu.Unlock()
	v := &value{call: &call{args: append(make([]*value, 0, 1+len(names)), first), wanted: wantResult}, uses: 1}
	s.use(first)
	if err := cmp.Or(err, s.name(id, v)); err != nil {
		return err
	}
	for _, name := range names {
		if arg := s.values[name]; arg != nil && arg != v {
			v.args = append(v.args, s.use(arg))
		} else {
			s.fail(v, unknownValue(name))
			return nil
		}
	}
	if first.err != nil {
		s.fail(v, first.err)
	} else {
		s.pending = append(s.pending, v)
	}
	return nil
}

// Refuse fails a call that could not be read.
func (s *Session) Refuse(id uint64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reply(Reply{ID: id, Err: err})
}

func unknownValue(id uint64) error {
	return fmt.Errorf("%w: nothing has the id %d, or it has been released", ErrInvalidCall, id)
}

// read returns a value that has failed if it cannot be stored.
func (s *Session) read(content *io.LimitedReader) (*value, error) {
	v := &value{here: true}
	if content.N > task.MaxInline {
		v.pin = s.r.Store.NewPin()
	}
	if v.file, v.err = task.ReadValue(s.ctx, s.r.Store, v.pin, content, content.N); v.err == nil {
		return v, nil
	}
	v.err = fmt.Errorf("cannot store a value: %w", v.err)
	_, err := io.CopyN(io.Discard, content, content.N)
	return v, err
}

func (s *Session) name(id uint64, v *value) error {
	if s.use(v); id == 0 || s.values[id] != nil {
		return fmt.Errorf("%w: the id %d is 0, or in use", ErrInvalidCall, id)
	}
	v.id, s.values[id] = id, v
	return nil
}

// Get asks for a call's result.
func (s *Session) Get(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch v := s.values[id]; {
	case v == nil || v.call == nil:
		s.reply(Reply{ID: id, Err: unknownValue(id)})
	case v.err != nil:
		s.reply(Reply{ID: id, Err: v.err})
	case v.here:
		s.sendResult(v)
	case !v.wanted:
		if v.wanted = true; v.round != nil {
			s.bring(v)
		}
	}
}

// Cancel ends a call, unless it has ended.
func (s *Session) Cancel(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch v := s.values[id]; {
	case v == nil || v.call == nil || v.ended:
	case v.round == nil:
		s.fail(v, errCallCancelled)
	default:
		v.cancelled = true
		nodes := []planner.Node{{ID: v.node}}
		v.round.coordinator.Withdraw(func() []planner.Node { return nodes })
	}
}

// Release gives an ID up. Its value lasts while calls need it.
func (s *Session) Release(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v := s.values[id]; v != nil {
		delete(s.values, id)
		s.drop(v)
	}
}

// AskWidth asks how many calls can run at once.
func (s *Session) AskWidth(id uint64) {
	s.running.Go(func() {
		for s.ctx.Err() == nil {
			s.mu.Lock()
			c := s.current.coordinator
			s.mu.Unlock()
			if width, err := c.Width(s.ctx); err == nil { // or else the round has given way to the next
				s.mu.Lock()
				defer s.mu.Unlock()
				s.reply(Reply{ID: id, Width: &width})
				return
			}
		}
	})
}

// Flush starts the calls that can start.
func (s *Session) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addPending()
}

func (s *Session) reply(r Reply) {
	s.replies = append(s.replies, r)
	select {
	case s.replied <- struct{}{}:
	default:
	}
}

// Replies takes back the last replies, and waits for more or for the session's end.
func (s *Session) Replies(last []Reply) ([]Reply, error) {
	s.mu.Lock()
	for _, r := range last {
		if r.held != nil {
			s.drop(r.held)
		}
	}
	s.mu.Unlock()
	select {
	case <-s.replied:
	case <-s.ctx.Done():
		return nil, context.Cause(s.ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(last)
	next := s.replies
	s.replies = last[:0]
	return next, nil
}

// Open reads a result.
func (s *Session) Open(result task.File) (io.ReadCloser, error) { return s.r.open(result) }
