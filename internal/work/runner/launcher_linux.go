package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const hasSandbox = runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64"

const (
	lowestPriority = 19
	// ioIdle is the idle class for ioprio_set, and ioProcess its IOPRIO_WHO_PROCESS.
	ioIdle, ioProcess = 3 << 13, 1
	// spareThreads is more than the helper's goroutines can block at once.
	spareThreads = 6
)

// executable names the running binary even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// startDetached gives the helper a session of its own, out of reach of the peer's terminal.
func startDetached(helper *exec.Cmd, orders *os.File, mode Mode, network bool) error {
	helper.ExtraFiles = []*os.File{orders}
	helper.Dir = "/"
	helper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if mode != Namespaces {
		return helper.Start()
	}
	addNamespaces(helper.SysProcAttr, network)
	err := helper.Start()
	if refused, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("the system refuses a user namespace: %w", refused.Err)
	}
	return err
}

// launcher starts tasks. All of the helper's descendants belong to the current one.
type launcher struct {
	setup setup
	// root is set under [Namespaces], and guard under [Landlock].
	root  *privateRoot
	guard *guard
	null  *os.File
	// buffer is for reading a task's output.
	buffer []byte
	peak   int64
}

func newLauncher(setup setup) (l *launcher, err error) {
	l = &launcher{setup: setup, buffer: make([]byte, 64<<10)}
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
	if err := unix.CloseRange(ordersFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil && setup.Mode != None {
		return nil, fmt.Errorf("close inherited files, which needs Linux 5.11: %w", err)
	}
	if _, err := os.Stat("/proc/thread-self/children"); err != nil && setup.Mode != None {
		return nil, fmt.Errorf("the kernel does not list a process's children: %w", err)
	}
	switch setup.Mode {
	case Namespaces:
		l.root, err = enterPrivateRoot(setup)
	case Landlock:
		l.guard, err = newGuard(setup)
	}
	if err != nil {
		return nil, err
	}
	if l.null, err = os.Open(os.DevNull); err != nil {
		return nil, err
	}
	// This keeps tasks, which have the same user, from the helper's memory and open files.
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
	// The runtime dies if it cannot start a thread, and it keeps idle ones.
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

// confineThread restricts the calling thread for good, and so all that it starts.
func (l *launcher) confineThread() error {
	if !l.setup.KeepPriority {
		if err := unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), lowestPriority); err != nil {
			return fmt.Errorf("lower the priority: %w", err)
		}
		_, _, _ = unix.Syscall(unix.SYS_IOPRIO_SET, ioProcess, 0, ioIdle) // not every disk scheduler has priorities
	}
	if l.setup.Mode == None {
		return nil
	}
	if err := dropPrivileges(); err != nil {
		return fmt.Errorf("drop privileges: %w", err)
	}
	if l.guard != nil {
		return l.guard.confineThread()
	}
	return confineInNamespaces(l.setup)
}

// dropPrivileges is final: with no new privileges, even root regains no capability by an exec.
func dropPrivileges() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	var empty [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &empty[0])
}

func (l *launcher) bind(binds []Bind) error {
	if len(binds) == 0 {
		return nil
	}
	var err error
	unconfined(func() { err = l.root.bind(binds) })
	return err
}

func (l *launcher) clearTemp(slot *os.Root) error {
	if l.root != nil {
		return l.root.clearTemp(slot)
	}
	return empty(slot, tempDir, nil)
}
