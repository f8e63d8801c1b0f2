package main

import (
	"context"
	"os"
	"strings"
	"sync"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

// exitSignalled is what a shell adds to the number of the signal that ended a command.
const exitSignalled = 128

// interruption is a signal that no command was there to take.
type interruption struct{ signal string }

func (i interruption) Error() string { return "interrupted by SIG" + i.signal }

// forwarder passes this process's signals on to a command.
type forwarder struct {
	mu sync.Mutex
	// send is nil while there is no job, and reports false unless the command runs.
	send func(name string) bool
	// ending is the last signal that usually asks a program to end.
	ending string
}

// forwardSignals cancels the job at a signal that would end a command, if that is not running. A second one ends the process.
func forwardSignals(env *session.Env, cancel context.CancelCauseFunc) *forwarder {
	f, names, received := &forwarder{}, map[os.Signal]string{}, make(chan os.Signal, 16)
	var signals []os.Signal
	for _, name := range task.Signals {
		if number, known := fatalSignals[name]; known {
			names[number], signals = name, append(signals, number)
		}
	}
	env.DivertSignals(received, signals...)
	go func() {
		cancelled := false
		for signal := range received {
			name := names[signal]
			ends := !strings.HasPrefix(name, "USR")
			switch {
			case cancelled && ends && name != "HUP": // a closing terminal and its shell each send one of those
				raise(fatalSignals[name])
				os.Exit(exitSignalled + int(fatalSignals[name]))
			case cancelled:
			case f.forward(name, ends):
				if ends {
					env.Interrupt()
				}
			case ends:
				cancelled = true
				cancel(interruption{name})
				env.Interrupt()
			default:
				env.Warn("submit: the command is not running, so SIG%s is not passed on", name)
			}
		}
	}()
	return f
}

func (f *forwarder) forward(name string, ends bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if ends {
		f.ending = name
	}
	return f.send != nil && f.send(name)
}

// sendWith returns once the last function is no longer in use.
func (f *forwarder) sendWith(send func(name string) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.send = send
}

func (f *forwarder) last() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ending
}
