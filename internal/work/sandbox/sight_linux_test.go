package sandbox

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// What a task can do under each back end is tested in package runner, which gives it a helper process.

func TestFilesThatNotEveryoneMayReadArePrivate(t *testing.T) {
	dir := t.TempDir()
	public, keys := filepath.Join(dir, "public"), filepath.Join(dir, "keys")
	if err := errors.Join(
		os.Chmod(dir, 0o755), os.Mkdir(public, 0o700), os.Chmod(public, 0o755), os.Mkdir(keys, 0o711),
		os.WriteFile(public+"/file", nil, 0o600), os.Chmod(public+"/file", 0o644),
		os.WriteFile(public+"/key", nil, 0o640), os.WriteFile(keys+"/file", nil, 0o600),
	); err != nil {
		t.Fatal(err)
	}
	if got, want := privateFiles(dir), []string{keys, public + "/key"}; !slices.Equal(got, want) {
		t.Errorf("the private files are %q, want %q", got, want)
	}
}

func TestMinimalSightSeesTheSame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	path := func() (path string) {
		for range 1 + random.IntN(3) {
			path += []string{"/a", "/ab", "/a-b"}[random.IntN(3)]
		}
		return path
	}
	for range 500 {
		var sight Sight
		for range random.IntN(10) {
			sight.Grants = append(sight.Grants, grant{Path: path(), Hidden: random.IntN(3) == 0})
		}
		minimal := sight.Minimal()
		for range 20 {
			if p := path(); minimal.Sees(p) != sight.Sees(p) {
				t.Fatalf("%v and its minimal form %v differ on %s", sight.Grants, minimal.Grants, p)
			}
		}
	}
}
