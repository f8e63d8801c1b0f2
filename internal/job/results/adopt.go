package results

import "github.com/moyai-net/moyai/internal/protocol/task"

// Adopt notes a result that was delivered before there was a ledger. Only a spawned
// step's is known not to have been an update in place, and so can be removed as stale.
func (f Folder) Adopt(result task.File, unforeseen bool) {
	entries, _ := entriesOf(f.Store, result) // a folder's list may have been evicted
	for _, entry := range entries {
		f.ledger().Put(f.key(entry.Path), delivered{Entry: content(entry), Job: f.Job, At: f.Submitted, Updated: !unforeseen,
			Depth: depthIn(result.Entry.Path, entry.Path)})
		f.written().Put(entry.Path, content(entry))
	}
}
