package results

import (
	"maps"
	"slices"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

// Originals returns what this job was sent at those of some paths that it could update in place.
func (f Folder) Originals(paths []string) (map[string]task.File, error) {
	return f.originals().Get(paths...)
}

// Updated compares an input with its original. It returns the files that
// differ because of updates in place, and whether no others differ.
func (f Folder) Updated(original, now task.File) (paths []string, only bool, err error) {
	differ := map[string]*blocks.Entry{}
	for entry := range original.All() {
		differ[entry.Path] = nil
	}
	for entry := range now.All() {
		differ[entry.Path] = &entry
	}
	for entry := range original.All() {
		if is := differ[entry.Path]; is != nil && *is == entry {
			delete(differ, entry.Path)
		}
	}
	var keys []string
	for name := range differ {
		keys = append(keys, f.key(name))
	}
	ledger, err := f.ledger().Get(keys...)
	only = true
	for _, name := range slices.Sorted(maps.Keys(differ)) {
		switch is, last := differ[name], ledger[f.key(name)]; {
		case last.Updated && (is == nil && last.Gone || is != nil && !last.Gone && is.CID == last.Entry.CID && is.Target == last.Entry.Target):
			paths = append(paths, name)
		case is == nil || is.Kind != blocks.Dir:
			only = false
		}
	}
	return paths, only, err
}
