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
)

func procDir(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// readProc returns nothing for a process that has gone.
func readProc(path string) []byte {
	data, _ := os.ReadFile(path)
	return data
}

func listProc(path string) []string {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	return names
}

// fields sums the numbers that follow these names at the start of a line.
func fields(text []byte, names ...string) (sum int64) {
	for _, name := range names {
		if _, rest, ok := bytes.Cut(text, []byte("\n"+name)); ok {
			for word := range bytes.FieldsSeq(rest) {
				number, _ := strconv.ParseInt(string(word), 10, 64)
				sum += number
				break
			}
		}
	}
	return sum
}

// eachDescendant visits each process before it lists its children.
func eachDescendant(visit func(pid int)) {
	for queue := []int{os.Getpid()}; len(queue) > 0; queue = queue[1:] {
		threads := procDir(queue[0]) + "/task/"
		for _, thread := range listProc(threads) {
			for word := range bytes.FieldsSeq(readProc(threads + thread + "/children")) {
				if pid, err := strconv.Atoi(string(word)); err == nil && pid > 0 {
					visit(pid)
					queue = append(queue, pid)
				}
			}
		}
	}
}

// usage counts pages that processes share only once, which is slow, if their plain sum is above exactAbove.
func (p *process) usage(exactAbove int64) (used usage) {
	resident := map[int]int64{}
	if p.launcher.root != nil {
		used.memory = sharedMemoryUsed()
	}
	eachDescendant(func(pid int) {
		status := readProc(procDir(pid) + "/status")
		used.threads += int(fields(status, "Threads:"))
		resident[pid] = fields(status, "VmRSS:", "VmSwap:") << 10
		used.memory += resident[pid]
		used.largest = max(used.largest, fields(status, "VmHWM:")<<10)
	})
	if exactAbove <= 0 || used.memory <= exactAbove {
		return used
	}
	for pid, whole := range resident {
		rollup, err := os.ReadFile(procDir(pid) + "/smaps_rollup")
		if os.IsPermission(err) {
			continue
		}
		used.memory += fields(rollup, "Pss:", "SwapPss:")<<10 - whole
		if p.launcher.root != nil {
			used.memory -= min(fields(rollup, "Pss_Shmem:")<<10, sharedMemoryUsed())
		}
	}
	return used
}

// unlinkedBytes is the size of the files that the task holds open and that have no name.
func (p *process) unlinkedBytes() (total int64) {
	seen := map[[2]uint64]bool{}
	eachDescendant(func(pid int) {
		open := procDir(pid) + "/fd/"
		for _, fd := range listProc(open) {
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
	stat := readProc(dir + "/stat")
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

func (p *process) leftovers() (all []leftover) {
	eachDescendant(func(pid int) {
		dir := procDir(pid)
		stat := statFields(dir)
		if len(stat) < 15 {
			return
		}
		l := leftover{
			pid: pid, argv: strings.Split(strings.TrimRight(string(readProc(dir+"/cmdline")), "\x00"), "\x00"),
			transferred: fields(append([]byte("\n"), readProc(dir+"/io")...), "rchar:", "wchar:"), writing: openForWriting(dir),
		}
		l.parent, _ = strconv.Atoi(stat[1])
		for _, field := range stat[11:15] { // its own time, and that of the children that it has reaped
			ticks, _ := strconv.ParseInt(field, 10, 64)
			l.cpu += time.Duration(ticks) * clockTick
		}
		l.runnable = slices.ContainsFunc(listProc(dir+"/task"), func(thread string) bool {
			stat := statFields(dir + "/task/" + thread)
			return len(stat) > 0 && (stat[0] == "R" || stat[0] == "D")
		})
		all = append(all, l)
	})
	return all
}

// openForWriting lists the plain files that a process can write through a descriptor or a shared mapping.
func openForWriting(dir string) (files []os.FileInfo) {
	var paths []string
	for _, fd := range listProc(dir + "/fd") {
		// The link's own mode is that of the descriptor.
		if link, err := os.Lstat(dir + "/fd/" + fd); err == nil && link.Mode()&0o200 != 0 {
			paths = append(paths, dir+"/fd/"+fd)
		}
	}
	for line := range strings.Lines(string(readProc(dir + "/maps"))) {
		if mapping, path, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " /"); ok && strings.Contains(mapping, "w-s ") {
			paths = append(paths, "/"+path)
		}
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			files = append(files, info)
		}
	}
	return files
}
