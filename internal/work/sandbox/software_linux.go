package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// reserved are the folders that the sandbox fills, and that neither an image nor software may change.
var reserved = []string{privateTask, privateBin, "/proc", "/dev", "/sys"}

func isReserved(path string) bool {
	return within(privateTemp, path) || slices.ContainsFunc(reserved, func(own string) bool { return within(path, own) })
}

// mountImage shows an image's entries one by one, so that the root stays the sandbox's own.
func (r *privateRoot) mountImage(image string) error {
	if image == "" {
		return nil
	}
	folder, err := os.Open(image)
	if err != nil {
		return err
	}
	defer folder.Close()
	except := []string{filepath.Base(privateTemp)}
	for _, path := range reserved {
		except = append(except, filepath.Base(path))
	}
	return r.showEntries(folder, "/", except)
}

func (r *privateRoot) mountSoftware(plan Plan) error {
	for i, m := range plan.Mounts {
		if !filepath.IsAbs(m.Path) || filepath.Clean(m.Path) != m.Path || isReserved(m.Path) {
			return fmt.Errorf("tasks have their own %.200s", m.Path)
		}
		if err := r.fix(m.Path); err != nil {
			return err
		}
		if m.Own != "" {
			m.Source = filepath.Join(plan.Dir, fmt.Sprint("link-", i))
			// An earlier helper of this slot may have made it.
			if err := os.Symlink(filepath.Join(privateTask, m.Own), m.Source); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
		if err := r.show(unix.AT_FDCWD, m.Source, m.Path); err != nil {
			return err
		}
		r.covered(m.Path)
		if err := r.mountGrantsInside(m.Path, plan.Sight.Grants); err != nil {
			return err
		}
	}
	return nil
}

// mountGrantsInside brings back the shared folders that software has covered, with what is hidden in them.
func (r *privateRoot) mountGrantsInside(root string, grants []grant) error {
	var shared []string
	for _, g := range grants {
		if g.Path == root || !within(g.Path, root) {
			continue
		}
		if !slices.ContainsFunc(shared, func(folder string) bool { return within(g.Path, folder) }) {
			if info, err := os.Stat(g.Path); g.Hidden || err != nil || !info.IsDir() {
				continue
			}
			shared = append(shared, g.Path)
		}
		if err := r.mountGrant(g); err != nil {
			return err
		}
	}
	return nil
}
