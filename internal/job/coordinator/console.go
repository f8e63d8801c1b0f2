package coordinator

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/units"
)

// maxReplay is how much of its stdin a command may have been given, and still get again in another run.
const maxReplay = 16 << 20

// ErrStdinClosed means that an attached command takes no more input.
var ErrStdinClosed = errors.New("the command's stdin is closed, or the command has ended")

// Console is the way in to an attached job's command. It is safe for concurrent use.
type Console struct {
	mu sync.Mutex
	// changed is closed when a writer may be able to go on.
	changed chan struct{}
	// held is stdin from the offset base.
	held []byte
	base int64
	// closed are the files that the client has closed, and over says that the job has ended.
	closed task.Pipes
	over   bool
	// signal is the last that was sent.
	signal string
	// ran says that some run has started.
	ran bool

	// run is nil unless one has started. It has been sent and has read so much of stdin, and was told that some files are closed.
	run        *tappedRun
	sent, read int64
	told       task.Pipes
}

func newConsole() *Console { return &Console{changed: make(chan struct{})} }

// Write adds to stdin. It waits while that is a window ahead of the command.
func (c *Console) Write(ctx context.Context, data []byte) error {
	for chunk := range slices.Chunk(data, attachedWindow/8) {
		for {
			full, err := c.add(chunk)
			if err != nil {
				return err
			} else if full == nil {
				break
			}
			select {
			case <-full:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	return nil
}

// add takes a chunk, or returns what to wait for.
func (c *Console) add(chunk []byte) (full <-chan struct{}, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.over || c.closed&task.Stdin != 0:
		return nil, ErrStdinClosed
	case c.base+int64(len(c.held))-c.read >= attachedWindow:
		return c.changed, nil
	}
	c.held = append(c.held, chunk...)
	c.pump()
	return nil, nil
}

// Close ends stdin, or leaves stdout or stderr with no reader.
func (c *Console) Close(files task.Pipes) { c.update(func() { c.closed |= files }) }

func (c *Console) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.pump()
	close(c.changed)
	c.changed = make(chan struct{})
}

// pump sends the run what it has room for.
func (c *Console) pump() {
	if c.run == nil {
		return
	}
	size := c.base + int64(len(c.held))
	upTo := min(size, c.read+attachedWindow)
	control := task.Control{Stdin: c.held[c.sent-c.base : upTo-c.base], Close: c.closed &^ c.told}
	if upTo < size {
		control.Close &^= task.Stdin
	}
	if len(control.Stdin) > 0 || control.Close != 0 {
		c.run.send(control)
	}
	if c.sent, c.told = upTo, c.told|control.Close; c.read > maxReplay {
		c.held, c.base = c.held[:copy(c.held, c.held[c.sent-c.base:])], c.sent
	}
}

// start gives a run its stdin from the first byte, unless it is the one that has it already.
func (c *Console) start(r *tappedRun) {
	c.update(func() {
		if c.run != r && c.base == 0 {
			c.run, c.ran, c.sent, c.read, c.told = r, true, 0, 0, 0
		}
	})
}

func (c *Console) stop(r *tappedRun) {
	c.update(func() {
		if c.run == r {
			c.run = nil
		}
	})
}

// noteRead counts the bytes that a run has handed to its command.
func (c *Console) noteRead(r *tappedRun, n int) {
	c.update(func() {
		if c.run == r {
			c.read += min(int64(max(n, 0)), c.sent-c.read)
		}
	})
}

func (c *Console) end() { c.update(func() { c.over, c.run, c.held = true, nil, nil }) }

// sendSignal reports false if no run has started.
func (c *Console) sendSignal(name string) (sent bool) {
	c.update(func() {
		if sent = c.run != nil; sent {
			c.signal = name
			c.run.send(task.Control{Signal: name})
		}
	})
	return sent
}

// obstacle says why another run would not be the same command, or is empty.
func (c *Console) obstacle() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !c.ran:
	case c.signal != "":
		return "it had been sent SIG" + c.signal
	case c.closed&^task.Stdin != 0:
		return "its output is no longer read"
	case c.base > 0:
		return "it had read more of its stdin than the " + units.FormatSize(maxReplay) + " that are kept"
	}
	return ""
}
