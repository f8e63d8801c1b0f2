package runner

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
)

// These work on what a task left, so they follow no symlink out of the root,
// and get past permissions that the task took away.

// maxDepth bounds the files that a walk holds open.
const maxDepth = 512

// scratch is a folder that is emptied after each task, and that most tasks leave empty.
type scratch struct {
	root   *os.Root
	name   string
	except []string
	// fixed says that a task cannot put another folder in its place, so that it may stay open.
	fixed bool
	open  *os.File
}

func (s *scratch) empty() error {
	if s.fixed && s.open == nil {
		s.open, _ = s.root.Open(s.name) // without it, emptying is only slower
	}
	if s.open != nil {
		info, statErr := s.open.Stat()
		_, seekErr := s.open.Seek(0, io.SeekStart)
		if _, err := s.open.Readdirnames(1); errors.Is(err, io.EOF) && statErr == nil && seekErr == nil && info.Mode()&0o700 == 0o700 {
			return nil
		}
	}
	return empty(s.root, s.name, s.except)
}

// empty makes name a folder that holds nothing but the entries named in except.
func empty(root *os.Root, name string, except []string) error {
	if removeEntries(root, name, except) == nil {
		return nil
	}
	if info, err := root.Lstat(name); err != nil || !info.IsDir() {
		_ = root.Remove(name)
		return root.Mkdir(name, 0o700)
	}
	if err := root.Chmod(name, 0o700); err != nil {
		return err
	}
	dir, err := root.OpenRoot(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	walk(dir, func(*os.Root, fs.FileInfo) {})
	return removeEntries(root, name, except)
}

func removeEntries(root *os.Root, name string, except []string) error {
	// The last element makes sure that this is a folder, and one that can be entered.
	dir, err := root.Open(name + "/.")
	if err != nil {
		return err
	}
	defer dir.Close()
	if info, err := dir.Stat(); err != nil || info.Mode()&0o700 != 0o700 {
		return errors.Join(err, fs.ErrPermission)
	}
	names, err := dir.Readdirnames(0)
	for _, entry := range names {
		if err == nil && !slices.Contains(except, entry) {
			err = root.RemoveAll(name + "/" + entry)
		}
	}
	return err
}

// walk visits all that lies under dir, and gives its owner every right to each
// folder. It reports false if folders are nested deeper than [maxDepth].
func walk(dir *os.Root, visit func(parent *os.Root, info fs.FileInfo)) bool {
	return walkBelow(dir, 0, visit)
}

func walkBelow(dir *os.Root, depth int, visit func(*os.Root, fs.FileInfo)) bool {
	if depth > maxDepth {
		return false
	}
	file, err := dir.Open(".")
	if err != nil {
		return true
	}
	names, _ := file.Readdirnames(0)
	_ = file.Close()
	whole := true
	for _, name := range names {
		info, err := dir.Lstat(name)
		if err != nil {
			continue
		}
		visit(dir, info)
		if !info.IsDir() {
			continue
		}
		if info.Mode()&0o700 != 0o700 {
			_ = dir.Chmod(name, info.Mode()|0o700)
		}
		if child, err := dir.OpenRoot(name); err == nil {
			whole = walkBelow(child, depth+1, visit) && whole
			_ = child.Close()
		}
	}
	return whole
}
