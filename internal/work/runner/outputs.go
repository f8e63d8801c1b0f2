package runner

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"
)

// Outputs are what a task declares that it writes, relative to its folder and separated by slashes.
type Outputs struct {
	Paths map[string]bool
	Globs []string
}

// Covers reports whether a file is an output or lies in one.
func (o Outputs) Covers(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if o.Paths[name] || slices.ContainsFunc(o.Globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) }) {
			return true
		}
	}
	return false
}

// outputFiles is the state of a task's outputs, by path.
type outputFiles map[string]fs.FileInfo

// list takes a symlink for its target, whose content may become the output.
func (o Outputs) list(dir string) outputFiles {
	files, others, linksFolder := outputFiles{}, outputFiles{}, false
	if len(o.Paths)+len(o.Globs) == 0 {
		return files
	}
	_ = filepath.WalkDir(dir, func(full string, entry fs.DirEntry, _ error) error {
		info, err := os.Stat(full)
		if err != nil || full == dir {
			return nil //nolint:nilerr // it has gone, or leads nowhere
		}
		switch name := filepath.ToSlash(full[len(dir)+1:]); {
		case !info.Mode().IsRegular():
			linksFolder = linksFolder || info.IsDir() && !entry.IsDir() && o.Covers(name)
		case o.Covers(name):
			files[name] = info
		default:
			others[name] = info
		}
		return nil
	})
	if linksFolder { // any file may then be part of an output
		maps.Copy(files, others)
	}
	return files
}

func (f outputFiles) equal(other outputFiles) bool {
	return maps.EqualFunc(f, other, func(a, b fs.FileInfo) bool { return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) })
}

// find returns the path of an output that is among files, or "".
func (f outputFiles) find(files []fs.FileInfo) string {
	for _, file := range files {
		for name, output := range f {
			if os.SameFile(file, output) {
				return name
			}
		}
	}
	return ""
}
