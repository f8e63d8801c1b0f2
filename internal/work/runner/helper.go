package runner

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/work/cgroup"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// exitPatience is how long a helper may take to end its task and clear up.
const exitPatience = 30 * time.Second

// helper is the peer's end of a helper process.
type helper struct {
	process                   *exec.Cmd
	requests, replies, orders *os.File
	reader                    *bufio.Reader
	stderr                    Stderr
	pid                       int
	// reported adds up the CPU time of the tasks that it has finished, and cancelled is that of the one that it has not.
	reported, cancelled atomic.Int64
	// group is nil unless the runner has a cgroup.
	group *cgroup.Group
	// reached says that the helper was still there to take the last request.
	reached bool
}

func startHelper(setup setup, pipes []*os.File) (*helper, error) {
	setup.Resident = len(pipes) > 0
	h := &helper{}
	if err := h.start(setup.Plan, pipes); err != nil {
		return nil, errors.Join(err, h.close())
	}
	if _, err := h.await(wire.Write(h.requests, setup), Command{}); err != nil {
		_ = h.close()
		return nil, err
	}
	return h, nil
}

func (h *helper) start(plan sandbox.Plan, pipes []*os.File) error {
	backend, err := sandbox.New(plan.Mode)
	if err != nil {
		return err
	}
	self, err := executable()
	if err != nil {
		return err
	}
	var requests, replies, orders *os.File
	if requests, h.requests, err = os.Pipe(); err != nil {
		return err
	}
	defer requests.Close()
	if h.replies, replies, err = os.Pipe(); err != nil {
		return err
	}
	defer replies.Close()
	if orders, h.orders, err = os.Pipe(); err != nil {
		return err
	}
	defer orders.Close()
	h.reader = bufio.NewReader(h.replies)

	process := &exec.Cmd{
		Path: self, Args: []string{helperName}, Env: append(systemEnv(), "GOMAXPROCS=2"),
		Stdin: requests, Stdout: replies, Stderr: &h.stderr,
	}
	if err := detach(process, orders); err != nil {
		return err
	}
	process.ExtraFiles = append(process.ExtraFiles, pipes...)
	if err := backend.Start(process, plan); err != nil {
		return err
	}
	h.process, h.pid = process, process.Process.Pid
	return nil
}

// run leaves the helper fit only to be closed if it returns an error.
func (h *helper) run(ctx context.Context, r request, command Command) (Result, error) {
	stop := context.AfterFunc(ctx, func() {
		h.cancelled.Store(int64(h.taskCPU()))
		_ = h.orders.Close()
	})
	err := wire.Write(h.requests, r)
	h.reached = err == nil
	if command.Input != nil {
		defer sendInput(h.requests, command.Input)()
	}
	if command.Nudges != nil {
		defer h.sendNudges(command.Nudges)()
	}
	result, err := h.await(err, command)
	if !stop() {
		return Result{CPU: max(result.CPU, time.Duration(h.cancelled.Load()))}, context.Cause(ctx)
	}
	h.reported.Add(int64(result.CPU))
	return result, err
}

// await reads the answer to a message whose sending gave err.
func (h *helper) await(err error, command Command) (Result, error) {
	var answer reply
	for err == nil {
		if answer, err = wire.Read[reply](h.reader, maxReply); answer.Tails != nil {
			if command.Peeked != nil {
				command.Peeked(answer.Tails[0], answer.Tails[1])
			}
			continue
		}
		if answer.Frozen != nil {
			command.Frozen(*answer.Frozen)
			h.order(orderThaw)
			continue
		}
		if held := answer.Suspended; held != nil {
			if command.Suspended != nil {
				command.Suspended(held.Wall, held.Memory)
			}
			continue
		}
		if len(answer.Chunk) == 0 || command.Output == nil {
			break
		}
		if _, err := command.Output.Write(answer.Chunk); err != nil {
			_ = h.close()
			return Result{}, fmt.Errorf("spool its stdout: %w", err)
		}
	}
	switch {
	case err != nil:
		if cause := h.close(); cause != nil {
			err = cause
		}
		return Result{}, fmt.Errorf("the slot's helper process ended: %w", err)
	case answer.Error != "":
		return Result{}, errors.New(answer.Error)
	}
	return answer.Result, nil
}

func (h *helper) order(order byte) {
	_, _ = h.orders.Write([]byte{order}) // a helper that is gone runs nothing
}

// close waits for the process, and says why it ended if it was not asked to.
func (h *helper) close() error {
	for _, pipe := range []*os.File{h.orders, h.requests, h.replies} {
		_ = pipe.Close()
	}
	process := h.process
	if process == nil {
		return nil
	}
	h.process = nil
	timer := time.AfterFunc(exitPatience, func() { _ = process.Process.Kill() })
	defer timer.Stop()
	err := process.Wait()
	if line, _, _ := bytes.Cut(h.stderr.tail().Data, []byte("\n")); err != nil && len(line) > 0 {
		return fmt.Errorf("%w: %s", err, line)
	}
	return err
}
