package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/jobs"
)

const (
	// maxDepth bounds how many functions lie between a call and the program or job that began it.
	maxDepth = 1000
	// retriedDepth is that of the deepest function that is tried again when a call of its own has
	// failed. A failure far down fails each caller in turn, and to retry all would triple the work at every level.
	retriedDepth = 1
)

// await runs wait, which waits for calls, with the slot of ctx's Go function given up. If
// too many functions wait already, the context that wait gets has ended with that as its cause.
func await(ctx context.Context, wait func(context.Context) error) error {
	t := TaskOf(ctx)
	if t == nil {
		return wait(ctx)
	}
	resume, err := t.call.Yield()
	if err != nil {
		ended, cancel := context.WithCancelCause(ctx)
		cancel(err)
		return noteFailure(ctx, wait(ended))
	}
	defer resume()
	return noteFailure(ctx, wait(ctx))
}

// noteFailure tells the task of ctx, if it has one, how a call of its own ended.
func noteFailure(ctx context.Context, err error) error {
	if t := TaskOf(ctx); err != nil && t != nil && t.depth() > retriedDepth {
		t.call.Final.Store(true)
	}
	return err
}

// depth is how many functions wait above this one.
func (t *Task) depth() (depth int) {
	for _, pair := range t.call.Env {
		if text, ok := strings.CutPrefix(pair, planner.DepthVariable+"="); ok {
			depth, _ = strconv.Atoi(text)
		}
	}
	return min(max(depth, 0), maxDepth)
}

// nest returns the routine for a call that is made with this context.
func nest(ctx context.Context, routine *planner.Routine) (*planner.Routine, error) {
	t := TaskOf(ctx)
	if t == nil {
		return routine, nil
	}
	nested := *routine
	if nested.Depth = t.depth() + 1; nested.Depth > maxDepth {
		return nil, &jobs.Error{Message: fmt.Sprintf("the call of %s is nested past the limit of %d levels", routine.Rules.Name, maxDepth),
			Remedy: "check that the recursion ends"}
	}
	return &nested, nil
}

// rootCause passes on the reason and stderr of a failure far down a recursion
// as they are. With each level's words before it, the reason would be cut off.
func (t *Task) rootCause(err error) error {
	failed, ok := errors.AsType[*TaskError](err)
	if !ok || t.depth() <= retriedDepth {
		return err
	}
	_, _ = io.WriteString(t.Stderr, failed.Report.Stderr)
	return errors.New(failed.Report.Error)
}
