package runner

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// A socket's path has at most 107 bytes, and programs such as Python make theirs under
// $TMPDIR. A slot with a long path is therefore also reached through a link in the machine's /tmp.

const (
	maxTempPath    = 64
	shortcutPrefix = "moyai-"
	// shortcutRecord, in the slot's folder, names the shortcut, so that it is found after a crash.
	shortcutRecord = "shortcut"
)

// shortTemp returns a short path of the temporary folder, if one can be had.
func (s *Slot) shortTemp() string {
	if runtime.GOOS != "linux" || len(s.layout.Temp) <= maxTempPath {
		return s.layout.Temp
	}
	shortcut := filepath.Join("/tmp", shortcutPrefix+rand.Text()[:12])
	if s.root.WriteFile(shortcutRecord, []byte(shortcut), 0o600) != nil || os.Symlink(s.dir, shortcut) != nil {
		return s.layout.Temp
	}
	return filepath.Join(shortcut, sandbox.TempDir)
}

func removeShortcut(slot string) {
	record, _ := os.ReadFile(filepath.Join(slot, shortcutRecord))
	shortcut := string(record)
	if target, _ := os.Readlink(shortcut); target == slot && strings.HasPrefix(filepath.Base(shortcut), shortcutPrefix) {
		_ = os.Remove(shortcut) // a link that leads nowhere does no harm
	}
}

// removeShortcuts removes those of the slots in a folder.
func removeShortcuts(slots string) {
	entries, _ := os.ReadDir(slots)
	for _, entry := range entries {
		removeShortcut(filepath.Join(slots, entry.Name()))
	}
}
