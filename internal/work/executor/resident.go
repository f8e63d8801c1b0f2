package executor

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/machine/gpu"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/work/runner"
)

// A resident program stays in its slot's sandbox between the calls of one job. Meanwhile the slot is idle, and any task may have its turn.

// An idle resident is suspended after freezeAfter, so that it uses no CPU for which nobody has a turn, and ended after residentFor.
const freezeAfter, residentFor = time.Second, 5 * time.Minute

// resident is what a slot's program was started with.
type resident struct {
	program blocks.Entry
	// label is the start of its command, for the owner's log.
	label   string
	files   []task.File
	timeout time.Duration
	need    *need
	limits  runner.Limits
}

func (n *need) resident() bool { return n.Features.Has(task.FeatureResident) }

func (*Executor) checkResident(n *need) string {
	switch {
	case !n.resident():
	case !runner.HostsResidents:
		return "runs no resident programs, which need Linux or macOS"
	case n.Function != task.FunctionRun || n.Features.Has(task.FeatureCheckpoint):
		return "takes a resident program only as a command with no checkpoints"
	}
	return ""
}

// checkCall refuses what only a task with a process of its own can have.
func checkCall(spec task.Spec) *task.Failure {
	_, values := task.SplitValues(spec.Inputs)
	if len(values) < 2 || values[0].Entry.Size > task.MaxProgram || slices.ContainsFunc(values, func(f task.File) bool { return f.Entry.Kind != blocks.File || !f.Entry.CID.Defined() }) {
		return taskFault("is a call whose program or values are missing, too large or not plain bytes")
	}
	allowed := task.Spec{Step: spec.Step, Item: spec.Item, Command: spec.Command, Env: spec.Env, Inputs: spec.Inputs, Timeout: spec.Timeout}
	if !reflect.DeepEqual(spec, allowed) {
		return taskFault("is a call, and yet has more than inputs and a timeout")
	}
	return nil
}

// holdWarm holds all that a call needs, if that is here and can be had at once.
func (e *Executor) holdWarm(r *run) (ok bool) {
	// The store may hash a file before it vouches for it.
	const largest = 1 << 20
	for _, value := range r.copiedInputs() {
		if value.Inline() {
			continue
		}
		if r.inputs.Add(value.Entry); value.Entry.Size > largest || !e.config.Store.Has(value.Entry) {
			return false
		}
	}
	r.software, ok = r.need.warm.Load().Again()
	return ok
}

func (p *resident) serves(r *run, program task.File, files []task.File) bool {
	return p.program == program.Entry && p.timeout == r.spec.Timeout && p.need.limit == r.need.limit && p.need.CPUs == r.need.CPUs &&
		slices.EqualFunc(p.files, files, func(a, b task.File) bool { return a.Entry == b.Entry })
}

func (e *Executor) callResident(ctx context.Context, r *run) (runner.Result, *task.Failure) {
	s := r.slot
	files, values := task.SplitValues(r.spec.Inputs)
	if !s.commands.Resides() || !s.resident.serves(r, values[0], files) {
		if result, failure := e.startResident(ctx, r, values[0], files); failure != nil {
			s.spoilt = true
			return result, failure
		}
	}
	r.began = time.Now()
	guarded, stop := e.guardDisk(ctx, r)
	allowance := e.diskAllowance()
	result, err := s.commands.Call(guarded, runner.Command{
		SaveStderr: r.stderrToSave(allowance), Suspended: e.noteSuspension(r),
		Peeked: func(stdout, stderr runner.Tail) { e.sendGlimpse(r, stdout, stderr) },
	}, func(calls *bufio.Writer, answers *bufio.Reader) (err error) {
		r.values, err = conversation{e.config.Store, r.outputs, allowance, calls, answers}.call(guarded, values[1:])
		return err
	})
	if err = cmp.Or(err, stop(result)); errors.Is(err, errBreach) {
		return result, taskFault("%v", err)
	} else if err != nil {
		return result, peerFault("could not be run: %v", err)
	}
	return result, failureOf(result, r.need, s.resident.limits)
}

func (e *Executor) startResident(ctx context.Context, r *run, program task.File, files []task.File) (runner.Result, *task.Failure) {
	s := r.slot
	r.need.warm.Store(new(r.software))
	if r.warm {
		r.warm = false
		r.room.Release()
		if err := e.gatherInputs(r); err != nil {
			return runner.Result{}, inputFailure(err)
		}
	}
	if failure := e.readProgram(r, program); failure != nil {
		return runner.Result{}, failure
	}
	if err := s.commands.Evict(); err != nil {
		return runner.Result{}, peerFault("could not clear its folder: %v", err)
	}
	if result, failure := e.activate(ctx, r); failure != nil {
		return result, failure
	}
	// The program's start is like a task that has only the files for its inputs.
	start := &run{ctx: ctx, slot: s, spec: task.Spec{Inputs: files}}
	for entry := range e.filesOf(start) {
		r.copied = min(r.copied+e.config.Store.Space(entry), unlimited)
	}
	e.makeWay(r.copied)
	err := r.room.Grow(r.copied)
	if err == nil {
		err = e.stage(start, writtenBy(start.spec))
	}
	if err != nil {
		return runner.Result{}, peerFault("could not lay out its files: %v", err)
	}
	c, allowance := r.spec.Command, e.diskAllowance()
	limits := runner.Limits{Time: max(r.spec.Timeout, 0), Memory: r.need.limit, Disk: r.copied + allowance, Stdout: min(allowance, maxOutput), Stderr: maxOutput}
	s.resident = &resident{program: program.Entry, label: fmt.Sprintf("a call of %.100s", typed(c)), files: files, timeout: r.spec.Timeout, need: r.need, limits: limits}
	if err := s.commands.Reside(r.software.Relocate(runner.Command{Script: c.Script, Lenient: c.Lenient, Argv: c.Argv,
		CPUs: r.need.CPUs, Zone: r.zone, Env: e.environment(r), Limits: limits}, r.need.view.Readable)); err != nil {
		return runner.Result{}, peerFault("could not be run: %v", err)
	}
	return runner.Result{}, nil
}

// readProgram gives a call the command and the variables of the program that it is to start.
func (e *Executor) readProgram(r *run, file task.File) *task.Failure {
	var err error
	if !file.Inline() {
		if file.Data, err = e.config.Store.ReadFile(file.Entry.CID); err != nil {
			return peerFault("could not read its program: %v", err)
		}
	}
	program, err := wire.Unmarshal[task.Program](file.Data)
	if err != nil {
		return taskFault("has a malformed program: %v", err)
	}
	r.spec.Command, r.spec.Env = program.Command, program.Env
	return checkSpec(r.need, r.spec, nil)
}

// endResidents ends the idle ones that match, from the one that has been idle longest. It needs the lock.
func (e *Executor) endResidents(match func(*slot) bool) {
	e.idle = slices.DeleteFunc(e.idle, func(s *slot) bool {
		end := s.resident != nil && match(s)
		if end {
			e.closeSlot(s)
		}
		return end
	})
}

// makeRoomFor ends the idle residents whose memory or cards a task that is starting may need.
// Each counts for all that its calls reserve.
func (e *Executor) makeRoomFor(r *run) {
	excess := e.queue.Used().Memory - e.memory
	for _, s := range e.idle {
		if s.resident != nil {
			excess += s.resident.need.reserved
		}
	}
	e.endResidents(func(s *slot) bool {
		n := s.resident.need
		end := excess > 0 && n.reserved > 0 || slices.ContainsFunc(s.gpus, func(g gpu.GPU) bool { return slices.Contains(r.gpus, g) })
		if end {
			excess -= n.reserved
		}
		return end
	})
}

// reviewResidents acts on the time that they have been idle, and on a machine that is short of memory.
func (e *Executor) reviewResidents() {
	short := sync.OnceValue(func() bool {
		total, available := e.machineMemory()
		return float64(available) < leastAvailable*float64(total)
	})
	e.endResidents(func(s *slot) bool {
		idle := time.Since(s.idleSince)
		if idle < freezeAfter {
			return false
		}
		s.setSuspended(true)
		return idle > residentFor || short()
	})
}
