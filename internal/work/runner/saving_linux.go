package runner

import (
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/work/procfs"
)

// freeze returns once every thread has stopped, and what the task has printed has been read.
func (p *process) freeze() {
	for began := time.Now(); time.Since(began) < freezePatience; time.Sleep(time.Millisecond) {
		if p.suspend(); p.standsStill() && p.drained() {
			return
		}
	}
}

func (p *process) standsStill() bool {
	still := true
	p.each(func(pid int) {
		threads := procfs.Dir(pid) + "/task/"
		still = still && !slices.ContainsFunc(procfs.List(threads), func(thread string) bool {
			stat := statFields(threads + thread)
			return len(stat) > 0 && !strings.ContainsAny(stat[0], "TtZX")
		})
	})
	return still
}

func (p *process) drained() bool {
	p.closing.Lock()
	defer p.closing.Unlock()
	unread, err := unix.IoctlGetInt(p.stdout[0], unix.TIOCINQ)
	return err != nil || unread == 0 && !p.pumping.Load()
}

// writing gives the sizes of the files under top that are open for writing, by their paths from there.
func (p *process) writing(top string) map[string]int64 {
	sizes := map[string]int64{}
	p.each(func(pid int) {
		for _, path := range writablePaths(procfs.Dir(pid)) {
			target := path
			if strings.HasPrefix(path, "/proc/") {
				target, _ = os.Readlink(path)
			}
			if name, inside := strings.CutPrefix(target, top+"/"); inside {
				if info, err := os.Stat(target); err == nil && info.Mode().IsRegular() {
					sizes[name] = info.Size()
				}
			}
		}
	})
	return sizes
}

// terminate is for processes that stand still. It returns the pipes that they read: while those
// stay open, the program in `program | grep x` can print as it saves, though grep has gone.
func (p *process) terminate() (pipes []*os.File) {
	p.each(func(pid int) {
		dir := procfs.Dir(pid)
		if stdin, _ := os.Readlink(dir + "/fd/0"); strings.HasPrefix(stdin, "pipe:") {
			if string(procfs.Read(dir+"/comm")) == "tee\n" { // it ends with its input, and the log is then whole
				return
			}
			if pipe, err := os.OpenFile(dir+"/fd/0", os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
				pipes = append(pipes, pipe)
			}
		}
		_ = unix.Kill(pid, unix.SIGTERM)
	})
	return pipes
}
