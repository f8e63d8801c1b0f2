package main

import (
	"io"
	"os"
	"syscall"
)

var fatalSignals = map[string]syscall.Signal{"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "PIPE": syscall.SIGPIPE, "TERM": syscall.SIGTERM}

func newKeyboard() io.Reader { return os.Stdin }

// raise does nothing, since a process here ends only with a status.
func raise(syscall.Signal) {}
