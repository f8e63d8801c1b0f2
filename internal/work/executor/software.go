package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/runner"
	"github.com/moyai-net/moyai/internal/work/software"
)

// errSoftware marks a failure to get a task's software, and not its inputs.
var errSoftware = errors.New("could not install its software")

func (e *Executor) checkSoftware(n *need) string {
	switch {
	case len(n.Software) == 0:
		return ""
	case n.Function != task.FunctionRun: // it would replace the programs that the owner chose
		return "takes software only with a command, not with wasm or an offered function"
	}
	return e.installer.Lacks(n.Software)
}

// holdSoftware gets a task its step's packages. Of the tasks that wait for one, a single one fetches it.
func (e *Executor) holdSoftware(r *run, sources task.Sources) error {
	if len(r.need.Software) == 0 {
		return nil
	}
	r.software.Release()
	set, err := e.installer.Get(r.ctx, r.need.Software, func(pin *blocks.Pin, folder blocks.Entry) error {
		had, began := e.config.Store.Has(folder), time.Now()
		err := e.fetch(r.ctx, pin, []task.File{{Entry: folder}}, sources)
		if err == nil && !had {
			r.fetchedSoftware, r.fetching = r.fetchedSoftware+folder.Size, r.fetching+time.Since(began)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%w %w", errSoftware, err)
	}
	if r.software = *set; r.need.warm.Load() != nil {
		r.need.warm.Store(set)
	}
	return nil
}

func softwareFailure(err error) *task.Failure {
	failure := peerFault("%v", err)
	if missing, ok := errors.AsType[*blocks.MissingError](err); ok {
		failure.Fault, failure.Missing = task.InputFault, missing.CIDs
	} else if errors.Is(err, software.ErrUnfit) || errors.Is(err, blocks.ErrInvalid) {
		failure.Fault = task.UnfitFault
	}
	return failure
}

// activate sets the variables of a task's software, once for all the tasks of its slot.
func (e *Executor) activate(ctx context.Context, r *run) (runner.Result, *task.Failure) {
	if conflict := r.software.Conflict(r.spec.Command); conflict != "" {
		return runner.Result{}, taskFault("cannot start: %s", conflict)
	}
	if r.slot.activated || len(r.need.Software) == 0 {
		return runner.Result{}, nil
	}
	limits := runner.Limits{Memory: r.need.limit, Disk: e.diskAllowance(), Stderr: maxOutput}
	for _, a := range r.software.Activations(r.view()) {
		switch result, err := r.slot.commands.Activate(ctx, a, limits); {
		case err != nil:
			r.slot.spoilt = true
			return runner.Result{}, peerFault("could not activate its software: %v", err)
		case result.Reason != "":
			r.slot.spoilt = true
			return result, taskFault("failed in an activation script of its software: %s", result.Reason)
		}
	}
	r.slot.activated = true
	return runner.Result{}, nil
}
