package executor

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/runner"
)

// The outputs that a task has begun travel with its state, so that it
// finds them as it would if it were killed and started again on one machine.

const (
	// opening is how long a command takes to start. What it writes only then, it writes again when it is resumed.
	opening = 5 * time.Second
	// startBytes of an output tell whether it has been begun again.
	startBytes = 64 << 10
	// maxWatched bounds the outputs that are looked at for that.
	maxWatched = 1000
)

// leftOut is the [task.Checkpoint.LeftOut] of the checkpoint that the run started from.
func (r *run) leftOut() string {
	if r.resume == nil {
		return ""
	}
	return clip(r.resume.LeftOut)
}

func matchOutputs(root *os.Root, written runner.Outputs) []string {
	names := slices.Collect(maps.Keys(written.Paths))
	for _, pattern := range written.Globs {
		names = append(names, glob(root, pattern, maxStateEntries-len(names))...)
	}
	return outermost(names)
}

// inOpening reports whether a file was last written as the run began, which has now lasted for wall.
func (r *run) inOpening(info fs.FileInfo, wall time.Duration) bool {
	return info.ModTime().Sub(r.began) < min(opening, wall/3)
}

// findBegun lists the outputs that the task has written to, but for those in saved. Of the ones that cannot travel, it names one.
func (r *run) findBegun(root *os.Root, saved runner.Outputs, wall time.Duration) (names []string, leftOut string) {
	written, given, resumed := writtenBy(r.spec), pathsOf(r.spec.Inputs), pathsOf(r.resumed())
	// A folder goes under one name, if it is whole: all that is in it may go.
	var visit func(name string) (whole bool)
	visit = func(name string) bool {
		info, err := root.Lstat(name)
		switch {
		case err != nil, saved.Covers(name):
			return false
		case info.IsDir():
			outside, whole := len(names), true
			for _, child := range list(root, name) {
				whole = visit(name+"/"+child.Name()) && whole
			}
			if whole && len(names) > outside {
				names = append(names[:outside], name)
			}
			return whole
		case resumed.Covers(name) && info.Mode().IsRegular():
		case given.Covers(name) && (!info.Mode().IsRegular() || !info.ModTime().After(r.began)):
			return false
		case info.Mode().IsRegular() && info.Size() == 0 && !given.Covers(name):
			return true
		case !info.Mode().IsRegular(), written.Paths[name] && r.inOpening(info, wall):
			leftOut = cmp.Or(leftOut, clip(name))
			return false
		}
		names = append(names, name)
		return true
	}
	for _, name := range matchOutputs(root, written) {
		visit(name)
	}
	return names, leftOut
}

// anyBegun is for a Go function, whose files do not travel.
func (r *run) anyBegun() string {
	root, err := os.OpenRoot(r.slot.dir)
	if err != nil {
		return ""
	}
	defer root.Close()
	names, leftOut := r.findBegun(root, runner.Outputs{}, 0)
	return clip(cmp.Or(append(names, leftOut)...))
}

// checkRedirections refuses a checkpoint from which the command could only go on by losing an output.
func (r *run) checkRedirections(root *os.Root, frozen runner.Frozen) error {
	written := writtenBy(r.spec)
	for _, name := range frozen.Open {
		if info, err := root.Lstat(name); err == nil && info.Size() > 0 && written.Covers(name) && !r.inOpening(info, frozen.Wall) && r.empties(name) && !r.appends(name) {
			return fmt.Errorf("its command would empty %.200q when it goes on; append to it, with >> or tee -a", name)
		}
	}
	return nil
}

// restoredOutput is a file that came back with a checkpoint.
type restoredOutput struct {
	// start has its path, and the size and CID of its first bytes.
	start blocks.Entry
	size  int64
	// isState says that checkpoint names it, and ahead that it was written after the state was last saved.
	isState, ahead bool
}

// noteRestored comes before a resumed task starts.
func (r *run) noteRestored(root *os.Root) (outputs []restoredOutput) {
	written, state := writtenBy(r.spec), statePatterns(r.spec)
	var savedAt time.Time
	entries, _, _ := listState(root, findState(root, r.spec.Checkpoint.Paths))
	for _, entry := range entries {
		if entry.info.Mode().IsRegular() && entry.info.ModTime().After(savedAt) {
			savedAt = entry.info.ModTime()
		}
	}
	entries, _, _ = listState(root, outermost(slices.Collect(maps.Keys(pathsOf(r.resumed()).Paths))))
	slices.SortFunc(entries, func(a, b stateEntry) int { return b.info.ModTime().Compare(a.info.ModTime()) })
	for _, entry := range entries {
		if !entry.info.Mode().IsRegular() || entry.info.Size() == 0 || !written.Covers(entry.name) || len(outputs) == maxWatched {
			continue
		}
		if file, err := root.Open(entry.name); err == nil {
			var hasher blocks.Hasher
			_, _ = io.CopyN(&hasher, file, startBytes) // it may be shorter
			file.Close()
			start := hasher.Entry()
			start.Path = entry.name
			outputs = append(outputs, restoredOutput{start, entry.info.Size(), state.Covers(entry.name), entry.info.ModTime().After(savedAt)})
		}
	}
	return outputs
}

// judgeRestored looks at what a resumed task has made of the outputs that came back.
// One is lost if it is known to lack its start, and doubtful if it may lack or repeat a part.
func (r *run) judgeRestored(outputs []restoredOutput) (lost, doubtful string) {
	if len(outputs) == 0 {
		return "", ""
	}
	root, err := os.OpenRoot(r.slot.dir)
	if err != nil {
		return "", ""
	}
	defer root.Close()
	for _, was := range outputs {
		name := was.start.Path
		info, err := root.Lstat(name)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		switch kept := hasContent(root, name, was.start.Size, was.start.CID); {
		case !kept && r.empties(name) && r.appends(name):
			return name, ""
		case !kept && (!was.isState || r.empties(name)), kept && was.ahead && info.Size() > was.size:
			doubtful = cmp.Or(doubtful, clip(name))
		}
	}
	return "", doubtful
}

var withoutQuotes = strings.NewReplacer(`"`, "", "'", "", `\`, "")

// empties reports whether the task's command has "> name" or "tee name" in it.
func (r *run) empties(name string) bool {
	return r.spec.Command.Stdout == name || r.redirects(`(^|[^>])>\|?|\btee\s`, name)
}

func (r *run) appends(name string) bool { return r.redirects(`>>|\btee\s+(-a|--append)\s`, name) }

func (r *run) redirects(operator, name string) bool {
	script, name := withoutQuotes.Replace(r.script), withoutQuotes.Replace(name)
	if !strings.Contains(script, name) {
		return false
	}
	found, _ := regexp.MatchString(`(`+operator+`)\s*(\./)?`+regexp.QuoteMeta(name)+`($|[\s;&|)])`, script)
	return found
}

func pathsOf(files []task.File) runner.Outputs {
	paths := map[string]bool{}
	for _, file := range files {
		paths[file.Entry.Path] = !isBareFolder(file.Entry)
	}
	return runner.Outputs{Paths: paths}
}

func setOf(names []string) runner.Outputs {
	paths := map[string]bool{}
	for _, name := range names {
		paths[name] = true
	}
	return runner.Outputs{Paths: paths}
}
