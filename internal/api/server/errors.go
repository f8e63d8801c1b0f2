package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

var (
	// ErrStopped means that the daemon went away during a call.
	ErrStopped = errors.New("the daemon has stopped")

	errBadRequest   = errors.New("bad request")
	errUnauthorized = errors.New("not allowed")
	errUnknownRoute = errors.New("no such route")
)

const ifUpgraded = "if Moyai has been upgraded since the daemon started, restart it"

func badRequest(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errBadRequest, fmt.Sprintf(format, args...))
}

// kinds are the errors that [errors.Is] still finds after the trip. One that is of several takes the first.
var kinds = []struct {
	code   string
	err    error
	status int
}{
	{"daemon_stopped", ErrStopped, http.StatusServiceUnavailable},
	{"peer_closed", node.ErrClosed, http.StatusServiceUnavailable},
	{"interrupted", context.Canceled, http.StatusServiceUnavailable},
	{"cancelled", jobs.ErrCancelled, http.StatusConflict},
	{"no_peer", jobs.ErrNoPeer, http.StatusConflict},
	{"task_failed", jobs.ErrTaskFailed, http.StatusConflict},
	{"dependency", registry.ErrDependency, http.StatusConflict},
	{"invalid", registry.ErrInvalidCall, http.StatusBadRequest},
	{"unknown_job", node.ErrUnknownJob, http.StatusNotFound},
	{"unknown_route", errUnknownRoute, http.StatusNotFound},
	{"unauthorized", errUnauthorized, http.StatusUnauthorized},
	{"bad_request", errBadRequest, http.StatusBadRequest},
}

// Error is an error on its way to a client.
type Error struct {
	Code    string   `json:"code"`
	Message string   `json:"message"`
	Mistake *mistake `json:"mistake,omitempty"`
}

// mistake is a [jobs.Error].
type mistake struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

func describe(err error) (_ *Error, status int) {
	e, status := &Error{Code: "failed", Message: err.Error()}, http.StatusConflict
	if m, ok := errors.AsType[*jobs.Error](err); ok {
		e.Mistake = &mistake{m.Position.File, m.Position.Line, m.Position.Column, m.Message, m.Remedy}
		e.Code, status = "mistake", http.StatusBadRequest
	}
	for _, kind := range kinds {
		if errors.Is(err, kind.err) {
			e.Code = kind.code
			return e, kind.status
		}
	}
	return e, status
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() (causes []error) {
	if m := e.Mistake; m != nil {
		at := jobs.Position{File: m.File, Line: m.Line, Column: m.Column}
		causes = append(causes, &jobs.Error{Position: at, Message: m.Message, Remedy: m.Remedy})
	}
	for _, kind := range kinds {
		if kind.code == e.Code {
			causes = append(causes, kind.err)
		}
	}
	return causes
}
