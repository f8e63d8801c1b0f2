package executor

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/runner"
)

// Evidence is what a receipt tells of a run beside its results, to a coordinator
// with [task.FeatureRecords]. Failing to gather it never fails a task.

const (
	// maxWholeStderr bounds [task.Receipt.WholeStderr].
	maxWholeStderr = 256 << 20
	// These bound [task.Failure.Partial], and maxPartialSearch the paths that are looked at for it.
	maxPartialFiles, maxPartialBytes = 1000, 1 << 30
	maxPartialSearch                 = 100_000
)

// stderrToSave leaves most of the disk that a task may use to its outputs.
func (r *run) stderrToSave(allowance int64) int64 {
	if !r.records {
		return 0
	}
	return min(maxWholeStderr, allowance/4+1)
}

// stderrOfFunction looks at the disk only if the function's stderr turns out to be long.
func (e *Executor) stderrOfFunction(r *run) *runner.Stderr {
	if !r.records {
		return &runner.Stderr{}
	}
	return &runner.Stderr{Create: func() (*os.File, int64, error) {
		file, err := os.OpenFile(r.slot.stderrFile(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		return file, r.stderrToSave(e.diskAllowance()), err
	}}
}

// addEvidence comes after the outputs are stored, so that it takes no space that they need.
func (e *Executor) addEvidence(r *run, pin *blocks.Pin, result runner.Result, receipt *task.Receipt) {
	receipt.StderrBytes, receipt.PeakMemory = result.StderrBytes, result.PeakMemory
	if result.StderrBytes > task.MaxInline {
		var stored bool
		if receipt.WholeStderr, stored = e.storeStderr(r, pin, result); stored && receipt.Failure == nil {
			receipt.Stderr = lastBytes(receipt.Stderr, task.ShortStderr)
		}
	}
	failure := receipt.Failure
	if failure == nil || failure.Fault != task.TaskFault || r.direct || len(r.spec.Outputs) == 0 {
		return
	}
	root, err := os.OpenRoot(r.slot.dir)
	if err != nil {
		return
	}
	defer root.Close()
	written := e.findWritten(r, root)
	// Storing a file may move it away, so the log is read first.
	if result.StderrBytes == 0 {
		failure.LogPath, failure.Log = findLog(root, written, r.script)
	}
	failure.Partial = e.storePartial(r, pin, written)
}

func lastBytes(data []byte, n int) []byte { return data[max(len(data)-n, 0):] }

func (e *Executor) storeStderr(r *run, pin *blocks.Pin, result runner.Result) (entry blocks.Entry, stored bool) {
	var err error
	switch {
	case result.StderrFile != "":
		dir, name := filepath.Split(result.StderrFile)
		entry, _, err = e.config.Store.Adopt(r.ctx, pin, dir, name)
	case int64(len(result.Stderr)) == result.StderrBytes:
		entry, err = e.config.Store.PutBytes(pin, result.Stderr)
	}
	if err != nil {
		e.config.Logger.Debug("cannot store a task's stderr", "job", r.job.id, "error", err)
		return blocks.Entry{}, false
	}
	return blocks.Entry{CID: entry.CID, Size: entry.Size}, entry.CID.Defined()
}

// writtenFile is a plain file among a task's declared outputs.
type writtenFile struct {
	path string
	info fs.FileInfo
}

// findWritten lists the plain files at or inside the declared outputs, nearest
// the top first. It leaves out the inputs that are as they were staged.
func (e *Executor) findWritten(r *run, root *os.Root) (written []writtenFile) {
	var todo []string
	for _, output := range r.spec.Outputs {
		if output.Glob {
			todo = append(todo, glob(root, output.Path, maxPartialSearch-len(todo))...)
		} else if !output.Print && inRealFolders(root, output.Path) {
			todo = append(todo, output.Path)
		}
	}
	inputs := map[string]blocks.Entry{}
	for entry := range e.filesOf(r) {
		inputs[entry.Path] = entry
	}
	todo = outermost(todo)
	for i := 0; i < min(len(todo), maxPartialSearch) && r.ctx.Err() == nil; i++ {
		name := todo[i]
		switch info, err := root.Lstat(name); {
		case err != nil:
		case info.IsDir() && len(todo) < maxPartialSearch:
			for _, child := range list(root, name) {
				todo = append(todo, name+"/"+child.Name())
			}
		case info.Mode().IsRegular():
			if input, staged := inputs[name]; !staged || input.Size != info.Size() || !hasContent(root, name, input.Size, input.CID) {
				written = append(written, writtenFile{name, info})
			}
		}
	}
	return written
}

// storePartial stores the smallest files first, as far as there is room.
func (e *Executor) storePartial(r *run, pin *blocks.Pin, written []writtenFile) (partial []blocks.Entry) {
	// However many tasks fail, two thirds of the disk stay free for those that follow.
	room := min(maxPartialBytes, (e.diskAllowance()-2*e.config.Store.Usage().Pinned)/3)
	slices.SortStableFunc(written, func(a, b writtenFile) int { return cmp.Compare(a.info.Size(), b.info.Size()) })
	for _, file := range written {
		if room -= file.info.Size(); room < 0 || len(partial) == maxPartialFiles || r.ctx.Err() != nil {
			break
		}
		if entry, _, err := e.config.Store.Adopt(r.ctx, pin, r.slot.dir, file.path); err == nil {
			partial = append(partial, entry)
		}
	}
	slices.SortFunc(partial, func(a, b blocks.Entry) int { return cmp.Compare(a.Path, b.Path) })
	return partial
}
