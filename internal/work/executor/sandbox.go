package executor

import (
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/runner"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

func (e *Executor) sandboxIs(wanted sandbox.Mode) bool {
	if e.runner == nil {
		return false
	}
	mode, _ := e.runner.Sandbox()
	return mode == wanted
}

// nameSandbox marks a failure that may be Landlock's doing. Nothing tells which of a command's calls it refused.
func (e *Executor) nameSandbox(r *run, result runner.Result, failure *task.Failure) {
	if failure == nil || failure.Fault != task.TaskFault || !e.sandboxIs(sandbox.Landlock) ||
		r.need.inGo() || r.need.Function == task.FunctionWasm || result.Passed != runner.NoLimit && result.Passed != runner.TimeLimit {
		return
	}
	failure.StrictSandbox = true
	failure.Reason += " (under the landlock sandbox)"
}
