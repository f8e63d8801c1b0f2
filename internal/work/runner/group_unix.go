//go:build unix && !linux

package runner

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	gopsutil "github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"
)

const lowestPriority = 20

func detach(helper *exec.Cmd, orders *os.File) error {
	helper.ExtraFiles = []*os.File{orders}
	helper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return nil
}

// lowerPriority lowers the whole helper, since a priority belongs to a process here.
func (l *launcher) lowerPriority() error {
	if l.keepPriority {
		return nil
	}
	return syscall.Setpriority(syscall.PRIO_PROCESS, 0, lowestPriority)
}

// group is a process group. A process can leave it.
type group struct{ id int }

func (g *group) startIn(command *exec.Cmd, _ bool) error {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := command.Start(); err != nil {
		return err
	}
	g.id = command.Process.Pid
	return nil
}

func (g *group) kill()    { _ = syscall.Kill(-g.id, syscall.SIGKILL) }
func (g *group) suspend() { _ = syscall.Kill(-g.id, syscall.SIGSTOP) }
func (g *group) resume()  { _ = syscall.Kill(-g.id, syscall.SIGCONT) }
func (g *group) release() {}

func (g *group) terminate() { _ = syscall.Kill(-g.id, syscall.SIGTERM) }

// send gives a signal to the first process, or to all.
func (g *group) send(name string, all bool) {
	target := g.id
	if all {
		target = -g.id
	}
	_ = syscall.Kill(target, unix.SignalNum("SIG"+name))
}

func (g *group) occupied() bool { return syscall.Kill(-g.id, 0) == nil }

// sweep waits, for a few seconds at the most, until the group is empty.
func (g *group) sweep() {
	for try := 0; try < 5000 && syscall.Kill(-g.id, syscall.SIGKILL) == nil; try++ {
		time.Sleep(time.Millisecond)
	}
}

func (g *group) members() []int32 {
	pids, _ := gopsutil.Pids()
	return slices.DeleteFunc(pids, func(pid int32) bool {
		id, err := syscall.Getpgid(int(pid))
		return err != nil || id != g.id || pid == 0
	})
}

func (*group) exit(state *os.ProcessState) exit {
	end := exit{cpu: state.UserTime() + state.SystemTime()}
	if used, ok := state.SysUsage().(*syscall.Rusage); ok && runtime.GOOS == "darwin" { // which counts bytes
		end.roughMemory = int64(used.Maxrss) //nolint:unconvert // it has 32 bits on some machines
	}
	end.setStatus(state.Sys().(syscall.WaitStatus))
	return end
}
