package wire

import (
	"io"
	"sync"
)

// Outbox writes frames to a stream without ever blocking the sender. Frames
// that pile up during one write go out together in the next.
type Outbox[T any] struct {
	limit int
	wake  chan struct{}
	done  chan struct{}

	mu      sync.Mutex
	pending []byte
	closed  bool
}

// NewOutbox starts writing to w, and closes w when it stops: after
// [Outbox.Close], a failed write, or a backlog of more than limit bytes.
func NewOutbox[T any](w io.WriteCloser, limit int) *Outbox[T] {
	o := &Outbox[T]{limit: limit, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go o.drain(w)
	return o
}

// Send queues messages. It drops them once the outbox has stopped; the other
// side learns of that from the stream's end.
func (o *Outbox[T]) Send(messages ...T) {
	var frames []byte
	for _, message := range messages {
		frames = Append(frames, message)
	}
	o.mu.Lock()
	if len(o.pending) > o.limit {
		o.pending, o.closed = nil, true
	}
	if !o.closed {
		o.pending = append(o.pending, frames...)
	}
	o.mu.Unlock()
	o.signal()
}

// Close lets the queued frames go out and then closes the stream. It does not wait.
func (o *Outbox[T]) Close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	o.signal()
}

// Done is closed once the outbox has stopped. Resetting the stream ends a
// write that is stuck.
func (o *Outbox[T]) Done() <-chan struct{} { return o.done }

func (o *Outbox[T]) signal() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *Outbox[T]) drain(w io.WriteCloser) {
	defer close(o.done)
	defer w.Close()
	defer o.Close()
	for range o.wake {
		o.mu.Lock()
		frames, closed := o.pending, o.closed
		o.pending = nil
		o.mu.Unlock()
		if len(frames) > 0 {
			if _, err := w.Write(frames); err != nil {
				return
			}
		}
		if closed {
			return
		}
	}
}
