package home

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// ErrDamaged means that a file could be read, and holds what no release writes.
var ErrDamaged = errors.New("damaged")

// asideMark stands between the name of a damaged file and the time at which it was set aside.
const asideMark = ".damaged-"

// Damaged returns an [ErrDamaged] that names the file.
func Damaged(path string, cause error) error {
	return fmt.Errorf("%s is %w (%w)", path, ErrDamaged, cause)
}

// SetAside renames a damaged file, and tells the user of it and of the consequence.
// It needs the home's lock.
func SetAside(path string, logger *slog.Logger, damage error, consequence string) error {
	stem := path + asideMark + time.Now().Format("20060102-150405")
	aside := stem
	for n := 2; exists(aside); n++ {
		aside = fmt.Sprintf("%s-%d", stem, n)
	}
	if err := Rename(path, aside); err != nil {
		return fmt.Errorf("%w, and cannot be set aside: %w", damage, err)
	}
	// A command that stands in for the daemon shows no level below this.
	logger.Error(fmt.Sprintf("%v, and was set aside as %s; %s", damage, filepath.Base(aside), consequence))
	return nil
}

// OnlyAside reports whether a file was set aside, and has not been written since.
func OnlyAside(dir, name string) bool {
	entries, _ := os.ReadDir(dir)
	return !exists(filepath.Join(dir, name)) &&
		slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), name+asideMark) })
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Rename renames a file within its folder, and returns once that would survive a power cut.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	syncFolder(filepath.Dir(to))
	return nil
}

// syncFolder does what it can: Windows and some file systems cannot sync a folder.
func syncFolder(path string) {
	if runtime.GOOS == "windows" {
		return
	}
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}
