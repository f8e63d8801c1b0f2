package runner

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

const (
	lowestPriority = 19
	// ioIdle is the idle class for ioprio_set, and ioProcess its IOPRIO_WHO_PROCESS.
	ioIdle, ioProcess = 3 << 13, 1
	// spareThreads is more than the helper's goroutines can block at once.
	spareThreads = 6
)

// executable names the running binary even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// detach gives the helper a session of its own, out of reach of the peer's terminal.
func detach(helper *exec.Cmd, orders *os.File) error {
	helper.ExtraFiles = []*os.File{orders}
	helper.Dir = "/"
	helper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return nil
}

// launcher starts tasks. All of the helper's descendants belong to the current one.
type launcher struct {
	backend sandbox.Backend
	// private is [sandbox.Layout.Private].
	private, keepPriority bool
	null                  *os.File
	// buffer is for reading a task's output.
	buffer []byte
	peak   int64
}

// newLauncher prepares the helper process, and takes it into its sandbox.
func newLauncher(setup setup, backend sandbox.Backend) (l *launcher, err error) {
	l = &launcher{
		backend: backend, private: backend.Layout(setup.Plan.Dir).Private, keepPriority: setup.KeepPriority,
		buffer: make([]byte, 64<<10),
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("adopt orphaned processes: %w", err)
	}
	// These only favour the owner further, and a container may forbid them.
	_ = os.WriteFile("/proc/self/comm", []byte(helperName), 0)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	if !setup.KeepPriority {
		lowerSession()
	}
	if err := setRlimits(); err != nil {
		return nil, err
	}
	// The peer may have inherited open files from whatever started it.
	if err := unix.CloseRange(ordersFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil && setup.Plan.Mode != sandbox.None {
		return nil, fmt.Errorf("close inherited files, which needs Linux 5.11: %w", err)
	}
	if _, err := os.Stat("/proc/thread-self/children"); err != nil && setup.Plan.Mode != sandbox.None {
		return nil, fmt.Errorf("the kernel does not list a process's children: %w", err)
	}
	if err := backend.Enter(setup.Plan); err != nil {
		return nil, err
	}
	if l.null, err = os.Open(os.DevNull); err != nil {
		return nil, err
	}
	// This bars tasks, which have the same user, from the helper's memory and open files.
	return l, unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

// lowerSession matters where the kernel shares the CPU between sessions first,
// and weighs a process's priority only against others of its session.
func lowerSession() {
	file, err := os.OpenFile("/proc/self/autogroup", os.O_WRONLY, 0)
	if err != nil {
		return
	}
	lower := func() bool {
		_, err := unix.Write(int(file.Fd()), []byte(strconv.Itoa(lowestPriority)))
		return !errors.Is(err, unix.EAGAIN)
	}
	go func() {
		defer file.Close()
		// The whole machine may make ten such changes a second.
		for try := 0; try < 1000 && !lower(); try++ {
			time.Sleep(110 * time.Millisecond)
		}
	}()
}

// setRlimits bounds the processes that a task can start before the watchdog
// looks. The kernel may count all of the user's, and does not bound root's.
func setRlimits() error {
	// The runtime dies if it cannot start a thread, and it never ends idle ones.
	var started, done sync.WaitGroup
	started.Add(spareThreads)
	for range spareThreads {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		})
	}
	done.Wait()

	var processes unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &processes); err != nil {
		return err
	}
	load, _ := os.ReadFile("/proc/loadavg")
	_, total, _ := strings.Cut(string(load), "/")
	total, _, _ = strings.Cut(total, " ")
	existing, _ := strconv.ParseUint(total, 10, 64)
	limit := min(processes.Cur, existing+2*DefaultProcesses)
	return errors.Join(
		unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: limit}),
		unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}),
	)
}

// lowerPriority lowers that of the calling thread, which the tasks that it starts inherit.
func (l *launcher) lowerPriority() error {
	if l.keepPriority {
		return nil
	}
	if err := unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), lowestPriority); err != nil {
		return fmt.Errorf("lower the priority: %w", err)
	}
	_, _, _ = unix.Syscall(unix.SYS_IOPRIO_SET, ioProcess, 0, ioIdle) // not every disk scheduler has priorities
	return nil
}
