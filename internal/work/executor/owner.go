package executor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

// Suspend stops the running tasks in place, gives back the others and takes no
// more. A Go function cannot be stopped, and runs on.
func (e *Executor) Suspend(reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.setBusy(cmp.Or(reason, "paused"))
	e.giveBack(errOwner, func(r *run) bool { return r.state != running })
}

// Evict gives all tasks back and takes no more. Those that have checkpoints save first.
func (e *Executor) Evict(reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.setBusy(cmp.Or(reason, "paused"))
	e.dismiss(errOwner, func(*run) bool { return true })
}

// Resume undoes [Executor.Suspend], [Executor.Park] and [Executor.Evict].
func (e *Executor) Resume() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.setBusy("")
}

func (e *Executor) setBusy(reason string) {
	if e.busy == reason {
		return
	}
	if e.busy = reason; reason != "" {
		e.endResidents(func(*slot) bool { return true })
	}
	for _, r := range e.running {
		if reason == "" {
			r.suspension = suspension{}
		}
		if r.slot != nil {
			r.slot.setSuspended(reason != "")
		}
	}
	for _, s := range e.sessions() {
		e.tellBusy(s)
	}
}

// giveBack ends the tasks that match, and tells their coordinators.
func (e *Executor) giveBack(cause error, match func(*run) bool) {
	for _, s := range e.sessions() {
		var returned []task.Key
		for key, r := range s.runs {
			if match(r) {
				e.disown(s, r, cause)
				returned = append(returned, key)
			}
		}
		if len(returned) > 0 {
			s.send(task.Up{Returned: returned})
		}
	}
	for _, r := range e.running {
		if match(r) {
			e.abort(r, cause)
		}
	}
}

// Drop ends all work from or for a peer that is no longer a member, which may be this one.
func (e *Executor) Drop(id peer.ID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.dropJobs(errRevoked, func(j *job) bool { return j.submitter == id || id == e.self })
	for _, s := range e.sessions() {
		if s.from == id {
			e.end(s, errRevoked)
		}
	}
	for _, j := range e.jobs {
		for _, r := range e.orphansOf(j) {
			if r.assigner == id {
				e.abort(r, errRevoked)
			}
		}
	}
}

func (e *Executor) dropJobs(cause error, match func(*job) bool) {
	for _, j := range e.jobs {
		if match(j) {
			for len(j.sessions) > 0 {
				e.end(j.sessions[0], cause)
			}
			e.forget(j)
		}
	}
}

// Leave is [Executor.HandOver] for good.
func (e *Executor) Leave(ctx context.Context) {
	e.mu.Lock()
	e.stopping = true
	e.mu.Unlock()
	e.HandOver(ctx)
}

// Stay takes tasks again after [Executor.HandOver].
func (e *Executor) Stay() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.leaving = e.stopping
}

// HandOver gives up all tasks and takes no more. It returns once they have saved, and every
// coordinator has had this peer's only copies moved, or when ctx ends.
func (e *Executor) HandOver(ctx context.Context) {
	e.mu.Lock()
	e.leaving = true
	// [task.Up.Leaving] gives up all tasks, so it waits for those that save.
	saving := e.dismiss(errLeft, func(r *run) bool { return r.saver != nil && len(r.claims) > 0 })
	savers, waits := []*saver{}, map[*session]bool{}
	for _, r := range saving {
		savers = append(savers, r.saver)
		for _, s := range r.claims {
			waits[s] = true
		}
	}
	sessions := e.sessions()
	for _, s := range sessions {
		if s.outbox == nil {
			e.lose(s)
		}
		if waits[s] {
			s.send(task.Up{Busy: new("it is shutting down")})
		} else {
			s.send(task.Up{Leaving: true})
		}
	}
	e.giveBack(errLeft, func(r *run) bool { return !slices.Contains(saving, r) })
	e.mu.Unlock()
	for _, v := range savers {
		select {
		case <-v.gone:
		case <-ctx.Done():
		}
	}
	e.mu.Lock()
	for s := range waits {
		s.send(task.Up{Leaving: true})
	}
	e.mu.Unlock()
	for _, s := range sessions {
		select {
		case <-s.ctx.Done():
		case <-ctx.Done():
		}
	}
}

// Status describes an executor for its owner.
type Status struct {
	// Sandbox is empty if the peer starts no processes. SandboxNote says why
	// it is not a better one, and what follows from that.
	Sandbox, SandboxNote string
	Busy                 string
	Tasks                []Running
	// Functions names all that the peer takes, the built-in ones too.
	Functions []string
	GPUs      []string
	// CPUGiven is the CPU time of all tasks that ever ran here for other peers.
	CPUGiven time.Duration
	Gifts    []Gift
}

// Status says what the executor does just now.
func (e *Executor) Status() Status {
	status := Status{Functions: e.Builtins()}
	status.Gifts, status.CPUGiven = e.given()
	if e.hasRunner.Load() {
		mode, note := e.runner.Sandbox()
		status.Sandbox, status.SandboxNote = string(mode), note
		if !e.takesCommands() {
			status.SandboxNote += "; so only wasm and offered functions run, unless you give --trust-members"
		}
		found, _ := e.gpus() // a job that asks for one is told why there is none
		for _, g := range found {
			status.GPUs = append(status.GPUs, g.Name)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	status.Busy = e.refusal()
	status.Functions = append(status.Functions, slices.Sorted(maps.Keys(e.functions))...)
	for _, r := range e.running {
		status.Tasks = append(status.Tasks, r.describe())
	}
	return status
}
