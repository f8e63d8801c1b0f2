// Package testbin builds the peer and submit commands for tests that run them, and mounts a file system that ignores case.
package testbin

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// Dir returns the folder that holds the commands.
var Dir = sync.OnceValues(build)

// Path returns the path of "peer" or "submit", built from this checkout unless
// $MOYAI_BIN names a folder that holds them.
func Path(t testing.TB, command string) string {
	t.Helper()
	dir, err := Dir()
	if err != nil {
		t.Fatal(err)
	}
	if runtime.GOOS == "windows" {
		command += ".exe"
	}
	return filepath.Join(dir, command)
}

// build keeps the commands in bin/test, so that the tests of several packages link them once.
func build() (string, error) {
	if dir := os.Getenv("MOYAI_BIN"); dir != "" {
		return filepath.Abs(dir)
	}
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	if err := watchSources(root); err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin", "test")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	cmd := exec.Command("go", "build", "-o", dir, "./cmd/peer", "./cmd/submit")
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the commands: %w\n%s", err, output)
	}
	return dir, nil
}

// watchSources reads every folder of the module. "go test" notes what a test
// reads, and so reruns it when the commands' sources change.
func watchSources(root string) error {
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "bin") {
			return filepath.SkipDir
		}
		return err
	})
}
