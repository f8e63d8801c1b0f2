package cgroup

// What the kernel makes of these files is tested with the service, in package autostart.

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

func TestQuota(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		used usage
		want float64
	}{
		"only tasks":                  {usage{niced: 7 * s, near: 8 * s, tasks: 7 * s}, 8},
		"programs that weights cover": {usage{niced: s, near: 8 * s, tasks: s}, 8},
		"nothing":                     {usage{unused: 6 * s, niced: 2 * s, near: 2 * s, tasks: 2 * s}, 8},
		"a flicker":                   {usage{niced: 7 * s, near: 7950 * time.Millisecond, tasks: 7 * s}, 8},
		"another user's tasks":        {usage{niced: 8 * s, near: 4 * s, tasks: 4 * s}, 8},
		"one busy core":               {usage{niced: 7 * s, near: 7 * s, tasks: 7 * s}, 6.75},
		"an even split":               {usage{niced: 4 * s, near: 4 * s, tasks: 4 * s}, 3},
		"all cores":                   {usage{}, 0},
	} {
		before := usage{at: time.Now()}
		c.used.at, c.used.cores = before.at.Add(s), 8
		if got := quota(before, c.used); math.Abs(got-c.want) > 1e-9 {
			t.Errorf("beside %s tasks get %v cores, want %v", name, got, c.want)
		}
	}
}

func TestALowerCapWaitsForRunningTasks(t *testing.T) {
	const gib = 1 << 30
	tree := &Tree{tasks: t.TempDir(), hasMemory: true, groups: 1}
	group := &Group{tree: tree, dir: t.TempDir()}
	// written runs a step, and says what it wrote to a cgroup's memory.max.
	written := func(dir string, step func() error) string {
		t.Helper()
		for _, dir := range []string{tree.tasks, group.dir} {
			if err := os.WriteFile(filepath.Join(dir, "memory.max"), nil, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if err := step(); err != nil {
			t.Fatal(err)
		}
		return read(dir, "memory.max")
	}
	limit := func(bytes int64) string { return strconv.FormatInt(withMargin(bytes, 1), 10) }
	capAt := func(bytes int64) func() error { return func() error { return tree.SetMaxMemory(bytes) } }
	begin := func(bytes int64) func() error { return func() error { return group.Begin(bytes) } }
	end := func() error { group.End(); return nil }
	for i, c := range []struct {
		dir  string
		step func() error
		want string
	}{
		{tree.tasks, capAt(8 * gib), limit(8 * gib)},
		{group.dir, begin(4 * gib), limit(4 * gib)},
		{tree.tasks, end, ""},
		{group.dir, begin(4 * gib), ""},
		{tree.tasks, capAt(gib), limit(4 * gib)},
		{tree.tasks, end, limit(gib)},
		{tree.tasks, capAt(0), "max"},
		{group.dir, begin(0), "max"},
	} {
		if got := written(c.dir, c.step); got != c.want {
			t.Errorf("step %d wrote %q, want %q", i, got, c.want)
		}
	}
}
