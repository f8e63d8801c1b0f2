package executor

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/runner"
)

// maxNudges bounds the signals that wait for a command. Like the kernel, it drops the rest.
const maxNudges = 64

// link joins a run that has a window to the session that assigned it. It carries
// what the command prints and, if that is attached, its stdin and signals.
type link struct {
	e       *Executor
	run     *run
	session *session
	window  int
	nudges  chan runner.Nudge

	mu      sync.Mutex
	changed sync.Cond
	// untaken is the weight of the glimpses that the coordinator still holds.
	untaken int
	stdin   bytes.Buffer
	// stdinEnded says that no more will come, and cut that nothing passes any longer.
	stdinEnded, cut bool
}

func (e *Executor) newLink(s *session, r *run, window int) *link {
	l := &link{e: e, run: r, session: s, window: min(window, task.MaxWindow), nudges: make(chan runner.Nudge, maxNudges)}
	l.changed.L = &l.mu
	return l
}

// control obeys a [task.Control]. Its error means that the coordinator broke the protocol.
func (e *Executor) control(s *session, c *task.Control) error {
	e.mu.Lock()
	r := s.runs[c.Key]
	e.mu.Unlock()
	if r == nil || r.link == nil || r.link.session != s || r.attempt != c.Attempt {
		return nil
	}
	l := r.link
	if signal, known := runner.Signal(c.Signal); known {
		l.nudge(signal)
	}
	if c.Close&task.Stdout != 0 {
		l.nudge(runner.BreakStdout)
	}
	if c.Close&task.Stderr != 0 {
		l.nudge(runner.BreakStderr)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stdin.Len()+len(c.Stdin) > l.window || len(c.Stdin) > 0 && !r.spec.Attached {
		return errors.New("it sent a task more stdin than it may")
	}
	l.stdin.Write(c.Stdin)
	l.untaken -= min(max(c.Taken, 0), l.untaken)
	l.stdinEnded = l.stdinEnded || c.Close&task.Stdin != 0
	l.changed.Broadcast()
	return nil
}

func (l *link) nudge(n runner.Nudge) {
	select {
	case l.nudges <- n:
	default:
	}
}

// connect has a command use the link, for as long as ctx and the session last.
func (l *link) connect(ctx context.Context, command *runner.Command) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(l.session.ctx, cancel)
	context.AfterFunc(ctx, func() {
		stop()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.cut = true
		l.changed.Broadcast()
	})
	command.Pushed, command.Peeked = true, func(stdout, stderr runner.Tail) {
		tail, isStderr := stdout, len(stderr.Data) > 0
		if isStderr {
			tail = stderr
		}
		_, _ = l.metered(ctx, &printing{l, isStderr, tail.End - int64(len(tail.Data))}).Write(tail.Data) // it fails only once the link is cut
	}
	if l.run.spec.Attached {
		command.Attached, command.Nudges, command.Limits.Stdout, command.Limits.Stderr = true, l.nudges, 0, 0
		command.Input = &feeding{from: l.metered(ctx, &printing{link: l}), cancel: cancel, closed: make(chan struct{})}
	}
}

// metered holds what passes to the owner's caps.
func (l *link) metered(ctx context.Context, p *printing) io.ReadWriter {
	if l.session.from == l.e.self {
		return p
	}
	return l.e.config.Exchange.Meter(ctx, l.session.from, p)
}

func (l *link) send(g task.Glimpse) {
	g.Key, g.Attempt = l.run.key, l.run.attempt
	l.e.mu.Lock()
	defer l.e.mu.Unlock()
	if !l.run.aborted {
		l.session.send(task.Up{Glimpse: &g})
	}
}

// Read takes the stdin that has come, and tells the coordinator that there is room for more.
func (l *link) Read(p []byte) (int, error) {
	l.mu.Lock()
	for l.stdin.Len() == 0 && !l.stdinEnded && !l.cut {
		l.changed.Wait()
	}
	n, err := l.stdin.Read(p)
	if l.cut {
		n, err = 0, io.ErrClosedPipe
	}
	l.mu.Unlock()
	if n > 0 {
		l.send(task.Glimpse{Read: n})
	}
	return n, err
}

// printing writes to a link from an offset in stdout or stderr.
type printing struct {
	*link
	stderr bool
	offset int64
}

func (p *printing) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, task.MaxPiece) {
		p.offset += int64(len(piece))
		g := task.Glimpse{Stdout: task.Tail{Data: piece, End: p.offset}}
		if p.stderr {
			g.Stdout, g.Stderr = g.Stderr, g.Stdout
		}
		if !p.awaitRoom(g.Weight()) {
			return 0, io.ErrClosedPipe
		}
		p.send(g)
	}
	return len(data), nil
}

// awaitRoom lets the last glimpse overfill the window. It reports false if the link is cut.
func (l *link) awaitRoom(weight int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.untaken >= l.window && !l.cut {
		l.changed.Wait()
	}
	l.untaken += weight
	return !l.cut
}

// feeding is an attached command's stdin.
type feeding struct {
	from   io.Reader
	cancel func()
	once   sync.Once
	closed chan struct{}
}

// Read keeps a failure back until the command has been ended, which would take it for the end of its input.
func (f *feeding) Read(p []byte) (int, error) {
	n, err := f.from.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		<-f.closed
	}
	return n, err
}

func (f *feeding) Close() error {
	f.cancel()
	f.once.Do(func() { close(f.closed) })
	return nil
}
