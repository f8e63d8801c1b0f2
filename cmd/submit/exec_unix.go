//go:build unix

package main

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// fatalSignals end a process that has no handler. A peer's word must not make this one stop, or get any other.
var fatalSignals = map[string]syscall.Signal{
	"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "ILL": syscall.SIGILL, "TRAP": syscall.SIGTRAP,
	"ABRT": syscall.SIGABRT, "BUS": syscall.SIGBUS, "FPE": syscall.SIGFPE, "KILL": syscall.SIGKILL, "USR1": syscall.SIGUSR1,
	"SEGV": syscall.SIGSEGV, "USR2": syscall.SIGUSR2, "PIPE": syscall.SIGPIPE, "ALRM": syscall.SIGALRM, "TERM": syscall.SIGTERM,
	"XCPU": syscall.SIGXCPU, "XFSZ": syscall.SIGXFSZ, "SYS": syscall.SIGSYS,
}

// keyboard is a terminal's stdin. In the background it waits for the foreground, where a read would
// have the process stopped for a command that may never want any input.
type keyboard struct{}

func newKeyboard() io.Reader {
	signal.Ignore(syscall.SIGTTIN)
	return keyboard{}
}

func (keyboard) Read(p []byte) (int, error) {
	for {
		if n, err := os.Stdin.Read(p); !errors.Is(err, syscall.EIO) {
			return n, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}
