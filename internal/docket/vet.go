package docket

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/journal"
	"github.com/moyai-net/moyai/internal/task"
)

// vet holds back the results of spawned steps that could do harm. Another peer
// chose their paths, so they may neither be hidden nor replace a file of the user's.
func (j *job) vet(outcome *journal.Outcome) (allowed []task.File, refusal error) {
	dir := j.snapshot().Summary.Dir
	var fromJobs map[string]bool
	unforeseen := map[string]bool{}
	var refused []error
	for _, name := range outcome.Unforeseen {
		unforeseen[name] = true
		_, err := os.Lstat(filepath.Join(dir, filepath.FromSlash(name)))
		if err == nil && fromJobs == nil {
			fromJobs = j.d.resultsIn(dir)
		}
		if err == nil && !fromJobs[name] {
			refused = append(refused, fmt.Errorf("a spawned step wrote %q, and may not replace a file that no job wrote; move it away, then: submit wait", name))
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

// resultsIn returns the paths that the jobs in the journal have written in a folder.
func (d *Docket) resultsIn(dir string) map[string]bool {
	paths := map[string]bool{}
	for _, j := range d.submitted() {
		if header := j.snapshot(); header.Delivered && header.Summary.Dir == dir {
			if outcome, err := j.storedOutcome(); err == nil {
				for _, result := range outcome.Results {
					paths[result.Entry.Path] = true
				}
			}
		}
	}
	return paths
}
