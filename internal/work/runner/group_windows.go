package runner

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	gopsutil "github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/windows"
)

// exitKilled is what a killed task gives on other systems.
const exitKilled = 137

// detach passes the pipe for orders by its handle, as the helper's one argument.
func detach(helper *exec.Cmd, orders *os.File) error {
	handle := orders.Fd()
	if err := windows.SetHandleInformation(windows.Handle(handle), windows.HANDLE_FLAG_INHERIT, windows.HANDLE_FLAG_INHERIT); err != nil {
		return err
	}
	helper.Args = append(helper.Args, strconv.FormatUint(uint64(handle), 10))
	helper.SysProcAttr = &syscall.SysProcAttr{
		CreationFlags:              windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW,
		AdditionalInheritedHandles: []syscall.Handle{syscall.Handle(handle)},
	}
	return nil
}

func inheritedOrders() (*os.File, error) {
	handle, err := strconv.ParseUint(os.Args[len(os.Args)-1], 10, 64)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(handle), "orders"), nil
}

func (*launcher) lowerPriority() error { return nil }

// group is a job object, which no process can leave, and which kills them all if the helper dies.
type group struct {
	job windows.Handle
	// suspended are the processes to resume. The system counts suspensions, so each gets one.
	suspended map[int32]bool
}

// startIn lets the process run only once it is in the job.
func (g *group) startIn(command *exec.Cmd, keepPriority bool) (err error) {
	if g.job, err = windows.CreateJobObject(nil, nil); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			g.release()
		}
	}()
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	basic := &limits.BasicLimitInformation
	basic.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_ACTIVE_PROCESS |
		windows.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
	basic.ActiveProcessLimit = 2 * DefaultProcesses
	if !keepPriority {
		basic.LimitFlags |= windows.JOB_OBJECT_LIMIT_PRIORITY_CLASS
		basic.PriorityClass = windows.IDLE_PRIORITY_CLASS
	}
	if _, err := windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED}
	if err := command.Start(); err != nil {
		return err
	}
	var assigned error
	err = command.Process.WithHandle(func(handle uintptr) {
		assigned = windows.AssignProcessToJobObject(g.job, windows.Handle(handle))
	})
	if err = errors.Join(err, assigned); err == nil {
		err = (&gopsutil.Process{Pid: int32(command.Process.Pid)}).Resume()
	}
	if err != nil {
		_ = command.Process.Kill()
		_ = command.Wait()
	}
	return err
}

func (g *group) kill()    { _ = windows.TerminateJobObject(g.job, exitKilled) }
func (g *group) release() { _ = windows.CloseHandle(g.job) }

// terminate kills, since Windows has no signal that asks.
func (g *group) terminate() { g.kill() }

// send kills, which is what each signal does to a program with no handler.
func (g *group) send(string, bool) { g.kill() }

func (g *group) suspend() {
	if g.suspended == nil {
		g.suspended = map[int32]bool{}
	}
	for _, pid := range g.members() {
		if !g.suspended[pid] {
			g.suspended[pid] = (&gopsutil.Process{Pid: pid}).Suspend() == nil
		}
	}
}

func (g *group) resume() {
	for _, pid := range g.members() {
		if g.suspended[pid] {
			_ = (&gopsutil.Process{Pid: pid}).Resume()
		}
	}
	g.suspended = nil
}

func (g *group) occupied() bool { return len(g.members()) > 0 }

// sweep waits, for a few seconds at the most, until the job is empty.
func (g *group) sweep() {
	for try := 0; try < 5000 && g.occupied(); try++ {
		g.kill()
		time.Sleep(time.Millisecond)
	}
}

func (g *group) members() (pids []int32) {
	// JOBOBJECT_BASIC_PROCESS_ID_LIST
	list := new(struct {
		_, listed uint32
		ids       [2 * DefaultProcesses]uintptr
	})
	_ = windows.QueryInformationJobObject(g.job, windows.JobObjectBasicProcessIdList,
		uintptr(unsafe.Pointer(list)), uint32(unsafe.Sizeof(*list)), nil)
	for _, id := range list.ids[:list.listed] {
		pids = append(pids, int32(id))
	}
	return pids
}

func (g *group) exit(state *os.ProcessState) exit {
	// JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, whose times are in units of 100 ns.
	accounts := new(struct {
		user, kernel, _, _ int64
		_                  [4]uint32
	})
	_ = windows.QueryInformationJobObject(g.job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(accounts)), uint32(unsafe.Sizeof(*accounts)), nil)
	limits := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	_ = windows.QueryInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(limits)), uint32(unsafe.Sizeof(*limits)), nil)
	return exit{status: state.ExitCode(), cpu: time.Duration(accounts.user+accounts.kernel) * 100, roughMemory: int64(limits.PeakJobMemoryUsed)}
}
