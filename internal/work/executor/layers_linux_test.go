package executor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
)

func TestALargeInputIsLaidOutOnlyInItsTree(t *testing.T) {
	r := newRig(t, nil)
	c, owners := r.open(alice, "job", runNeed), filepath.Join(t.TempDir(), "notes")
	if err := os.WriteFile(owners, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	input, spec := r.remote("big", 'x', 2<<20), script("true")
	inside := input.Entry
	inside.Path = strings.Repeat("../", 30) + owners[1:]
	input.Contents = []blocks.Entry{inside}
	spec.Inputs = []task.File{input}
	receipt := c.run(spec)
	equal(t, "the size of the owner's file", must(os.Lstat(owners)).Size(), 4)
	failed(t, receipt, task.TaskFault, "no folder")
}

// A tree is named by the file of times, so other times would reach the next job that names that file.
func TestAnInputHasOneListOfTimes(t *testing.T) {
	r := newRig(t, nil)
	input, spec := r.remote("big", 'x', 2<<20), script("true")
	input.TimesFile, input.Times = r.remote("", 't', 9).Entry, []task.Time{{Kind: task.Exact, Nanos: 1}}
	spec.Inputs = []task.File{input}
	failed(t, r.open(alice, "job", runNeed).run(spec), task.TaskFault, "malformed times")
}
