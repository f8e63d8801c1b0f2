package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/runner"
)

const (
	// printedPath holds, in a checkpoint, what the task had printed.
	printedPath = ".moyai-stdout"
	// leastEvery bounds how often a coordinator can have a task frozen.
	leastEvery = 100 * time.Millisecond
	// maxComplaints bounds the [task.Unsaved] of one run.
	maxComplaints = 4
)

// saver makes the checkpoints of one run.
type saver struct {
	// storing is held while one is being made, and guards the fields up to the next gap.
	storing sync.Mutex
	// last is the state in the latest checkpoint, which may be the one that the run resumed.
	last []blocks.Entry
	// settled is how the files of last looked, if any change to them would show in that.
	settled    []stateEntry
	complaints []string
	// leftOut and begun are as in [stateCopy], for the checkpoint that is being made.
	leftOut string
	begun   runner.Outputs
	// restored are watched until the run has made a checkpoint, by when its command has started. lost is the one that fails it.
	restored []restoredOutput
	lost     string

	// The rest is guarded by Executor.mu. stop tells the task to save and end, and is nil unless it is running.
	stop func()
	// leaving is why it was told to.
	leaving error
	// gone is closed when the run has had its last word: a receipt, or its return.
	gone chan struct{}
}

func (r *run) newSaver(stop func()) *saver {
	v := &saver{stop: stop, gone: make(chan struct{}), restored: r.restored}
	if r.resume != nil {
		v.last = task.Entries(r.resume.Files)
	}
	return v
}

// isState is false for stdout and outputs, since a task that has only added to those has saved nothing new.
func (v *saver) isState(entry blocks.Entry) bool {
	return entry.Path != printedPath && !v.begun.Covers(entry.Path)
}

func (v *saver) stateIn(entries []blocks.Entry) []blocks.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(entry blocks.Entry) bool { return !v.isState(entry) })
}

// keepsOutputs reports whether a resumed task may still give a right result. It needs v.storing.
func (r *run) keepsOutputs(v *saver) bool {
	if v.lost == "" && v.restored != nil {
		v.lost, r.doubtful = r.judgeRestored(v.restored)
	}
	return v.lost == ""
}

// resumed are the files that are laid over the task's inputs.
func (r *run) resumed() []task.File {
	if r.resume == nil {
		return nil
	}
	return r.resume.Files
}

// restore comes after [Executor.noteStaged], so that these files count as written by the task.
func (e *Executor) restore(r *run) error {
	if r.resume == nil || r.need.inGo() || r.spec.Checkpoint == nil {
		return nil
	}
	root, err := os.OpenRoot(r.slot.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := r.clearState(root); err != nil {
		return err
	}
	files := r.resume.Files
	if _, err := e.config.Store.Stage(r.ctx, r.slot.dir, task.Entries(files), blocks.StageOptions{Inline: inlineData(files)}); err != nil {
		return err
	}
	err = task.SetTimes(e.config.Store, r.slot.dir, files)
	r.restored = r.noteRestored(root)
	return err
}

// runCommand runs a task in its slot, and takes its checkpoints if it has any.
func (e *Executor) runCommand(ctx context.Context, r *run, command runner.Command) (runner.Result, error) {
	if r.spec.Checkpoint == nil {
		return r.slot.commands.Run(ctx, command)
	}
	v := r.newSaver(r.slot.commands.Stop)
	command.Saving = &runner.Saving{Files: statePatterns(r.spec), Every: max(r.spec.Checkpoint.Every, leastEvery), Within: task.SaveWithin}
	if slices.ContainsFunc(r.resumed(), func(f task.File) bool { return f.Entry.Path == printedPath && f.Entry.Kind == blocks.File }) {
		command.Saving.Printed = printedPath
	}
	// Python would take with it what it had printed last.
	command.Env = append([]string{"PYTHONUNBUFFERED=1"}, command.Env...)
	var storing sync.WaitGroup
	command.Frozen = func(frozen runner.Frozen) {
		if !v.storing.TryLock() { // the last one is still being hashed
			return
		}
		if !r.keepsOutputs(v) {
			v.storing.Unlock()
			r.slot.commands.Stop()
			return
		}
		copied, err := e.copyState(r, v, frozen)
		storing.Go(func() {
			defer v.storing.Unlock()
			e.storeState(r, v, copied, err)
		})
	}
	e.mu.Lock()
	r.saver = v
	e.mu.Unlock()

	result, err := r.slot.commands.Run(ctx, command)
	storing.Wait()
	if err == nil && !result.NeedsCopies {
		e.finishSaving(r, v, &result)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil && result.Reason == "" {
		r.job.dropSaved(r.key) // its outputs may need the space
	}
	if v.stop = nil; v.leaving != nil {
		r.slot.spoilt = true
		if err != nil || result.Reason != "" || result.NeedsCopies {
			e.giveBack(v.leaving, func(other *run) bool { return other == r })
		}
	}
	return result, err
}

// finishSaving takes what a task has left after SIGTERM, unless that may be worse than the checkpoint before.
// It fails one that has lost an output, which the coordinator then tries without this checkpoint.
func (e *Executor) finishSaving(r *run, v *saver, result *runner.Result) {
	v.storing.Lock()
	defer v.storing.Unlock()
	switch {
	case !r.keepsOutputs(v):
		result.Reason, r.slot.spoilt = fmt.Sprintf("emptied %.200q when it went on from its checkpoint", v.lost), true
		e.complain(r, v, fmt.Errorf("its command empties %.200q when it goes on; let it do so only when there is no state", v.lost))
	case !result.Stopped:
	case result.Torn != "":
		e.complain(r, v, fmt.Errorf("it was still writing %.200q when it had to stop", result.Torn))
	default:
		copied, err := e.copyState(r, v, runner.Frozen{Wall: result.Wall, Open: result.Open, Stdout: result.Stdout, StdoutFile: result.StdoutFile})
		e.storeState(r, v, copied, err)
	}
}

// storeState takes the results of [Executor.copyState].
func (e *Executor) storeState(r *run, v *saver, copied *stateCopy, err error) {
	if copied == nil {
		e.complain(r, v, err)
		return
	}
	defer os.RemoveAll(copied.dir)
	copied.room.Release() // the files are about to be counted again, in the store
	if v.begun, v.leftOut = copied.begun, copied.leftOut; err == nil {
		err = e.save(r, v, copied.wall, func(pin *blocks.Pin) ([]task.File, error) { return e.adoptState(r.ctx, pin, copied) })
	}
	if e.complain(r, v, err); err == nil {
		v.settled = copied.settled
	}
}

// isGiven reports whether files are only what a task finds in its folder when it starts afresh.
func (e *Executor) isGiven(r *run, v *saver, files []task.File) bool {
	given := map[blocks.Entry]bool{}
	for entry := range e.filesOf(r) {
		given[entry] = true
	}
	for _, input := range r.spec.Inputs {
		given[input.Entry] = true
	}
	for _, file := range files {
		if !v.isState(file.Entry) || given[file.Entry] {
			continue
		}
		for entry := range file.All() {
			if entry.Kind != blocks.Dir && !given[entry] {
				return false
			}
		}
	}
	return true
}

// save makes a checkpoint of what store gives, unless that is the same as before. It needs v.storing.
func (e *Executor) save(r *run, v *saver, wall time.Duration, store func(*blocks.Pin) ([]task.File, error)) error {
	pin := e.config.Store.NewPin()
	files, err := store(pin)
	if err != nil || slices.Equal(v.stateIn(task.Entries(files)), v.stateIn(v.last)) || v.last == nil && e.isGiven(r, v, files) {
		pin.Release()
		return err
	}
	if v.last, v.restored = task.Entries(files), nil; r.resume != nil {
		wall += r.resume.Worked
	}
	checkpoint := &task.Checkpoint{Task: r.key, Files: files, Worked: wall, LeftOut: cmp.Or(r.leftOut(), r.doubtful, v.leftOut)}
	if checkpoint.LeftOut == "" && r.need.inGo() && !r.direct {
		checkpoint.LeftOut = r.anyBegun()
	}
	made := generation{checkpoint.Key(), &holding{pin: pin, refs: 1}}
	e.mu.Lock()
	defer e.mu.Unlock()
	defer made.files.release()
	if !r.aborted {
		r.job.publish(r, checkpoint, made)
	}
	return nil
}

// complain tells the user why a checkpoint was not taken, once for each reason. It needs v.storing.
func (e *Executor) complain(r *run, v *saver, err error) {
	if errors.Is(err, blocks.ErrNoSpace) {
		err = errNoRoomToSave
	}
	if err == nil || errors.Is(err, context.Canceled) || len(v.complaints) == maxComplaints || slices.Contains(v.complaints, err.Error()) {
		return
	}
	v.complaints = append(v.complaints, err.Error())
	e.config.Logger.Debug("cannot take a checkpoint", "job", r.job.id, "error", err)
	e.mu.Lock()
	defer e.mu.Unlock()
	r.tell(task.Up{Unsaved: &task.Unsaved{Task: r.key, Reason: clip(err.Error())}})
}

// dismiss gives back the tasks that match: at once, or after they have saved their state. It returns the latter.
func (e *Executor) dismiss(cause error, match func(*run) bool) (saving []*run) {
	for _, r := range e.running {
		if v := r.saver; v != nil && !r.aborted && (v.stop != nil || v.leaving != nil) && match(r) {
			if saving, v.leaving = append(saving, r), cause; v.stop != nil {
				v.stop()
			}
		}
	}
	e.giveBack(cause, func(r *run) bool { return match(r) && !slices.Contains(saving, r) })
	return saving
}

// yield obeys [task.Down.Yield].
func (e *Executor) yield(s *session, keys []task.Key) {
	e.mu.Lock()
	defer e.mu.Unlock()
	asked := map[*run]bool{}
	for _, key := range keys {
		if r := s.runs[key]; r != nil {
			asked[r] = true
		}
	}
	e.dismiss(errYielded, func(r *run) bool { return asked[r] })
	e.dispatch()
}
