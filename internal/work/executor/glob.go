package executor

import (
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/runner"
)

// backdate is how much older than the task an input looks that has not got its own
// time, so that a write changes that even where times are coarse.
const backdate = clockTick + time.Second

// stagedFile is a file, folder or symlink as the task found it.
type stagedFile struct {
	info fs.FileInfo
	// cid is a file's, target a symlink's, and children are the names in a folder.
	cid      cid.Cid
	target   string
	children []string
	// input says that a folder is an input or lies in one, and is not only a parent.
	input bool
}

// staged holds, by path, all that the globs in [task.Spec.Fresh] match before the task runs, and with [task.Spec.Changes] all that is copied.
type staged map[string]stagedFile

func (e *Executor) noteStaged(r *run) (staged, error) {
	if len(r.spec.Fresh) == 0 && !r.spec.Changes {
		return nil, nil
	}
	root, err := os.OpenRoot(r.slot.dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var todo []string
	if r.spec.Changes {
		todo = glob(root, "*", math.MaxInt)
	}
	for _, output := range r.spec.Outputs {
		if isFresh(r.spec, output) {
			todo = append(todo, glob(root, output.Path, math.MaxInt)...)
		}
	}
	if len(todo) == 0 {
		return nil, nil
	}
	cids, inputs := map[string]cid.Cid{}, runner.Outputs{Paths: map[string]bool{}}
	for entry := range e.filesOf(r) {
		cids[entry.Path] = entry.CID
	}
	for _, input := range r.spec.Inputs {
		inputs.Paths[input.Entry.Path] = true
	}
	own := map[int64]bool{}
	for t := range task.TimesOf(r.spec.Inputs) {
		own[t.Nanos] = true
	}
	before, earlier := staged{}, time.Now().Add(-backdate)
	for todo = outermost(todo); len(todo) > 0; todo = todo[1:] {
		name := todo[0]
		file := stagedFile{cid: cids[name]}
		if file.info, err = root.Lstat(name); err != nil {
			return nil, err
		}
		switch {
		case file.info.IsDir():
			file.input = inputs.Covers(name)
			for _, child := range list(root, name) {
				file.children, todo = append(file.children, child.Name()), append(todo, name+"/"+child.Name())
			}
		case !file.info.Mode().IsRegular():
			file.target, err = root.Readlink(name)
		case own[file.info.ModTime().UnixNano()], time.Since(file.info.ModTime()).Abs() > backdate:
		case root.Chtimes(name, time.Time{}, earlier) == nil:
			file.info, err = root.Lstat(name)
		}
		if before[name] = file; err != nil {
			return nil, err
		}
	}
	return before, nil
}

func isFresh(spec task.Spec, output task.Output) bool {
	return output.Glob && slices.Contains(spec.Fresh, output.Path)
}

// appendWritten adds what the task wrote at or inside a path. A folder that is
// only a parent stands for what is new in it. An input folder that has changed
// is listed whole, unless other tasks may share it and it has only gained.
func (before staged) appendWritten(names []string, root *os.Root, name, item string) []string {
	old, wasStaged := before[name]
	info, err := root.Lstat(name)
	if !wasStaged || err != nil || info.Mode().Type() != old.info.Mode().Type() {
		return append(names, name)
	}
	if !info.IsDir() {
		if old.untouched(root, name, info) {
			return names
		}
		return append(names, name)
	}
	children, err := readFolder(root, name)
	if err != nil {
		return append(names, name) // storing it reports why
	}
	outside, remaining := len(names), 0
	for _, child := range children {
		inner := name + "/" + child.Name()
		if _, ok := before[inner]; ok {
			remaining++
		}
		names = before.appendWritten(names, root, inner, item)
	}
	if own := item == "" || item == name; old.input && (remaining < len(old.children) || own && len(names) > outside) {
		return append(names[:outside], name)
	}
	return names
}

// untouched is false for a file that was written again with the same content.
// It reads the file too, since a program can put a file's time back.
func (old stagedFile) untouched(root *os.Root, name string, info fs.FileInfo) bool {
	if !info.Mode().IsRegular() {
		target, err := root.Readlink(name)
		return err == nil && target == old.target && info.ModTime().Equal(old.info.ModTime())
	}
	if !info.ModTime().Equal(old.info.ModTime()) || info.Size() != old.info.Size() || (info.Mode()^old.info.Mode())&0o100 != 0 {
		return false
	}
	return hasContent(root, name, info.Size(), old.cid)
}

// hasContent looks only at the first size bytes.
func hasContent(root *os.Root, name string, size int64, content cid.Cid) bool {
	file, err := root.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	var hasher blocks.Hasher
	_, err = io.CopyN(&hasher, file, size)
	return err == nil && hasher.Entry().CID == content
}

// withoutBystanders drops the inputs that a glob matched though they are as they
// were. Otherwise every task of a step would return the inputs that they share.
func withoutBystanders(outputs []task.File, found [][]string, inputs []task.File) []task.File {
	staged, bystander := map[blocks.Entry]bool{}, map[string]bool{}
	for _, input := range inputs {
		staged[input.Entry] = true
	}
	for _, output := range outputs {
		bystander[output.Entry.Path] = staged[output.Entry]
	}
	wanted := map[string]bool{}
	for _, names := range found {
		changed := slices.ContainsFunc(names, func(name string) bool { return !bystander[name] })
		for _, name := range names {
			wanted[name] = wanted[name] || !changed || !bystander[name]
		}
	}
	// An output that lies in a folder needs the folder to stay.
	for _, name := range slices.Concat(found...) {
		for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
			wanted[parent] = true
		}
	}
	return slices.DeleteFunc(outputs, func(output task.File) bool { return !wanted[output.Entry.Path] })
}

// glob lists a pattern's outermost matches, and stops soon after limit. It
// follows no symlink and, unlike a walk of an [fs.FS], takes names that are not UTF-8.
func glob(root *os.Root, pattern string, limit int) (matches []string) {
	base := globFolder(pattern)
	if info, err := root.Lstat(base); err != nil || !info.IsDir() {
		return nil
	}
	deep, depth := strings.Contains(pattern, "**"), strings.Count(pattern, "/")
	for folders := []string{base}; len(folders) > 0 && len(matches) <= limit; folders = folders[1:] {
		for _, child := range list(root, folders[0]) {
			if name := path.Join(folders[0], child.Name()); doublestar.MatchUnvalidated(pattern, name) {
				matches = append(matches, name)
			} else if child.IsDir() && (deep || strings.Count(name, "/") < depth) {
				folders = append(folders, name)
			}
		}
	}
	return matches
}

// list gives nothing for a folder that cannot be read, as a shell's glob does.
func list(root *os.Root, folder string) []fs.DirEntry {
	children, _ := readFolder(root, folder)
	return children
}

func readFolder(root *os.Root, folder string) ([]fs.DirEntry, error) {
	file, err := root.Open(folder)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.ReadDir(0)
}
