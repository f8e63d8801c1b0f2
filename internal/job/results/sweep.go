package results

import (
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/home"
	"github.com/moyai-net/moyai/internal/job/journal"
)

// drafting has the jobs that this process is writing drafts for. One process
// has a home at a time, so any other draft of that home's jobs was left by a crash.
var drafting = struct {
	sync.Mutex
	jobs map[string]bool
}{jobs: map[string]bool{}}

// startDrafts clears old drafts out of the folders that items go in, and keeps the job's new ones until stop is called.
func (d *Delivery) startDrafts(root *os.Root, items []item) (stop func()) {
	if d.Job == "" {
		return func() {}
	}
	found := map[string][]string{}
	for _, it := range items {
		for folder := range parents("./" + it.Path + "/") {
			if folder = path.Clean(folder); !d.swept[folder] && (folder != it.Path || it.Kind == blocks.Dir) {
				d.swept[folder] = true
				findDrafts(root, folder, found)
			}
		}
	}
	var known []journal.Header
	if len(found) > 0 {
		known, _ = d.Journal.Headers() // a draft that stays does no harm
	}
	drafting.Lock()
	defer drafting.Unlock()
	for job, drafts := range found {
		if !drafting.jobs[job] && slices.ContainsFunc(known, func(h journal.Header) bool { return h.Summary.ID == job }) {
			for _, draft := range drafts {
				_ = root.RemoveAll(draft)
			}
		}
	}
	drafting.jobs[d.Job] = true
	return func() {
		drafting.Lock()
		defer drafting.Unlock()
		delete(drafting.jobs, d.Job)
	}
}

// findDrafts adds the drafts in a folder to those of their jobs. A spool is none.
func findDrafts(root *os.Root, folder string, byJob map[string][]string) {
	if info, err := root.Lstat(folder); err != nil || !info.IsDir() {
		return
	}
	file, err := root.Open(folder)
	if err != nil {
		return
	}
	defer file.Close()
	names, _ := file.Readdirnames(0)
	for _, name := range names {
		rest, ours := strings.CutPrefix(name, home.DraftPrefix)
		if job, _, isDraft := strings.Cut(rest, "-"); ours && isDraft {
			byJob[job] = append(byJob[job], path.Join(folder, name))
		}
	}
}
