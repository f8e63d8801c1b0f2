package executor

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/runner"
)

// exitedByItself is false for a command that a limit or a signal cut short, whose files may be half written.
func exitedByItself(result runner.Result, failure *task.Failure) bool {
	const firstSignal, lastSignal = 129, 192
	return failure == nil || failure.Fault == task.TaskFault && result.Passed == runner.NoLimit && failure.Exit != 0 && (failure.Exit < firstSignal || failure.Exit > lastSignal)
}

// collectChanges lists in a receipt what a task with [task.Spec.Changes] has done to its folder.
func (e *Executor) collectChanges(r *run, pin *blocks.Pin, receipt *task.Receipt) *task.Failure {
	own, err := os.OpenRoot(r.slot.dir)
	if err != nil {
		return peerFault("could not open its folder: %v", err)
	}
	defer own.Close()
	merged, err := os.OpenRoot(r.slot.merged())
	if err != nil {
		return peerFault("could not open its folder: %v", err)
	}
	defer merged.Close()
	missing, err := e.kindsOfInputs(r)
	if err != nil {
		return peerFault("could not list its inputs: %v", err)
	}
	var written []string
	for todo := []string{"."}; len(todo) > 0; todo = todo[1:] {
		children, err := readFolder(merged, todo[0])
		if err != nil {
			return outputFailure(todo[0], err)
		}
		for _, child := range children {
			name := path.Join(todo[0], child.Name())
			kind, sent := missing[name]
			switch delete(missing, name); {
			case !child.IsDir():
				if !sent || r.hasChanged(own, name) {
					written = append(written, name)
				}
			case sent && kind == blocks.Dir, len(list(merged, name)) > 0:
				todo = append(todo, name)
			default:
				written = append(written, name)
			}
		}
		if len(written) > blocks.MaxEntries {
			return taskFault("wrote more than the limit of %d files; pack them into an archive", blocks.MaxEntries)
		}
	}
	slices.Sort(written)
	outputs, failed, err := e.storeFiles(r.ctx, pin, own, written, r.newDater().timesAt(own, written))
	if err != nil {
		return outputFailure(failed, err)
	}
	receipt.Outputs, receipt.Removed = outputs, slices.Sorted(maps.Keys(missing))
	return nil
}

// kindsOfInputs has every path that a task starts with, the folders above its inputs too.
func (e *Executor) kindsOfInputs(r *run) (_ map[string]blocks.Kind, err error) {
	kinds, layered := map[string]blocks.Kind{}, r.layered()
	for i, input := range r.spec.Inputs {
		for above := path.Dir(input.Entry.Path); above != "."; above = path.Dir(above) {
			kinds[above] = blocks.Dir
		}
		if kinds[input.Entry.Path] = input.Entry.Kind; input.Entry.Kind != blocks.Dir || isBareFolder(input.Entry) {
			continue
		}
		if l := layered[i]; l != nil { // its manifest may have left the store
			err = fs.WalkDir(os.DirFS(l.tree.Dir), input.Entry.Path, func(name string, entry fs.DirEntry, err error) error {
				if kinds[name] = blocks.File; err == nil && entry.IsDir() {
					kinds[name] = blocks.Dir
				}
				return err
			})
		} else if input.Contents, err = e.config.Store.Contents(input.Entry); err == nil {
			for entry := range input.All() {
				kinds[entry.Path] = entry.Kind
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return kinds, nil
}

// hasChanged is for an input that is still there. One in a layer is in the task's own folder only once it has been changed.
func (r *run) hasChanged(own *os.Root, name string) bool {
	info, err := own.Lstat(name)
	old, copied := r.staged[name]
	return err == nil && (!copied || info.Mode().Type() != old.info.Mode().Type() || !old.untouched(own, name, info))
}
