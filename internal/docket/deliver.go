package docket

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/task"
)

// mostProblems is how many results that cannot be written are named.
const mostProblems = 5

// delivery writes a job's results into the user's folder.
type delivery struct {
	store *blocks.Store
	pin   *blocks.Pin
	dir   string

	written map[string]writing
	count   int
	// paths are the results that finish found or put in place.
	paths []string
}

type writing struct {
	entry blocks.Entry
	order int
}

func newDelivery(store *blocks.Store, dir string) *delivery {
	return &delivery{store: store, pin: store.NewPin(), dir: dir, written: map[string]writing{}}
}

func (d *delivery) close() { d.pin.Release() }

// writeEarly leaves failures to finish, which tries again.
func (d *delivery) writeEarly(ctx context.Context, results []task.File) {
	for _, result := range results {
		_ = d.write(ctx, result)
	}
}

// finish writes every result that it can.
func (d *delivery) finish(ctx context.Context, results []task.File) error {
	d.pin.Add(bulkOf(results)...)
	var problems []error
	for _, result := range results {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := d.write(ctx, result); err != nil {
			problems = append(problems, fmt.Errorf("cannot write the result %q: %w", result.Entry.Path, explainLoss(err)))
			continue
		}
		d.paths = append(d.paths, result.Entry.Path)
	}
	if len(problems) == 0 {
		return nil
	}
	advice := fmt.Errorf("%d of %d results were not written; to try again: submit wait", len(problems), len(results))
	return errors.Join(append(problems[:min(len(problems), mostProblems)], advice)...)
}

func (d *delivery) write(ctx context.Context, result task.File) error {
	entry := result.Entry
	if d.inPlace(entry) {
		return nil
	}
	if err := result.Export(ctx, d.store, d.pin, d.dir); err != nil {
		return err
	}
	d.count++
	d.written[entry.Path] = writing{entry, d.count}
	return nil
}

// inPlace reports whether an entry has been written, and no folder around it since.
func (d *delivery) inPlace(entry blocks.Entry) bool {
	w, ok := d.written[entry.Path]
	for parent := path.Dir(entry.Path); ok && parent != "." && parent != "/"; parent = path.Dir(parent) {
		ok = d.written[parent].order < w.order
	}
	return ok && w.entry == entry
}

func explainLoss(err error) error {
	if errors.Is(err, blocks.ErrNotFound) {
		return errors.New("it is no longer kept; run the job again with --resume")
	}
	return err
}
