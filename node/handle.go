package node

import (
	"context"
	"errors"
	"io"

	"github.com/moyai-net/moyai/internal/work/executor"
	"github.com/moyai-net/moyai/jobs"
)

// Task is one run of a Go function. Nothing in it may be used once the function has returned.
type Task struct {
	// Values holds the text of each value that the function reads, by name. A
	// function that was given to [Node.Handle] sets here those that it writes.
	Values map[string]string
	// Paths holds the absolute path of each file or folder that it reads or writes.
	Paths map[string]string
	// Stdin is the stream that its step reads, or else empty.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Attempt counts the task's runs from 1.
	Attempt int

	call *executor.Invocation
}

type taskKey struct{}

// TaskOf returns the task of a Go function's context, and nil for any other context.
func TaskOf(ctx context.Context) *Task {
	t, _ := ctx.Value(taskKey{}).(*Task)
	return t
}

// Spawn adds steps to the job of a Go function's context. They count only if
// the function succeeds, and run as if they stood right after its step. The
// function must have [jobs.Function.Spawns] set. It is not safe for concurrent use.
func Spawn(ctx context.Context, steps ...jobs.Step) error {
	t := TaskOf(ctx)
	if t == nil || !t.call.MaySpawn {
		return errors.New("only a function that is registered with Spawns set may spawn steps")
	}
	t.call.Spawn(steps)
	return nil
}

// Handle is [Register] for an interface that is known only at run time.
func (n *Node) Handle(f jobs.Function, run func(context.Context, *Task) error) error {
	if n.closed.Load() {
		return ErrClosed
	}
	n.limiting.Lock()
	defer n.limiting.Unlock()
	if slots, _ := n.executor.Limits(); slots == 0 {
		return errors.New("a node with no slots runs no functions; set Config.Slots")
	}
	err := n.executor.Register(f, func(ctx context.Context, call *executor.Invocation) error {
		t := &Task{Values: call.Values, Paths: call.Paths, Stdin: call.Stdin, Stdout: call.Stdout, Stderr: call.Stderr,
			Attempt: call.Attempt, call: call}
		return t.rootCause(run(context.WithValue(ctx, taskKey{}, t), t))
	})
	if err != nil {
		return err
	}
	n.functions = append(n.functions, f)
	return n.advertise(f)
}
