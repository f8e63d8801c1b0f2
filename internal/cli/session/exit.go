package session

import (
	"os"
	"os/signal"
	"strconv"
)

// exitError sets a command's exit status. Its cause, if it has one, is printed.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string {
	if e.cause == nil {
		return "exit status " + strconv.Itoa(e.status)
	}
	return e.cause.Error()
}

func (e exitError) Unwrap() error { return e.cause }

// Exit ends a command with another program's status, and no message.
func Exit(status int) error { return exitError{status: status} }

// ExitWith gives an error a status in place of the usual one.
func ExitWith(status int, cause error) error { return exitError{status, cause} }

// DivertSignals sends signals to a channel, unless they are ignored. From then on, none ends the command's context.
func (e *Env) DivertSignals(to chan<- os.Signal, signals ...os.Signal) {
	for _, s := range signals {
		if !signal.Ignored(s) {
			signal.Notify(to, s)
		}
	}
	signal.Stop(e.signals)
}
