package errand

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"github.com/moyai-net/moyai/jobs"
)

// DirVariable tells the tool's processes where their [Host] listens.
const DirVariable = "MOYAI_ERRANDS"

// ErrNoHost means that the submit that started the tool has gone.
var ErrNoHost = errors.New("the submit that started this program has ended")

// Handler answers a child process. Its context ends when that gives up or dies.
type Handler[In, Out any] func(ctx context.Context, in In, stdout, stderr io.Writer) (Out, error)

// frame is a piece of output, or the answer that ends a call.
type frame[Out any] struct {
	Stdout, Stderr []byte
	Last           bool
	Answer         Out
	Error          string
	// Kind is one more than the error's place in kinds.
	Kind int
}

// kinds are the errors that a child can test for.
var kinds = []error{jobs.ErrNoPeer, jobs.ErrCancelled, context.Canceled}

type hostError struct {
	text string
	kind error
}

func (e hostError) Error() string { return e.text }
func (e hostError) Unwrap() error { return e.kind }

type writerFunc func([]byte) error

func (write writerFunc) Write(p []byte) (int, error) { return len(p), write(p) }

// Listen answers the calls that name a socket, until the host closes.
func Listen[In, Out any](h *Host, socket string, handle Handler[In, Out]) error {
	listener, err := net.Listen("unix", filepath.Join(h.dir, socket))
	if err != nil {
		return fmt.Errorf("%w\n  if that path is too long for a socket, set TMPDIR to a shorter one", err)
	}
	h.listeners = append(h.listeners, listener)
	h.serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			h.serving.Go(func() { answer(h, conn, handle) })
		}
	})
	return nil
}

func answer[In, Out any](h *Host, conn net.Conn, handle Handler[In, Out]) {
	defer conn.Close()
	defer context.AfterFunc(h.open, func() { conn.Close() })()
	var in In
	if gob.NewDecoder(conn).Decode(&in) != nil {
		return
	}
	ctx, cancel := context.WithCancel(h.ctx)
	defer cancel()
	h.serving.Go(func() {
		_, _ = io.Copy(io.Discard, conn)
		cancel()
	})
	send := gob.NewEncoder(conn).Encode
	out, err := handle(ctx, in,
		writerFunc(func(p []byte) error { return send(frame[Out]{Stdout: p}) }),
		writerFunc(func(p []byte) error { return send(frame[Out]{Stderr: p}) }))
	last := frame[Out]{Last: true, Answer: out}
	if err != nil {
		last.Error = err.Error()
	}
	for i, kind := range kinds {
		if errors.Is(err, kind) {
			last.Kind = i + 1
		}
	}
	_ = send(last) // nobody is left to tell
}

// Call asks the [Handler] at a socket of the host that started this process. When ctx ends, it still waits for the answer.
func Call[Out, In any](ctx context.Context, socket string, in In, stdout, stderr io.Writer) (out Out, err error) {
	conn, err := net.Dial("unix", filepath.Join(os.Getenv(DirVariable), socket))
	if err != nil {
		return out, ErrNoHost
	}
	defer conn.Close()
	if err := gob.NewEncoder(conn).Encode(in); err != nil {
		return out, ErrNoHost
	}
	defer context.AfterFunc(ctx, func() { _ = conn.(*net.UnixConn).CloseWrite() })()
	for decoder := gob.NewDecoder(conn); ; {
		var f frame[Out]
		switch {
		case decoder.Decode(&f) != nil:
			return out, ErrNoHost
		case f.Stdout != nil:
			_, err = stdout.Write(f.Stdout)
		case f.Stderr != nil:
			_, err = stderr.Write(f.Stderr)
		case f.Kind > 0:
			return f.Answer, hostError{f.Error, kinds[f.Kind-1]}
		case f.Error != "":
			return f.Answer, errors.New(f.Error)
		case f.Last:
			return f.Answer, nil
		}
		if err != nil {
			return out, err
		}
	}
}
