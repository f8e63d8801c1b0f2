//go:build unix && !linux

package main

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// raise ends this process by a signal, if that is one that the runtime lets do so.
func raise(number syscall.Signal) {
	if number == syscall.SIGHUP || number == syscall.SIGINT || number == syscall.SIGTERM {
		signal.Reset(number)
		_ = syscall.Kill(os.Getpid(), number)
		time.Sleep(time.Second) // another thread may take it
	}
}
