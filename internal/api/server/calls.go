package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// CallsProtocol is what the connection of [Calls] is upgraded to.
const CallsProtocol = "moyai-calls/1"

// The kinds of frame that a client sends, and then those that it gets. docs/api.md describes them.
const (
	frameValue, frameCall, frameGet, frameCancel, frameRelease, frameSlots = 'V', 'C', 'G', 'X', 'U', 'S'

	frameBegun, frameStdout, frameStderr, frameResult, frameDone, frameFailed, frameNotice = 'B', 'O', 'E', 'R', 'D', 'F', 'W'
)

const (
	// wantResult is the flag of a call whose result comes unasked, whatever its size.
	wantResult  = 1
	frameBuffer = 64 << 10
)

// Calling is the argument of [Calls].
type Calling struct {
	Posted
	Dir      string `json:"dir"`
	Path     string `json:"path"`
	TimeZone string `json:"time_zone"`
}

// Calls turns its connection into one for the calls of a resident program.
var Calls = route("POST /v1/calls", Owner, func(ctx context.Context, c Call, in Calling) (None, error) {
	if c.events.upgrade != CallsProtocol {
		return None{}, badRequest("send \"Upgrade: %s\", which is what this daemon speaks, and not %q\n  %s", CallsProtocol, c.events.upgrade, ifUpgraded)
	}
	if err := absolute("dir", in.Dir); err != nil {
		return None{}, err
	}
	if in.Job.Dir, in.Job.TimeZone = in.Dir, in.TimeZone; in.Path != "" {
		in.Job.SearchPaths = map[string]string{"PATH": in.Path}
	}
	session, err := c.Registry().OpenSession(ctx, in.Job)
	if err != nil {
		return None{}, err
	}
	defer session.Close()
	conn, buffered, err := http.NewResponseController(c.events.w).Hijack()
	if err != nil {
		return None{}, err
	}
	c.events.hijacked = true
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	line := callLine{session, c.daemon, bufio.NewReaderSize(io.MultiReader(bytes.NewReader(early), flushFirst{session, conn}), frameBuffer), bufio.NewWriterSize(conn, frameBuffer)}
	line.serve(ctx, conn)
	return None{}, nil
})

// flushFirst starts the calls that have been read before it waits for more, so that those that come together go on together.
type flushFirst struct {
	session *registry.Session
	conn    net.Conn
}

func (f flushFirst) Read(p []byte) (int, error) {
	f.session.Flush()
	return f.conn.Read(p)
}

// callLine is an upgraded connection.
type callLine struct {
	*registry.Session
	daemon *daemon
	in     *bufio.Reader
	out    *bufio.Writer
}

func (l callLine) serve(ctx context.Context, conn net.Conn) {
	var reading sync.WaitGroup
	defer reading.Wait()
	defer conn.Close()
	// A client that has stopped reading must not hold the daemon up.
	defer context.AfterFunc(ctx, func() { _ = conn.SetWriteDeadline(time.Now().Add(Farewell)) })()
	reading.Go(func() { l.End(l.read()) })
	fmt.Fprintf(l.out, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", CallsProtocol)
	var replies []registry.Reply
	for err := error(nil); l.out.Flush() == nil; {
		if replies, err = l.Replies(replies); err != nil {
			l.fail(0, err)
			_ = l.out.Flush()
			return
		}
		for _, reply := range replies {
			if l.write(reply) != nil {
				return
			}
		}
	}
}

// read returns why the session must end.
func (l callLine) read() error {
	for {
		frame, err := wire.ReadFrame(l.in)
		if err != nil {
			return err
		}
		payload := &io.LimitedReader{R: l.in, N: frame.Size}
		switch frame.Kind {
		case frameValue:
			err = l.Put(frame.ID, payload)
		case frameCall:
			err = l.readCall(frame.ID, payload)
		case frameGet:
			l.Get(frame.ID)
		case frameCancel:
			l.Cancel(frame.ID)
		case frameRelease:
			l.Release(frame.ID)
		case frameSlots:
			l.AskWidth(frame.ID)
		}
		if err == nil && payload.N > 0 {
			_, err = io.Copy(io.Discard, payload)
		}
		if err != nil {
			return err
		}
	}
}

func (l callLine) readCall(id uint64, payload *io.LimitedReader) error {
	var head [5]byte
	if _, err := io.ReadFull(payload, head[:]); err != nil {
		return fmt.Errorf("%w: call %d is cut short", registry.ErrInvalidCall, id)
	}
	count := binary.LittleEndian.Uint32(head[1:])
	if count > task.MaxCallValues {
		l.Refuse(id, fmt.Errorf("%w: a call may name %d values, and this names %d", registry.ErrInvalidCall, task.MaxCallValues, count))
		return nil
	}
	names := make([]uint64, count)
	if count > 0 && binary.Read(payload, binary.LittleEndian, names) != nil {
		return fmt.Errorf("%w: call %d is cut short", registry.ErrInvalidCall, id)
	}
	return l.Call(id, names, payload, head[0]&wantResult != 0)
}

// write fails only if it has left a frame unfinished.
func (l callLine) write(r registry.Reply) error {
	switch {
	case r.Started:
		wire.WriteFrame(l.out, frameBegun, r.ID, nil)
	case r.Stdout != nil:
		l.writePrinted(frameStdout, r.ID, r.Stdout)
	case r.Stderr != nil:
		l.writePrinted(frameStderr, r.ID, r.Stderr)
	case r.Result != nil && r.Result.Inline():
		wire.WriteFrame(l.out, frameResult, r.ID, r.Result.Data)
	case r.Result != nil:
		content, err := l.Open(*r.Result)
		if err != nil {
			l.fail(0, fmt.Errorf("cannot read the result of call %d: %w", r.ID, err))
			return errors.Join(err, l.out.Flush())
		}
		defer content.Close()
		wire.Frame{Kind: frameResult, ID: r.ID, Size: r.Result.Entry.Size}.WriteHead(l.out)
		_, err = io.CopyN(l.out, content, r.Result.Entry.Size)
		return err
	case r.Done != nil:
		wire.WriteFrame(l.out, frameDone, r.ID, *r.Done)
	case r.Err != nil:
		l.fail(r.ID, r.Err)
	case r.Width != nil:
		wire.WriteFrame(l.out, frameSlots, r.ID, binary.LittleEndian.AppendUint64(nil, uint64(*r.Width)))
	default:
		wire.WriteFrame(l.out, frameNotice, 0, []byte(r.Notice))
	}
	return nil
}

func (l callLine) writePrinted(kind byte, id uint64, open func() (io.ReadCloser, error)) {
	printed, err := open()
	if err == nil {
		defer printed.Close()
		_, err = io.Copy(chunks(func(p []byte) { wire.WriteFrame(l.out, kind, id, p) }), printed)
	}
	if err != nil {
		wire.WriteFrame(l.out, frameNotice, 0, fmt.Appendf(nil, "cannot read all that call %d printed: %v", id, err))
	}
}

func (l callLine) fail(id uint64, err error) {
	failure, _ := describe(l.daemon.explain(err))
	text, _ := marshal(failure) // it holds only strings and numbers
	wire.WriteFrame(l.out, frameFailed, id, text)
}
