package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestLiftingStopsOnceItsTaskIsKilled(t *testing.T) {
	dir := t.TempDir()
	task, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer task.Close()
	if err := errors.Join(task.Mkdir("kit", 0o700), task.WriteFile("kit/a", nil, 0o600), task.WriteFile("kit/b", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	linked := func() int {
		files, _ := os.ReadDir(filepath.Join(dir, "twin"))
		return len(files)
	}
	if err := linkFolder(task, "kit", "twin", 0, func() bool { return linked() == 0 }); !errors.Is(err, unix.EINTR) || linked() != 1 {
		t.Errorf("it linked %d files: %v", linked(), err)
	}
}
