package runner

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/work/procfs"
)

// each visits the task's processes. In a PID namespace those are all but the
// first, and listing them costs far less than asking each thread for its children.
func (p *process) each(visit func(pid int)) {
	if !p.ownsNamespace() {
		procfs.EachDescendant(visit)
		return
	}
	for _, name := range procfs.List("/proc") {
		if pid, err := strconv.Atoi(name); err == nil && pid != 1 {
			visit(pid)
		}
	}
}

// usage leaves out mapped files. It counts pages that processes share only once,
// which is slow, if their plain sum is above exactAbove.
func (p *process) usage(exactAbove int64) (used usage) {
	resident := map[int]int64{}
	shared := p.launcher.backend.SharedMemory()
	used.memory = shared
	p.each(func(pid int) {
		status := procfs.Read(procfs.Dir(pid) + "/status")
		used.threads += int(procfs.Sum(status, "Threads:"))
		resident[pid] = procfs.Sum(status, "RssAnon:", "RssShmem:", "VmSwap:") << 10
		used.memory += resident[pid]
		used.certain = max(used.certain, procfs.Sum(status, "RssAnon:")<<10)
		used.largest = max(used.largest, procfs.Sum(status, "VmHWM:")<<10)
		used.mapped = max(used.mapped, procfs.Sum(status, "RssFile:")<<10)
	})
	if exactAbove <= 0 || used.memory <= exactAbove {
		return used
	}
	var mappedShared int64
	for pid, whole := range resident {
		rollup, err := os.ReadFile(procfs.Dir(pid) + "/smaps_rollup")
		if os.IsPermission(err) {
			continue
		}
		used.memory += procfs.Sum(rollup, "Pss_Anon:", "Pss_Shmem:", "SwapPss:")<<10 - whole
		mappedShared += procfs.Sum(rollup, "Pss_Shmem:") << 10
	}
	used.memory -= min(mappedShared, shared) // it has been counted twice
	return used
}

// unlinkedBytes is the size of the files that the task holds open and that have no name.
func (p *process) unlinkedBytes() (total int64) {
	seen := map[[2]uint64]bool{}
	p.each(func(pid int) {
		open := procfs.Dir(pid) + "/fd/"
		for _, fd := range procfs.List(open) {
			var stat unix.Stat_t
			if unix.Stat(open+fd, &stat) != nil || stat.Nlink > 0 || stat.Mode&syscall.S_IFMT != syscall.S_IFREG {
				continue
			}
			if id := [2]uint64{uint64(stat.Dev), stat.Ino}; !seen[id] { //nolint:unconvert // it has 32 bits on some machines
				seen[id] = true
				total += stat.Blocks * 512
			}
		}
	})
	return total
}

// clockTick is the unit of the times in /proc.
const clockTick = 10 * time.Millisecond

// statFields returns what follows the name in a stat file: the state, the parent, and so on.
func statFields(dir string) []string {
	stat := procfs.Read(dir + "/stat")
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

func (p *process) leftovers() (all []leftover) {
	procfs.EachDescendant(func(pid int) {
		dir := procfs.Dir(pid)
		stat := statFields(dir)
		if len(stat) < 15 {
			return
		}
		l := leftover{
			pid: pid, argv: strings.Split(strings.TrimRight(string(procfs.Read(dir+"/cmdline")), "\x00"), "\x00"),
			transferred: procfs.Sum(append([]byte("\n"), procfs.Read(dir+"/io")...), "rchar:", "wchar:"), writing: openForWriting(dir),
		}
		l.parent, _ = strconv.Atoi(stat[1])
		for _, field := range stat[11:15] { // its own time, and that of the children that it has reaped
			ticks, _ := strconv.ParseInt(field, 10, 64)
			l.cpu += time.Duration(ticks) * clockTick
		}
		l.runnable = slices.ContainsFunc(procfs.List(dir+"/task"), func(thread string) bool {
			stat := statFields(dir + "/task/" + thread)
			return len(stat) > 0 && (stat[0] == "R" || stat[0] == "D")
		})
		all = append(all, l)
	})
	return all
}

// writablePaths lead to what a process can write through a descriptor or a shared mapping.
func writablePaths(dir string) (paths []string) {
	for _, fd := range procfs.List(dir + "/fd") {
		// The link's own mode is that of the descriptor.
		if link, err := os.Lstat(dir + "/fd/" + fd); err == nil && link.Mode()&0o200 != 0 {
			paths = append(paths, dir+"/fd/"+fd)
		}
	}
	for line := range strings.Lines(string(procfs.Read(dir + "/maps"))) {
		if mapping, path, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " /"); ok && strings.Contains(mapping, "w-s ") {
			paths = append(paths, "/"+path)
		}
	}
	return paths
}

// openForWriting lists the plain files among [writablePaths].
func openForWriting(dir string) (files []os.FileInfo) {
	for _, path := range writablePaths(dir) {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			files = append(files, info)
		}
	}
	return files
}
