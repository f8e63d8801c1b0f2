package executor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/work/runner"
	"github.com/moyai-net/moyai/jobs"
)

var errTimeout = errors.New("the task ran past its timeout")

// Invocation is one call of a Go function. Nothing in it may be used after the function returns.
type Invocation struct {
	// Dir is the task's folder. It is empty for a function of values alone.
	Dir string
	// Values holds the values that the function reads, by name, and takes those that it writes.
	Values map[string]string
	// Paths holds the absolute paths of its files and folders.
	Paths map[string]string
	Stdin io.Reader
	// Spawned takes the steps that it adds, if MaySpawn is set.
	Spawned  []jobs.Step
	MaySpawn bool
	// Env holds NAME=VALUE pairs, of which a later one wins.
	Env []string
	// Stdout and Stderr are safe for concurrent use.
	Stdout, Stderr io.Writer
	Job            string
	Attempt        int
	// Final says that if the function fails, its task is not worth another try.
	Final atomic.Bool

	executor *Executor
	run      *run
	// ctx is the function's own.
	ctx   context.Context
	state functionState
	// printed and spawned are set once it has done so. No checkpoint holds either.
	printed, spawned atomic.Bool
}

// Spawn adds to [Invocation.Spawned].
func (in *Invocation) Spawn(steps []jobs.Step) {
	in.Spawned = append(in.Spawned, steps...)
	in.spawned.Store(len(in.Spawned) > 0)
}

// Register offers a Go function. It runs in this process with no sandbox, and
// should return when its context ends. An error or a panic fails the task.
func (e *Executor) Register(f jobs.Function, run func(context.Context, *Invocation) error) error {
	if run == nil {
		return fmt.Errorf("the function %q has nothing to run", f.Name)
	}
	return e.addFunction(f, run)
}

func (e *Executor) newInvocation(r *run, p pipes) (*Invocation, *task.Failure) {
	values, failure := e.readValues(r)
	in := &Invocation{Values: values, Paths: map[string]string{}, Stdin: p.stdin, MaySpawn: r.spec.Spawn != "",
		Env: e.environment(r), Job: r.job.id, Attempt: r.attempt, executor: e, run: r}
	if !r.direct {
		in.Dir = r.slot.dir
	}
	if p.stdin == nil {
		in.Stdin = strings.NewReader("")
	}
	for i, param := range r.need.function.Params {
		if param.Type.IsPath() {
			in.Paths[param.Name] = filepath.Join(r.slot.dir, filepath.FromSlash(r.spec.Command.Args[i].Path))
		}
	}
	return in, failure
}

func (e *Executor) callGo(ctx context.Context, r *run, p pipes) (result runner.Result, failure *task.Failure) {
	in, failure := e.newInvocation(r, p)
	if failure != nil {
		return result, failure
	}
	if r.spec.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.spec.Timeout, errTimeout)
		defer cancel()
	}
	stdout, stderr := &spool{path: r.slot.stdoutFile(), room: r.room, stream: p.stdout, used: &in.printed}, e.stderrOfFunction(r)
	if in.Stdout, in.Stderr = stdout, stderr; p.stdin != nil {
		defer context.AfterFunc(ctx, func() { p.stdin.Close() })()
	}
	in.ctx = ctx
	if c := r.spec.Checkpoint; c != nil && len(c.Paths) > 0 {
		e.complain(r, &saver{}, errFunctionFiles)
	}
	began := time.Now()
	err := invoke(ctx, r.need.function.call, in)
	result.Wall = time.Since(began)
	stderr.Finish(&result)

	var stdoutErr error
	result.Stdout, result.StdoutFile, stdoutErr = stdout.finish()
	r.slot.spilled = result.StdoutFile != "" || stdoutErr != nil || r.records && result.StderrBytes > int64(len(result.Stderr))
	switch {
	case errors.Is(context.Cause(ctx), errTimeout):
		failure = taskFault("ran past its timeout of %v", r.spec.Timeout)
		failure.TimedOut = true
	case stdoutErr != nil:
		failure = peerFault("could not store its stdout: %v", stdoutErr)
	case err != nil:
		failure = taskFault("%v", err)
		failure.Exit = 1
	default:
		failure = e.writeValues(r, in.Values)
	}
	in.endSaving(failure == nil)
	if failure != nil && in.Final.Load() {
		e.announceFinal(r)
	}
	if len(in.Spawned) > 0 {
		r.spawned = string(wire.Marshal(in.Spawned))
	}
	return result, failure
}

// invoke gives the function a goroutine of its own, which even runtime.Goexit may end.
func invoke(ctx context.Context, call func(context.Context, *Invocation) error, in *Invocation) error {
	done, stderr := make(chan error, 1), in.Stderr
	go func() {
		err := errors.New("the function ended its goroutine without returning")
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
				stack := debug.Stack()
				_, _ = stderr.Write(stack[max(bytes.Index(stack, []byte("\npanic("))+1, 0):])
			}
			done <- err
		}()
		err = call(ctx, in)
	}()
	return <-done
}

// spool holds a short stdout in memory, and a long one in a file.
type spool struct {
	path string
	room *blocks.Room
	// stream, if set, takes everything instead.
	stream io.Writer
	// used is set by the first write, and can be read while a write is blocked.
	used *atomic.Bool

	mu   sync.Mutex
	data []byte
	file *os.File
	err  error
}

func (s *spool) Write(p []byte) (int, error) {
	s.used.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return 0, s.err
	}
	if s.stream != nil {
		var n int
		n, s.err = s.stream.Write(p)
		return n, s.err
	}
	if s.data = append(s.data, p...); len(s.data) > runner.MaxStdout {
		if s.err = s.spill(); s.err != nil {
			return 0, s.err
		}
	}
	return len(p), nil
}

func (s *spool) spill() (err error) {
	if err := s.room.Grow(int64(len(s.data))); err != nil {
		return err
	}
	if s.file == nil {
		if s.file, err = os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return err
		}
	}
	_, err = s.file.Write(s.data)
	s.data = s.data[:0]
	return err
}

// finish returns all that was written, or the file that holds it. Later writes fail.
func (s *spool) finish() (data []byte, path string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err, s.err = s.err, os.ErrClosed
	if s.file == nil {
		return s.data, "", err
	}
	if err == nil {
		err = s.spill()
	}
	return nil, s.path, errors.Join(err, s.file.Close())
}
