package executor

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/runner"
)

// A resumed task finds only its checkpoint's files. If it had begun an output that is not among
// them, and adds to that, the result lacks its start. Nothing shows whether it will, so the user is told.

// leftOut is the [task.Checkpoint.LeftOut] of the checkpoint that the run started from.
func (r *run) leftOut() string {
	if r.resume == nil {
		return ""
	}
	return clip(r.resume.LeftOut)
}

// findLeftOut returns an output that the task has written to and that is not among the saved files, or "".
func (r *run) findLeftOut(saved []task.File) string {
	if r.direct {
		return ""
	}
	root, err := os.OpenRoot(r.slot.dir)
	if err != nil {
		return ""
	}
	defer root.Close()
	written, kept, given := writtenBy(r.spec), pathsOf(saved), pathsOf(r.spec.Inputs)
	todo := slices.Sorted(maps.Keys(written.Paths))
	for _, pattern := range written.Globs {
		todo = append(todo, glob(root, pattern, maxStateEntries-len(todo))...)
	}
	for i := 0; i < len(todo) && i < maxStateEntries; i++ {
		name := todo[i]
		switch info, err := root.Lstat(name); {
		case err != nil, kept.Covers(name), r.spec.Checkpoint != nil && statePatterns(r.spec).Covers(name):
		case info.IsDir():
			for _, child := range list(root, name) {
				todo = append(todo, name+"/"+child.Name())
			}
		case info.Mode().IsRegular() && info.Size() > 0 && (!given.Covers(name) || info.ModTime().After(r.began)):
			return clip(name)
		}
	}
	return ""
}

// lostStart is for [task.Receipt.LeftOut], and comes before the outputs are stored. An output that
// came back with the checkpoint loses its start too, if the command redirects to it and so empties it.
func (r *run) lostStart() string {
	if r.resume == nil || r.resume.LeftOut != "" {
		return r.leftOut()
	}
	written := writtenBy(r.spec)
	for _, file := range r.resume.Files {
		was := file.Entry
		if was.Kind == blocks.File && was.Size > 0 && written.Covers(was.Path) && r.empties(was.Path) && !startsWith(r.slot.dir, was) {
			return clip(was.Path)
		}
	}
	return ""
}

var withoutQuotes = strings.NewReplacer(`"`, "", "'", "", `\`, "")

// empties reports whether the task's command has "> name" or "tee name" in it.
func (r *run) empties(name string) bool {
	redirect, err := regexp.Compile(`((^|[^>])>\|?|\btee\s)\s*(\./)?` + regexp.QuoteMeta(withoutQuotes.Replace(name)) + `($|[\s;&|)])`)
	return r.spec.Command.Stdout == name || err == nil && redirect.MatchString(withoutQuotes.Replace(r.script))
}

// startsWith reports whether a file still begins with the content that it once had.
func startsWith(dir string, was blocks.Entry) bool {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return false
	}
	defer root.Close()
	info, err := root.Stat(was.Path)
	return err == nil && info.Mode().IsRegular() && hasContent(root, was.Path, was.Size, was.CID)
}

func pathsOf(files []task.File) runner.Outputs {
	paths := map[string]bool{}
	for _, file := range files {
		paths[file.Entry.Path] = !isBareFolder(file.Entry)
	}
	return runner.Outputs{Paths: paths}
}
