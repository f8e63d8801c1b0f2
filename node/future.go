package node

import "context"

// Future is the result of a call that may still be under way. It is safe for
// concurrent use, and may be dropped without being waited for.
type Future[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func newFuture[T any]() *Future[T] { return &Future[T]{done: make(chan struct{})} }

// resolve must be called exactly once. It does not block.
func (f *Future[T]) resolve(value T, err error) {
	f.value, f.err = value, err
	close(f.done)
}

func (*Future[T]) isFuture() {}

// Done is closed once the call has ended, well or badly.
func (f *Future[T]) Done() <-chan struct{} { return f.done }

// Wait returns the call's result. The context bounds only the wait: the call
// goes on, and Wait may be called again.
func (f *Future[T]) Wait(ctx context.Context) (T, error) {
	if !f.ended() {
		err := await(ctx, func(ctx context.Context) error {
			select {
			case <-f.done:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
		// A result that is there wins over a context that has ended.
		if !f.ended() {
			var none T
			return none, err
		}
	}
	return f.value, noteFailure(ctx, f.err)
}

func (f *Future[T]) ended() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}
