package home

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/skip"
)

func open(t *testing.T, dir string) *Home {
	t.Helper()
	h, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { h.Close() })
	return h
}

func TestIdentityLastsAndTheFolderIsLocked(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "home")
	first := open(t, dir)
	if _, err := Open(dir); !errors.Is(err, ErrLocked) {
		t.Fatalf("a second Open gave %v", err)
	}
	first.Close()
	if !open(t, dir).Key().Equals(first.Key()) {
		t.Error("the identity changed")
	}
	if open(t, t.TempDir()).Key().Equals(first.Key()) {
		t.Error("two homes share an identity")
	}
}

func TestOnlyTheOwnerCanRead(t *testing.T) {
	if runtime.GOOS == "windows" {
		skip.OutsideCI(t, "Windows has no mode bits")
	}
	dir := t.TempDir()
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	h := open(t, dir)
	for _, path := range []string{dir, h.Path(identityFile)} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", path, info.Mode(), err)
		}
	}
}

func TestDamagedIdentityIsNotReplaced(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, identityFile)
	if err := os.WriteFile(path, []byte("rubbish"), 0o600); err != nil {
		t.Fatal(err)
	}
	// The second try shows that the first let go of the lock.
	for range 2 {
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), path+" is damaged") {
			t.Fatalf("Open gave %v", err)
		}
	}
}

func TestFilesHaveVersions(t *testing.T) {
	dir := t.TempDir()
	if _, found, err := Load[string](dir, "note", 2); found || err != nil {
		t.Fatalf("a missing file gave %v, %v", found, err)
	}
	if err := Save(dir, "note", 2, "kept"); err != nil {
		t.Fatal(err)
	}
	if got, found, err := Load[string](dir, "note", 2); got != "kept" || !found || err != nil {
		t.Errorf("Load gave %q, %v, %v", got, found, err)
	}
	if _, _, err := Load[string](dir, "note", 1); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a later format gave %v", err)
	}
}

func TestSettingAsideReplacesNothing(t *testing.T) {
	dir := t.TempDir()
	for _, content := range []string{"one", "two", "three"} {
		if err := os.WriteFile(filepath.Join(dir, "note"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := LoadHints[string](dir, "note", 1, slog.New(slog.DiscardHandler)); err != nil {
			t.Fatal(err)
		}
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 3 || !OnlyAside(dir, "note") {
		t.Errorf("the folder has %v", entries)
	}
}

func TestAFileThatCannotBeReadIsNotDamaged(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "note"), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, _, err := Load[string](dir, "note", 1); err == nil || errors.Is(err, ErrDamaged) {
		t.Errorf("Load gave %v", err)
	}
	if _, err := LoadHints[string](dir, "note", 1, slog.New(slog.DiscardHandler)); err != nil || OnlyAside(dir, "note") {
		t.Errorf("LoadHints gave %v, or set it aside", err)
	}
}
