package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

// Sequence is a set of calls that run as one. Calls take each other's results
// by [Handle], and those that need nothing of each other run at once. A result
// goes from the peer that made it to the peers that need it, and comes back
// only if it is wanted. One goroutine builds a sequence, and runs it once.
type Sequence struct {
	node    *Node
	calls   []*call
	started bool
	// failure is the first, and ends the other calls.
	failure atomic.Pointer[error]
	done    chan struct{}
}

// call is one call of a sequence.
type call struct {
	sequence *Sequence
	place    int
	in       any
	lookUp   func(context.Context) (_ *planner.Routine, forget func(), _ error)
	progress func(jobs.TaskReport)
	// result is nil unless the call is wanted.
	result result

	forget  func()
	planned planner.Call
	// returned is the argument that result takes, or -1. exports are where others are written.
	returned int
	exports  map[int]*destination
	answer   *registry.Answer
}

// result is a future whose type a call does not know.
type result interface {
	takesValue() bool
	// take decodes the value, which nobody sees before settle.
	take(text string, kind jobs.Type) error
	settle(err error)
}

// Handle stands for a call in a sequence. As an argument it is the call's
// "result", or else its only output.
type Handle[T any] struct{ call *call }

// Output stands for one output of a call in a sequence.
type Output struct {
	call *call
	name string
}

// Output names one of the call's outputs, for a later call's argument.
func (h *Handle[T]) Output(name string) Output { return Output{h.call, name} }

func (h *Handle[T]) output() Output { return Output{call: h.call} }

// Want has the call's value come back. It must come before [Sequence.Run].
func (h *Handle[T]) Want() *Future[T] {
	if wanted, ok := h.call.result.(typedResult[T]); ok {
		return wanted.Future
	}
	wanted := typedResult[T]{newFuture[T]()}
	if h.call.sequence.started {
		wanted.settle(errors.New("a result was wanted after its sequence had started"))
	} else {
		h.call.result = wanted
	}
	return wanted.Future
}

type typedResult[T any] struct{ *Future[T] }

func (typedResult[T]) takesValue() bool { return reflect.TypeFor[T]() != reflect.TypeFor[struct{}]() }

func (r typedResult[T]) take(text string, kind jobs.Type) error {
	if err := decode(text, kind, reflect.ValueOf(&r.value).Elem()); err != nil {
		return fmt.Errorf("the result does not fit a %T: %w", r.value, err)
	}
	return nil
}

func (r typedResult[T]) settle(err error) {
	var value T
	if err == nil {
		value = r.value
	}
	r.resolve(value, err)
}

// Sequence returns an empty sequence, for [Func.Add].
func (n *Node) Sequence() *Sequence { return &Sequence{node: n, done: make(chan struct{})} }

// Run runs the calls and waits. It is all or nothing: the first error, which is
// as for [Func.Call], ends the other calls, and then no file is written and every future has that error.
// Only if a file cannot be written do those that were written before it stay.
func (s *Sequence) Run(ctx context.Context) error {
	if s.started {
		return errors.New("the sequence has been run already")
	}
	return await(ctx, func(ctx context.Context) error {
		s.start(ctx)
		<-s.done
		return s.err()
	})
}

func (s *Sequence) err() error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (s *Sequence) fail(err error) {
	if err != nil {
		s.failure.CompareAndSwap(nil, &err)
	}
}

func (s *Sequence) start(ctx context.Context) {
	s.started = true
	ctx, cancel := context.WithCancel(ctx)
	pin := s.node.store.NewPin()
	end := func(err error, done func()) {
		s.fail(err)
		s.settle(ctx)
		cancel()
		pin.Release()
		done()
		close(s.done)
	}
	planned, err := s.plan(ctx, pin)
	if err == nil && len(planned) > 0 {
		err = s.node.registry.Call(ctx, planned, registry.Caller{
			Ended: func(place int, answer registry.Answer) {
				if s.calls[place].hear(answer); s.err() != nil {
					cancel()
				}
			},
			Over: func(reason error, done func()) {
				// A lone call's small value is quicker to decode than to hand over.
				if len(s.calls) == 1 && s.calls[0].light() {
					end(reason, done)
				} else {
					s.node.settling.Go(func() { end(reason, done) })
				}
			},
		})
	}
	if err != nil || len(planned) == 0 {
		end(err, func() {})
	}
}

func (s *Sequence) plan(ctx context.Context, pin *blocks.Pin) ([]planner.Call, error) {
	if len(s.calls) > jobs.MaxTasks {
		return nil, &jobs.Error{Message: fmt.Sprintf("the sequence has %d calls, and the limit is %d", len(s.calls), jobs.MaxTasks)}
	}
	planned := make([]planner.Call, len(s.calls))
	for i, c := range s.calls {
		if err := cmp.Or(context.Cause(ctx), c.plan(ctx, pin)); err != nil {
			return nil, err
		}
		planned[i] = c.planned
	}
	return planned, nil
}

func (c *call) hear(answer registry.Answer) {
	switch c.answer = &answer; {
	case answer.NoPeer:
		c.forget()
		c.sequence.fail(fmt.Errorf("%w: %s", jobs.ErrNoPeer, answer.Error))
	case answer.State != jobs.Done:
		c.sequence.fail(&TaskError{answer.TaskReport})
	}
	if c.progress != nil {
		c.progress(answer.TaskReport)
	}
}

func (c *call) light() bool {
	return c.answer == nil || len(c.exports) == 0 && (c.returned < 0 || c.output(c.returned).Inline())
}

// settle writes the files and resolves the futures, once every value is known to fit.
func (s *Sequence) settle(ctx context.Context) {
	for _, c := range s.calls {
		if s.err() == nil && c.returned >= 0 {
			text, kind, err := c.read()
			if err == nil {
				err = c.result.take(text, kind)
			}
			s.fail(err)
		}
	}
	for i := 0; i < len(s.calls) && s.err() == nil; i++ {
		s.fail(s.calls[i].export(ctx))
	}
	for _, c := range s.calls {
		if c.result != nil {
			c.result.settle(s.err())
		}
	}
}
