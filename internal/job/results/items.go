package results

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

// item is one file, symlink or folder of a result. A folder stands only for itself.
type item struct {
	blocks.Entry
	modified task.Time
	data     []byte
	of       *parcel
	// depth is [delivered.Depth].
	depth int
}

// parcel is a result on its way into the folder.
type parcel struct {
	Result
	// items are sorted by path. They leave out what later results replace.
	items []item
	// inPlace is set if it updates files that the job was sent.
	inPlace bool
	err     error
}

func (p *parcel) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// withContents completes a folder whose contents may be only in the store.
func withContents(store *blocks.Store, file task.File) (_ task.File, err error) {
	if top := file.Entry; top.Kind == blocks.Dir && len(file.Contents) == 0 && top.CID != emptyFolder.CID {
		file.Contents, err = store.Contents(top)
	}
	return file, err
}

func entriesOf(store *blocks.Store, file task.File) ([]blocks.Entry, error) {
	file, err := withContents(store, file)
	return slices.Collect(file.All()), err
}

var emptyFolder, _ = blocks.Folder(nil)

// unpack turns results into items. A result inside a folder replaces what that folder has there.
func unpack(store *blocks.Store, results []Result) []*parcel {
	parcels := make([]*parcel, len(results))
	later, holdsLater := map[string]bool{}, map[string]bool{}
	for i, result := range slices.Backward(results) {
		p, top := &parcel{Result: result}, result.File.Entry
		file, err := withContents(store, result.File)
		parcels[i], p.err = p, errors.Join(top.Validate(), err)
		for entry, modified := range file.Dated() {
			if later[entry.Path] || inside(entry.Path, later) || holdsLater[entry.Path] && entry.Kind != blocks.Dir {
				continue
			}
			// Another peer chose these paths, and a hidden file may be one that a program of the user's obeys.
			if result.Unforeseen && strings.Contains("/"+entry.Path, "/.") {
				p.fail(fmt.Errorf("a spawned step wrote %q, and may write no hidden file", entry.Path))
			}
			p.fail(checkName(entry.Path))
			p.items = append(p.items, item{Entry: entry, modified: modified, data: result.File.Data, of: p, depth: depthIn(top.Path, entry.Path)})
		}
		later[top.Path] = true
		for parent := range parents(top.Path) {
			holdsLater[parent] = true
		}
	}
	return parcels
}

// parents yields the folders above a path, the outermost first.
func parents(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(name) {
			if name[i] == '/' && !yield(name[:i]) {
				return
			}
		}
	}
}

// depthIn counts the levels from a folder down to a path in it.
func depthIn(folder, name string) int { return strings.Count(name[len(folder):], "/") }

func inside(name string, folders map[string]bool) bool {
	for parent := range parents(name) {
		if folders[parent] {
			return true
		}
	}
	return false
}

// content is what an entry holds, wherever it is.
func content(e blocks.Entry) blocks.Entry {
	e.Path = ""
	return e
}
