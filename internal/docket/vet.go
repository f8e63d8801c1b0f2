package docket

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/journal"
	"github.com/moyai-net/moyai/internal/task"
)

// vet holds back the results of spawned steps that could do harm. Another peer
// chose their paths, so they may neither be hidden nor replace a file of the user's.
func (j *job) vet(ctx context.Context, outcome *journal.Outcome) (allowed []task.File, refusal error) {
	dir := j.snapshot().Summary.Dir
	var fromJobs map[string][]cid.Cid
	unforeseen := map[string]bool{}
	var refused []error
	for _, name := range outcome.Unforeseen {
		unforeseen[name] = true
		path := filepath.Join(dir, filepath.FromSlash(name))
		if _, err := os.Lstat(path); err != nil {
			continue
		}
		if fromJobs == nil {
			fromJobs = j.d.resultsIn(dir)
		}
		if !j.d.isOneOf(ctx, path, fromJobs[name]) {
			refused = append(refused, fmt.Errorf("a spawned step wrote %q, and may not replace a file that no job wrote, or that has changed since; move it away, then: submit wait", name))
		}
	}
	for _, result := range outcome.Results {
		if unforeseen[result.Entry.Path] {
			if err := j.d.checkVisible(result.Entry); err != nil {
				refused = append(refused, err)
			}
		}
	}
	if len(refused) == 0 {
		return outcome.Results, nil
	}
	// None is written, so that none is in the way of the next try.
	allowed = slices.DeleteFunc(slices.Clone(outcome.Results), func(f task.File) bool { return unforeseen[f.Entry.Path] })
	return allowed, errors.Join(refused[:min(len(refused), mostProblems)]...)
}

// checkVisible looks at a result's own path and, for a folder, at all that is in it.
func (d *Docket) checkVisible(result blocks.Entry) error {
	names := []string{result.Path}
	if result.Kind == blocks.Dir {
		contents, err := d.Store.Contents(result)
		if err != nil {
			return fmt.Errorf("cannot write the result %q: %w", result.Path, explainLoss(err))
		}
		for _, entry := range contents {
			names = append(names, result.Path+"/"+entry.Path)
		}
	}
	for _, name := range names {
		if strings.Contains("/"+name, "/.") {
			return fmt.Errorf("a spawned step wrote %q, and may write no hidden file", name)
		}
	}
	return nil
}

// isOneOf reports whether a file or folder is known to hold one of some contents.
func (d *Docket) isOneOf(ctx context.Context, path string, contents []cid.Cid) bool {
	if len(contents) == 0 {
		return false
	}
	pin := d.Store.NewPin()
	defer pin.Release()
	entry, _, err := d.Store.Import(ctx, pin, path)
	return err == nil && slices.Contains(contents, entry.CID)
}

// resultsIn returns what the jobs in the journal have written in a folder, by path.
func (d *Docket) resultsIn(dir string) map[string][]cid.Cid {
	paths := map[string][]cid.Cid{}
	for _, j := range d.submitted() {
		if header := j.snapshot(); header.Delivered && header.Summary.Dir == dir {
			if outcome, err := j.storedOutcome(); err == nil {
				for _, result := range outcome.Results {
					paths[result.Entry.Path] = append(paths[result.Entry.Path], result.Entry.CID)
				}
			}
		}
	}
	return paths
}
