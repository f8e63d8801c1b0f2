package executor

import (
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/runner"
	"github.com/moyai-net/moyai/internal/task"
)

// minBound is the size above which [blocks.Store.Stage] offers to leave a file in the store.
const minBound = 1 << 20

// isLocal also refuses what only this system reads as leaving a folder, such as a\..\.. or NUL.
func isLocal(path string) bool { return filepath.IsLocal(filepath.FromSlash(path)) }

// written is what a task declares that it writes.
type written struct {
	paths map[string]bool
	globs []string
}

func writtenBy(spec task.Spec) written {
	w := written{paths: map[string]bool{}}
	for _, output := range spec.Outputs {
		if output.Glob {
			w.globs = append(w.globs, output.Path)
		} else {
			w.paths[output.Path] = true
		}
	}
	return w
}

// covers reports whether a file is an output or lies in one, and so is updated in place.
func (w written) covers(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if w.paths[name] || slices.ContainsFunc(w.globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) }) {
			return true
		}
	}
	return false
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
func (e *Executor) binder(r *run, w written) func(blocks.Entry) bool {
	can := !r.need.inGo() && r.need.Function != task.FunctionWasm && e.runner.CanBind()
	return func(entry blocks.Entry) bool {
		// The executor itself reads a value that comes in a file.
		return can && entry.Size > minBound && !entry.Exec && !w.covers(entry.Path) &&
			(r.need.function == nil || !r.need.function.readsValueFrom(r.spec.Command.Args, entry.Path))
	}
}

// stage lays out a task's folder.
func (e *Executor) stage(r *run) ([]runner.Bind, error) {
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
	if len(entries) == 0 {
		return nil, nil
	}
	w := writtenBy(r.spec)
	left, err := e.config.Store.Stage(r.ctx, r.slot.dir, entries, blocks.StageOptions{Inline: inline, Leave: e.binder(r, w)})
	if err != nil {
		return nil, err
	}
	binds := make([]runner.Bind, len(left))
	for i, file := range left {
		binds[i] = runner.Bind(file)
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
func (e *Executor) protect(r *run, w written) error {
	for entry := range e.filesOf(r) {
		if w.covers(entry.Path) {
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
