package node

import (
	"context"
	"errors"
	"io"
	"path/filepath"

	"github.com/moyai-net/moyai/internal/executor"
	"github.com/moyai-net/moyai/jobs"
)

// Task is one run of a function that was given to [Node.Handle].
type Task struct {
	// Values holds the arguments that were given as text.
	Values map[string]string
	// Paths holds the others: the absolute path of a file or folder to read or
	// write, or of a file that holds a value or is to hold one.
	Paths          map[string]string
	Stdout, Stderr io.Writer
}

// Handle offers a function that runs in this process, outside any sandbox. If
// run panics, the task fails and the program goes on. The node needs slots.
func (n *Node) Handle(f jobs.Function, run func(context.Context, *Task) error) error {
	if n.config.Slots == 0 {
		return errors.New("a node with no slots runs no functions; set Config.Slots")
	}
	err := n.executor.Register(f, func(ctx context.Context, call *executor.Invocation) error {
		t := &Task{Values: map[string]string{}, Paths: map[string]string{}, Stdout: call.Stdout, Stderr: call.Stderr}
		for _, arg := range call.Args {
			if arg.Path == "" {
				t.Values[arg.Name] = arg.Value
			} else {
				t.Paths[arg.Name] = filepath.Join(call.Dir, filepath.FromSlash(arg.Path))
			}
		}
		return run(ctx, t)
	})
	if err != nil {
		return err
	}
	return n.advertise(f)
}
