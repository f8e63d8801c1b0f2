// Package cgroup holds tasks in a Linux cgroup (version 2) that has been delegated to the peer.
//
// Priorities count only within one cgroup, and a desktop gives each program a cgroup of its
// own. So the kernel prefers the owner's programs only if the tasks' cgroup has a low weight.
// Below the delegated cgroup, and nowhere else, this package makes:
//
//	main/      the processes that were there, since a cgroup with limited children may hold none
//	tasks/     the least weight, and the memory limit of all tasks together
//	tasks/N/   one slot's helper and its task, with that task's memory limit
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Tree is the delegated cgroup. It is safe for concurrent use, and needs no closing once its groups are removed.
type Tree struct {
	top, tasks   string
	keepPriority bool
	// hasCPU, hasIO and hasMemory say which of the kernel's controllers were delegated.
	hasCPU, hasIO, hasMemory bool

	mu sync.Mutex
	// groups is how many exist, and made how many ever did.
	groups, made int
	// maxMemory is the owner's cap, and granted the sum of the running tasks' limits.
	maxMemory, granted int64
	// limit is what the kernel was last told for all tasks together.
	limit int64
	// stopYielding is set while there are groups, if they must give way.
	stopYielding func()
}

// Open takes over the cgroup in the folder top, and kills any tasks that a crash left there.
func Open(top string, keepPriority bool) (*Tree, error) {
	t := &Tree{top: top, tasks: filepath.Join(top, "tasks"), keepPriority: keepPriority}
	if err := t.prepare(); err != nil {
		return nil, fmt.Errorf("use the cgroup %s: %w", top, err)
	}
	return t, nil
}

func (t *Tree) prepare() error {
	processes, err := os.ReadFile(filepath.Join(t.top, "cgroup.procs"))
	if err != nil {
		return err
	}
	main := filepath.Join(t.top, "main")
	if err := errors.Join(os.MkdirAll(main, 0o755), remove(t.tasks), os.Mkdir(t.tasks, 0o755)); err != nil {
		return err
	}
	for pid := range strings.FieldsSeq(string(processes)) {
		if err := write(main, "cgroup.procs", pid); err != nil {
			return err
		}
	}
	delegated := strings.Fields(read(t.top, "cgroup.controllers"))
	enable := func(dir, controller string) bool {
		return slices.Contains(delegated, controller) && write(dir, "cgroup.subtree_control", "+"+controller) == nil
	}
	t.hasCPU, t.hasIO = enable(t.top, "cpu"), enable(t.top, "io")
	t.hasMemory = enable(t.top, "memory") && enable(t.tasks, "memory")
	if t.keepPriority {
		return nil
	}
	t.hasIO = t.hasIO && write(t.tasks, "io.weight", "1") == nil // not every kernel has it
	if t.hasCPU && write(t.tasks, "cpu.idle", "1") != nil {      // before Linux 5.15
		return write(t.tasks, "cpu.weight", "1")
	}
	return nil
}

// Describe says what the cgroup does for the owner, and names what it cannot do.
func (t *Tree) Describe() (does string, lacks []string) {
	var parts []string
	switch {
	case t.keepPriority:
		parts = append(parts, "normal CPU weight (--keep-priority)")
	case !t.hasCPU:
		lacks = append(lacks, "cpu")
	case read(t.top, "cpu.idle") == "1":
		parts = append(parts, "idle CPU weight")
	case t.weighsLeast():
		parts = append(parts, "lowest CPU weight")
	default:
		parts = append(parts, "only the CPU time that other cgroups leave")
	}
	if t.hasIO && !t.keepPriority {
		parts = append(parts, "lowest disk weight")
	}
	if t.hasMemory {
		parts = append(parts, "hard memory limits")
	} else {
		lacks = append(lacks, "memory")
	}
	return strings.Join(parts, ", "), lacks
}

// weighsLeast reports whether the delegated cgroup itself gives way to those beside it.
func (t *Tree) weighsLeast() bool {
	return read(t.top, "cpu.idle") == "1" || read(t.top, "cpu.weight") == "1"
}

// read returns nothing for a file that is missing.
func read(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(text))
}

// count returns the number after key in a file whose lines each hold a key and a number.
func count(dir, name, key string) int64 {
	for line := range strings.Lines(read(dir, name)) {
		if value, ok := strings.CutPrefix(line, key+" "); ok {
			n, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			return n
		}
	}
	return 0
}

func write(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

// remove kills all that a cgroup holds, and removes it with those below it. It may be missing.
func remove(dir string) error {
	if err := os.Remove(dir); err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, remove(filepath.Join(dir, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	for began, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		kill(dir)
		if err := os.Remove(dir); err == nil || time.Since(began) > killPatience {
			return err
		}
		time.Sleep(pause)
	}
}

// killPatience is how long killed processes may take to go. They need the CPU for it, and have the least claim on that.
const killPatience = 30 * time.Second

func kill(dir string) {
	if write(dir, "cgroup.kill", "1") == nil {
		return
	}
	for field := range strings.FieldsSeq(read(dir, "cgroup.procs")) { // before Linux 5.14
		if pid, _ := strconv.Atoi(field); pid > 0 {
			if process, err := os.FindProcess(pid); err == nil {
				_ = process.Kill()
				_ = process.Release()
			}
		}
	}
}
