package runner

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/work/procfs"
)

// reapPeriod is how long, in milliseconds, an orphan that has ended may go unreaped.
const reapPeriod = 200

// lingerPeriod is the same once the first process has ended, and only the orphans hold the task up.
const lingerPeriod = 10

// process is a task's first process and all that descend from it. It uses
// bare descriptors and one thread, since this is most of a short task's cost.
type process struct {
	launcher   *launcher
	pid, pidfd int
	// The write ends stay open here, so that only the exit wakes the helper.
	stdout, stderr [2]int
	output         *output
	// swept is set once no process is left, after which pid may be another's.
	swept atomic.Bool
	// pumping is set while bytes may have left a pipe and not yet reached output.
	pumping atomic.Bool
	// closing is held to close a read end early, and to use one from another goroutine.
	closing sync.Mutex
}

func (l *launcher) start(what launch) (*process, error) {
	p := &process{launcher: l, pidfd: -1, stdout: [2]int{-1, -1}, stderr: [2]int{-1, -1}, output: what.output}
	if err := errors.Join(unix.Pipe2(p.stdout[:], unix.O_CLOEXEC), unix.Pipe2(p.stderr[:], unix.O_CLOEXEC)); err != nil {
		p.release()
		return nil, err
	}
	files := []uintptr{l.null.Fd(), uintptr(p.stdout[1]), uintptr(p.stderr[1])}
	for i, redirected := range []*os.File{what.stdin, what.stdout} {
		if redirected != nil {
			files[i] = redirected.Fd()
		}
	}
	for i, pipe := range what.pipes {
		files = append(files[:1+i], pipe.Fd())
	}
	attributes := &syscall.SysProcAttr{Setpgid: true, PidFD: &p.pidfd}
	if !l.private {
		attributes.Pdeathsig = syscall.SIGKILL
	}
	var err error
	p.pid, err = syscall.ForkExec(what.path, what.argv, &syscall.ProcAttr{Dir: what.dir, Env: what.env, Files: files, Sys: attributes})
	if err != nil {
		p.release()
		return nil, err
	}
	return p, nil
}

func (p *process) release() {
	for _, fd := range []int{p.pidfd, p.stdout[0], p.stdout[1], p.stderr[0], p.stderr[1]} {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}

// wait returns when no process is left. If the first ends before the
// others, linger says whether they are left to the watchdog or killed.
func (p *process) wait(linger func(succeeded bool) bool) (end exit, err error) {
	polled := []unix.PollFd{
		{Fd: int32(p.stdout[0]), Events: unix.POLLIN},
		{Fd: int32(p.stderr[0]), Events: unix.POLLIN},
		{Fd: int32(p.pidfd), Events: unix.POLLIN},
	}
	for ended := false; !ended && err == nil; {
		if _, err = p.pump(polled, reapPeriod); err == nil {
			ended = p.reap(&end)
		}
	}
	if err == nil && !p.swept.Load() && linger(end.status == 0) {
		for pause := 1; err == nil && !p.swept.Load(); pause = min(2*pause, lingerPeriod) {
			_, err = p.pump(polled[:2], pause)
			p.reap(&end)
		}
	}
	p.sweepInto(&end)
	for more := true; more && err == nil; {
		more, err = p.pump(polled[:2], 0)
	}
	// The kernel starts a child's peak from the helper's, which hides a smaller one.
	// The pages that the task touched then stand in for it.
	end.roughMemory, end.withFiles = min(end.roughMemory, end.memory), true
	if end.memory > 0 && end.memory <= p.launcher.ownPeak(end.memory) {
		end.memory = 0
	}
	return end, err
}

// pump reads once from each pipe that is ready within timeout, and reports whether any was.
func (p *process) pump(polled []unix.PollFd, timeout int) (bool, error) {
	for i, readEnd := range []*int{&p.stdout[0], &p.stderr[0]} {
		if *readEnd >= 0 && p.output.broken[i].Load() {
			p.closing.Lock()
			_ = unix.Close(*readEnd)
			*readEnd, polled[i].Fd = -1, -1
			p.closing.Unlock()
		}
	}
	ready, err := unix.Poll(polled, timeout)
	if errors.Is(err, unix.EINTR) {
		return true, nil
	}
	for i, pipe := range polled[:2] {
		if err == nil && pipe.Revents != 0 {
			var n int
			p.pumping.Store(true)
			if n, err = readReady(int(pipe.Fd), p.launcher.buffer); n > 0 {
				p.output.add(p.launcher.buffer[:n], i == 1)
			}
			p.pumping.Store(false)
		}
	}
	return ready > 0, err
}

// readReady does not block if the task has taken the bytes back through /proc.
func readReady(pipe int, buffer []byte) (int, error) {
	if err := unix.SetNonblock(pipe, true); err != nil {
		return 0, err
	}
	n, err := unix.Read(pipe, buffer)
	if errors.Is(err, unix.EAGAIN) {
		return 0, nil
	}
	return n, err
}

// reap collects the children that have ended, and reports whether the first
// process is among them. It leaves the task swept if no child is left.
func (p *process) reap(end *exit) (ended bool) {
	for {
		var status syscall.WaitStatus
		var used syscall.Rusage
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, &used)
		if errors.Is(err, syscall.ECHILD) {
			p.swept.Store(true)
			return true
		}
		if pid <= 0 {
			return ended
		}
		end.cpu += time.Duration(used.Utime.Nano() + used.Stime.Nano())
		end.memory = max(end.memory, int64(used.Maxrss)<<10)                        //nolint:unconvert // it has 32 bits on some machines
		end.roughMemory += int64(used.Minflt+used.Majflt) * int64(os.Getpagesize()) //nolint:unconvert // as above
		if pid == p.pid && !end.known {
			end.setStatus(status)
			end.known, ended = true, true
		}
	}
}

// sweep returns when none of the task's processes is left.
func (p *process) sweep() { p.sweepInto(&exit{}) }

func (p *process) sweepInto(end *exit) {
	for pause := 100 * time.Microsecond; !p.swept.Load(); pause = min(2*pause, 10*time.Millisecond) {
		p.kill()
		time.Sleep(pause)
		p.reap(end)
	}
}

func (p *process) kill()    { p.signal(unix.SIGKILL) }
func (p *process) suspend() { p.signal(unix.SIGSTOP) }
func (p *process) resume()  { p.signal(unix.SIGCONT) }

// send gives a signal to the first process, or to its group.
func (p *process) send(name string, group bool) {
	target := p.pid
	if group {
		target = -p.pid
	}
	if !p.swept.Load() {
		_ = unix.Kill(target, unix.SignalNum("SIG"+name))
	}
}

// ownsNamespace reports whether the helper is the first process of its own PID namespace.
// Only then does "everyone else" mean the task.
func (p *process) ownsNamespace() bool { return p.launcher.private && os.Getpid() == 1 }

func (p *process) signal(signal unix.Signal) {
	if p.swept.Load() {
		return
	}
	if p.ownsNamespace() {
		_ = unix.Kill(-1, signal)
		return
	}
	unconfined(func() { signalDescendants(signal) })
}

func signalDescendants(signal unix.Signal) {
	// A process that is killed hands its children up, so stop and list them all first.
	var found []int
	procfs.EachDescendant(func(pid int) {
		found = append(found, pid)
		if signal != unix.SIGCONT {
			_ = unix.Kill(pid, unix.SIGSTOP)
		}
	})
	if signal != unix.SIGSTOP {
		for _, pid := range found {
			_ = unix.Kill(pid, signal)
		}
	}
}

// ownPeak returns the helper's peak memory, looking again only if a task's was higher.
// It adds a margin, since the kernel's counts of pages are not exact.
func (l *launcher) ownPeak(task int64) int64 {
	if task > l.peak {
		l.peak = procfs.Sum(procfs.Read("/proc/self/status"), "VmHWM:")<<10 + 1<<20
	}
	return l.peak
}
