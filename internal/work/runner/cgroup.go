package runner

import (
	"context"
	"errors"
	"time"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

const (
	// killedStatus is the exit status after SIGKILL.
	killedStatus = 128 + 9
	// quickestKill is less time than any task needs to fill its cgroup. One that succeeds sooner costs no look at that.
	quickestKill = 10 * time.Millisecond
)

// enterCgroup comes after the helper has built its sandbox, which would be slow at the tasks' weight.
func (s *Slot) enterCgroup(h *helper) (err error) {
	if tree := s.runner.config.Cgroup; tree != nil {
		if h.group, err = tree.Add(h.process.Process.Pid); err != nil {
			_ = h.close()
		}
	}
	return err
}

func (h *helper) leaveCgroup() {
	if h.group != nil {
		_ = h.group.Remove() // what will not go now goes when the peer next starts
		h.group = nil
	}
}

// runLimited is h.run, with the kernel holding the task to its memory limit if the
// helper is in a cgroup. The kernel kills the helper with the task, so no output is kept.
func (s *Slot) runLimited(ctx context.Context, h *helper, r request, command Command) (Result, error) {
	group := h.group
	if group == nil {
		return h.run(ctx, r, command)
	}
	defer group.End()
	if err := group.Begin(r.Limits.Memory); err != nil {
		if command.Input != nil {
			_ = command.Input.Close()
		}
		return Result{}, err
	}
	began, earlier := time.Now(), time.Duration(h.reported.Load())
	result, err := h.run(ctx, r, command)
	var killed, ownLimit bool
	if h.reached && ctx.Err() == nil && (err != nil || result.Reason != "" || result.Wall >= quickestKill) {
		killed, ownLimit = group.Killed()
	}
	if !killed {
		return result, err
	}
	result = Result{Exit: killedStatus, Passed: MemoryLimit, Wall: time.Since(began), CPU: max(0, group.CPU()-earlier),
		Reason: "was killed by the kernel, which had run out of memory"}
	if ownLimit {
		result.Reason, result.PeakMemory = r.Limits.reason(MemoryLimit)+", and was killed by the kernel", r.Limits.Memory
	}
	s.forget(h)
	return result, errors.Join(empty(s.root, sandbox.TempDir, nil), s.root.RemoveAll(stdoutFile), s.root.RemoveAll(stderrFile))
}
