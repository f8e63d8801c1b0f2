package results

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

// These are for a delivery from [Folder.DeliverOnce], of all that one command did to its folder.

// Unseen lists the files in the way of some results that the command knew nothing of: it was
// not sent them, and did not declare them. Run here, it might have read them or added to them.
func (d *Delivery) Unseen(ctx context.Context, written []task.File) (names []string) {
	for _, file := range written {
		name := file.Entry.Path
		for parent := range parents(name) {
			if o, _ := lookAt(d.path(parent)); o != nil && !o.IsDir() {
				names = append(names, parent)
			}
		}
		now, _ := lookAt(d.path(name))
		_, sent := d.sent[name]
		switch {
		case now == nil, now.holds(ctx, file.Entry):
		case !now.is(file.Entry.Kind), !sent && !d.survey.declares(name):
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *Survey) declares(name string) bool { return s.declared[name] || inside(name, s.declared) }

// Apply writes what the command wrote, and then removes what it removed, as far as that is still as it was sent.
func (d *Delivery) Apply(ctx context.Context, written []task.File, removed []string) error {
	var results []Result
	for _, file := range written {
		// An empty folder says nothing of what the user's folder of that name should hold.
		if now, _ := lookAt(d.path(file.Entry.Path)); file.Entry.Kind != blocks.Dir || now == nil || !now.IsDir() {
			results = append(results, Result{File: file})
		}
	}
	if _, err := d.Write(ctx, results); err != nil || len(removed) == 0 {
		return err
	}
	root, err := os.OpenRoot(d.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var changed unsynced
	for _, name := range slices.Backward(slices.Sorted(slices.Values(removed))) { // a folder goes after what is in it
		sent, wasSent := d.sent[name]
		if !wasSent || !d.inRealFolders(name) {
			continue
		}
		if now, _ := lookAt(d.path(name)); now != nil && now.holds(ctx, sent) {
			// A folder that still holds something refuses to go.
			if failure := root.Remove(name); failure != nil && !now.IsDir() {
				err = errors.Join(err, failure)
			}
		}
	}
	for _, name := range removed {
		if _, wasSent := d.sent[name]; wasSent && d.inRealFolders(name) {
			changed.named(d.path(name))
		}
	}
	return errors.Join(err, changed.sync())
}
