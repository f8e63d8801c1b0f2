package sandbox

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/work/procfs"
)

// guard runs in the helper, and decides the system calls that neither Landlock nor
// a seccomp filter can: those that name a process or a socket's address, change a
// file's mode or times, or open a path that has a stand-in.
type guard struct {
	rules []rule
	// scratch are the folders in which a task may change files.
	scratch []string
	// temp stands in for /tmp, and account for the files at those paths, where the task has none of its own.
	temp    string
	account map[string][]byte
	// overlay is set if the rules ask about renames.
	overlay *overlay

	retiring atomic.Bool
	serving  sync.WaitGroup
}

// notice is the kernel's struct seccomp_notif, and response its seccomp_notif_resp.
type notice struct {
	id     uint64
	thread uint32
	_      uint32
	call   int32
	_      uint32
	_      uint64
	args   [6]uint64
}

type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// proceed leaves the call to the kernel. By then the task may have changed what its arguments point to.
func (r *response) proceed() { r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE }

// processCalls maps calls to the argument that names a process or thread.
func processCalls() map[string]int {
	return map[string]int{
		"kill": 0, "tkill": 0, "tgkill": 0, "rt_sigqueueinfo": 0, "rt_tgsigqueueinfo": 0, "pidfd_open": 0,
		"prlimit64": 0, "setpriority": 1, "migrate_pages": 0, "move_pages": 0,
		"sched_setaffinity": 0, "sched_setscheduler": 0, "sched_setparam": 0, "sched_setattr": 0,
	}
}

// fileCall gives the places of a call's arguments, or noArg for those that it lacks.
type fileCall struct{ fd, path, mode, times, flags int }

const noArg = -1

func fileCalls() map[string]fileCall {
	return map[string]fileCall{
		"chmod":     {fd: noArg, path: 0, mode: 1, times: noArg, flags: noArg},
		"fchmod":    {fd: 0, path: noArg, mode: 1, times: noArg, flags: noArg},
		"fchmodat":  {fd: 0, path: 1, mode: 2, times: noArg, flags: noArg},
		"fchmodat2": {fd: 0, path: 1, mode: 2, times: noArg, flags: 3},
		"utimensat": {fd: 0, path: 1, mode: noArg, times: 2, flags: 3},
	}
}

// filterThread applies the guard's rules to the calling thread, and starts to answer.
func (g *guard) filterThread(flags uintptr) error {
	native, err := arch.GetInfo("")
	if err != nil {
		return err
	}
	listener, err := filterThread(g.rules, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|flags)
	if err == nil {
		g.serving.Go(func() { g.serve(listener, native.SyscallNumbers) })
	}
	return err
}

// retire ends the guard from its own thread. The calls that it was asked about fail, until a newer guard takes them.
func (g *guard) retire() {
	g.retiring.Store(true)
	// A call that [javaRule] asks about wakes it. With no buffer, it could write nothing.
	for errno := unix.EINTR; errno == unix.EINTR; {
		_, _, errno = unix.Syscall(unix.SYS_WRITE, 2, 0, javaNoticeLength)
	}
	g.serving.Wait()
}

func (g *guard) serve(listener int, names map[int]string) {
	defer unix.Close(listener) // which fails all further calls
	processes, files, renames := processCalls(), fileCalls(), renameCalls()
	for {
		var n notice
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&n)))
		if errno == unix.EINTR || errno == unix.ENOENT {
			continue
		} else if errno != 0 || g.retiring.Load() {
			return
		}
		answer := response{id: n.id}
		var err error
		switch name := names[int(n.call)]; {
		case name == "openat":
			err = g.open(listener, &n, &answer)
		case name == "write":
			dropJavaNotice(&n, &answer)
		case name == "bind", name == "listen", name == "connect":
			err = g.socketCall(name, &n, &answer)
		case strings.HasPrefix(name, "rename"):
			if err = g.overlay.beforeRename(listener, n, renames[name]); err == nil {
				answer.proceed()
			}
		case files[name] != fileCall{}:
			err = g.changeFile(&n, files[name])
		default:
			// The target is in a register, where the task cannot change it meanwhile.
			if err = checkTarget(int(int32(n.args[processes[name]]))); err == nil {
				answer.proceed()
			}
		}
		if err != nil {
			cause := unix.EPERM
			_ = errors.As(err, &cause)
			answer.errno = -int32(cause)
		}
		for errno = unix.EINTR; errno == unix.EINTR; {
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
		}
	}
}

// maxAncestors bounds a walk up the process tree. A task cannot have more processes.
const maxAncestors = 8192

// checkTarget accepts a process, thread or negated process group of the task.
func checkTarget(target int) error {
	helper := os.Getpid()
	if target == -1 || target == -helper {
		return unix.EPERM
	}
	if target < 0 {
		// A group lies within a session, and the task shares none with outsiders.
		err := error(unix.ESRCH)
		procfs.EachDescendant(func(pid int) {
			if group, _ := unix.Getpgid(pid); group == -target {
				err = nil
			}
		})
		return err
	}
	for pid, steps := target, 0; steps < maxAncestors; steps++ {
		status := procfs.Read(procfs.Dir(pid) + "/status")
		switch parent := int(procfs.Sum(status, "PPid:")); {
		case len(status) == 0 && pid == target:
			return unix.ESRCH
		case len(status) == 0:
			pid = target // an ancestor has just ended
		case parent == helper:
			return nil
		case parent <= 1:
			return unix.EPERM
		default:
			pid = parent
		}
	}
	return unix.EPERM
}

// changeFile makes the change itself, to a file that it holds open: were the
// call let through, the task could swap the path after it had been checked.
func (g *guard) changeFile(n *notice, call fileCall) error {
	fd, err := openNamed(n, call)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	held, own := g.inScratch(fd)
	if !own {
		return unix.EPERM
	}
	if call.mode != noArg {
		return unix.Chmod(held, uint32(n.args[call.mode])&0o3777)
	}
	if n.args[call.times] == 0 {
		return unix.UtimesNano(held, nil)
	}
	var times [2]unix.Timespec
	raw := unsafe.Slice((*byte)(unsafe.Pointer(&times)), unsafe.Sizeof(times))
	if readMemory(n, n.args[call.times], raw) < len(raw) {
		return unix.EFAULT
	}
	return unix.UtimesNano(held, times[:])
}

// openNamed finds the file that a call names, as the calling thread would.
func openNamed(n *notice, call fileCall) (int, error) {
	caller := procfs.Dir(int(n.thread))
	base := caller + "/cwd"
	if call.fd != noArg && int32(n.args[call.fd]) != unix.AT_FDCWD {
		base = caller + "/fd/" + strconv.Itoa(int(int32(n.args[call.fd])))
	}
	var flags uint64
	if call.flags != noArg {
		flags = n.args[call.flags]
	}
	const how = unix.O_PATH | unix.O_CLOEXEC
	if call.path == noArg || n.args[call.path] == 0 {
		return unix.Open(base, how, 0)
	}
	buffer := make([]byte, unix.PathMax)
	name, _, ok := bytes.Cut(buffer[:readMemory(n, n.args[call.path], buffer)], []byte{0})
	path := string(name)
	switch rest, own := strings.CutPrefix(path, "/proc/self/"); {
	case !ok:
		return 0, unix.EFAULT
	case path == "" && flags&unix.AT_EMPTY_PATH != 0:
		return unix.Open(base, how, 0)
	case path == "":
		return 0, unix.ENOENT
	case own:
		path = caller + "/" + rest
	case path[0] != '/':
		path = base + "/" + path
	}
	if flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		return unix.Open(path, how|unix.O_NOFOLLOW, 0)
	}
	return unix.Open(path, how, 0)
}

// readMemory returns how much of buffer it could fill from the caller's memory.
func readMemory(n *notice, address uint64, buffer []byte) int {
	local := []unix.Iovec{{Base: &buffer[0]}}
	local[0].SetLen(len(buffer))
	count, _ := unix.ProcessVMReadv(int(n.thread), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buffer)}}, 0)
	return max(count, 0)
}
