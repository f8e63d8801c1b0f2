package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// helperRoom is what a group may hold beside its task: the helper, and the kernel's tables.
const helperRoom = 32 << 20

// withMargin is the kernel's limit for tasks that may use so many bytes. The runner measures
// tasks too, and should be the first to end one that grows slowly, since that keeps its stderr.
func withMargin(bytes int64, groups int) int64 {
	if bytes <= 0 {
		return 0
	}
	return bytes + bytes/16 + int64(groups)*helperRoom
}

// Group holds one slot's helper, and so its tasks. One goroutine uses it at a time.
type Group struct {
	tree *Tree
	dir  string
	// limit is what the kernel was last told, and granted the running task's own limit.
	limit, granted int64
}

// Add moves a process to a new group. All that it starts from then on is there too.
func (t *Tree) Add(pid int) (*Group, error) {
	t.mu.Lock()
	t.made++
	g := &Group{tree: t, dir: filepath.Join(t.tasks, strconv.Itoa(t.made))}
	if t.groups++; t.groups == 1 && t.hasCPU && !t.keepPriority {
		t.stopYielding = t.startYielding()
	}
	t.mu.Unlock()

	err := os.Mkdir(g.dir, 0o755)
	if err == nil && t.hasMemory {
		// A task that lost only one of its processes could hang, or succeed with half of its output.
		err = write(g.dir, "memory.oom.group", "1")
	}
	if err == nil {
		err = write(g.dir, "cgroup.procs", strconv.Itoa(pid))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("enter the tasks' cgroup: %w", err), g.Remove())
	}
	return g, nil
}

// Remove kills any process that is left.
func (g *Group) Remove() error {
	t := g.tree
	err := remove(g.dir)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.groups--; t.groups == 0 && t.stopYielding != nil {
		t.stopYielding()
		t.stopYielding = nil
	}
	return err
}

// Begin limits the memory of the task that is about to start; 0 means no limit. End must follow,
// even after an error. Neither calls the kernel while a group's tasks all have the same limit.
func (g *Group) Begin(memory int64) error {
	if !g.tree.hasMemory {
		return nil
	}
	g.granted = memory
	return errors.Join(g.tree.grant(memory), setLimit(g.dir, &g.limit, withMargin(memory, 1)))
}

// End says that the task has ended.
func (g *Group) End() {
	if g.granted != 0 {
		_ = g.tree.grant(-g.granted) // the next task's Begin tries again
		g.granted = 0
	}
}

// SetMaxMemory limits all tasks together; 0 means no limit. Tasks that
// run already keep what they were granted, so a lower limit comes as they end.
func (t *Tree) SetMaxMemory(bytes int64) error {
	t.mu.Lock()
	t.maxMemory = bytes
	t.mu.Unlock()
	return t.grant(0)
}

func (t *Tree) grant(bytes int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.granted += bytes
	var limit int64
	if t.hasMemory && t.maxMemory > 0 {
		limit = withMargin(max(t.maxMemory, t.granted), t.groups)
	}
	return setLimit(t.tasks, &t.limit, limit)
}

func setLimit(dir string, current *int64, limit int64) error {
	if limit == *current {
		return nil
	}
	value := "max"
	if limit > 0 {
		value = strconv.FormatInt(limit, 10)
	}
	if err := write(dir, "memory.max", value); err != nil {
		return fmt.Errorf("limit the memory of tasks: %w", err)
	}
	*current = limit
	return nil
}

// Killed reports whether the kernel has killed the group for memory,
// and whether that was for its own limit, and not for a shortage outside it.
func (g *Group) Killed() (killed, ownLimit bool) {
	killed = g.tree.hasMemory && count(g.dir, "memory.events", "oom_kill") > 0
	return killed, killed && count(g.dir, "memory.events", "oom") > 0
}

// CPU is the time that all of the group's processes have ever used.
func (g *Group) CPU() time.Duration { return cpuTime(g.dir, "usage_usec") }

func cpuTime(dir, key string) time.Duration {
	return time.Duration(count(dir, "cpu.stat", key)) * time.Microsecond
}
