package executor

import (
	"cmp"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/runner"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// minBound is the size above which [blocks.Store.Stage] offers to leave a file in the store.
const minBound = 1 << 20

// isLocal also refuses what only this system reads as leaving a folder, such as a\..\.. or NUL.
func isLocal(path string) bool { return filepath.IsLocal(filepath.FromSlash(path)) }

// writtenBy is what a task declares that it writes. An input that it covers is updated in place.
func writtenBy(spec task.Spec) runner.Outputs {
	w := runner.Outputs{Paths: map[string]bool{}}
	for _, output := range spec.Outputs {
		if output.Glob {
			w.Globs = append(w.Globs, output.Path)
		} else {
			w.Paths[output.Path] = true
		}
	}
	if spec.Spawn != "" {
		w.Paths[spec.Spawn] = true
	}
	return w
}

// filesOf yields every file among a task's inputs, those inside folders too. The inputs must be here.
func (e *Executor) filesOf(r *run) iter.Seq[blocks.Entry] {
	return func(yield func(blocks.Entry) bool) {
		for _, input := range r.spec.Inputs {
			top := input.Entry
			if top.Kind == blocks.File && !yield(top) {
				return
			}
			if top.Kind != blocks.Dir || !top.CID.Defined() {
				continue
			}
			contents, _ := e.config.Store.Contents(top) // Stage reports the error
			for _, entry := range contents {
				if entry.Path = top.Path + "/" + entry.Path; entry.Kind == blocks.File && !yield(entry) {
					return
				}
			}
		}
	}
}

// binder says which inputs the sandbox shows from the store, with no copy made.
func (e *Executor) binder(r *run, w runner.Outputs) func(blocks.Entry) bool {
	can := !r.need.inGo() && r.need.Function != task.FunctionWasm && e.runner.CanBind()
	return func(entry blocks.Entry) bool {
		// The executor itself reads a value that comes in a file.
		return can && entry.Size > minBound && !entry.Exec && !w.Covers(entry.Path) &&
			(r.need.function == nil || !r.need.function.readsValueFrom(r.spec.Command.Args, entry.Path))
	}
}

// stage lays out a task's folder.
func (e *Executor) stage(r *run, w runner.Outputs) ([]sandbox.Bind, error) {
	entries, inline := make([]blocks.Entry, 0, len(r.spec.Inputs)), map[cid.Cid][]byte{}
	for _, input := range r.spec.Inputs {
		entries = append(entries, input.Entry)
		if len(input.Data) > 0 {
			inline[input.Entry.CID] = input.Data
		}
	}
	for _, folder := range outputFolders(append(slices.Clip(r.spec.Outputs), task.Output{Path: r.spec.Spawn})) {
		entries = append(entries, blocks.Entry{Path: folder, Kind: blocks.Dir})
	}
	if len(entries) == 0 && len(w.Paths) < 2 {
		return nil, nil
	}
	options := blocks.StageOptions{Inline: inline, Leave: e.binder(r, w), Outputs: slices.Sorted(maps.Keys(w.Paths))}
	left, err := e.config.Store.Stage(r.ctx, r.slot.dir, entries, options)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(e.readTimes(r.spec.Inputs), task.SetTimes(e.config.Store, r.slot.dir, r.spec.Inputs)); err != nil {
		return nil, err
	}
	if r.staged, err = e.noteStaged(r); err != nil {
		return nil, err
	}
	binds := make([]sandbox.Bind, len(left))
	for i, file := range left {
		binds[i] = sandbox.Bind(file)
	}
	return binds, e.protect(r, w)
}

// outputFolders lists the folders that outputs go into.
func outputFolders(outputs []task.Output) []string {
	var folders []string
	for _, output := range outputs {
		folder := path.Dir(output.Path)
		if output.Glob {
			folder = globFolder(output.Path)
		}
		if folder != "." {
			folders = append(folders, folder)
		}
	}
	return slices.Compact(folders)
}

// protect makes the inputs that are not updated in place read-only. They are
// private copies, so this guards the task against its own mistakes and no more.
func (e *Executor) protect(r *run, w runner.Outputs) error {
	for entry := range e.filesOf(r) {
		if w.Covers(entry.Path) {
			continue
		}
		name := filepath.Join(r.slot.dir, filepath.FromSlash(entry.Path))
		// A later input may have taken its place.
		if info, err := os.Lstat(name); err == nil && info.Mode().IsRegular() {
			if err := os.Chmod(name, info.Mode()&^fs.FileMode(0o222)); err != nil {
				return err
			}
		}
	}
	return nil
}
