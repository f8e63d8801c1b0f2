package sandbox

import (
	"fmt"
	"os"
	"slices"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// newestCall is the last system call that these rules take into account. Later ones do not exist for a task.
const newestCall = unix.SYS_MSEAL

// Offsets in the kernel's struct seccomp_data.
const numberOffset, archOffset, argsOffset = 0, 4, 16

type verdict uint32

const (
	allow verdict = unix.SECCOMP_RET_ALLOW
	// ask leaves the call to the [guard].
	ask verdict = unix.SECCOMP_RET_USER_NOTIF
	// pretend reports success and does nothing.
	pretend verdict = unix.SECCOMP_RET_ERRNO

	forbidden   = pretend | verdict(unix.EPERM)
	absent      = pretend | verdict(unix.ENOSYS)
	unsupported = pretend | verdict(unix.EOPNOTSUPP)
	noAccess    = pretend | verdict(unix.EACCES)
)

// rule decides a call whose arguments meet all conditions. The first rule that fits wins.
type rule struct {
	call    string
	verdict verdict
	when    []condition
}

// condition compares the low 32 bits of an argument, which are all that the kernel reads of those used here.
type condition struct {
	arg         int
	mask, value uint32
	test        bpf.JumpTest
}

func is(arg int, value uint32) condition { return condition{arg, ^uint32(0), value, bpf.JumpEqual} }
func isNot(arg int, value uint32) condition {
	return condition{arg, ^uint32(0), value, bpf.JumpNotEqual}
}
func hasAny(arg int, bits uint32) condition { return condition{arg, bits, 0, bpf.JumpNotEqual} }

func on(call string, v verdict, when ...condition) rule { return rule{call, v, when} }

func each(v verdict, calls ...string) (rules []rule) {
	for _, call := range calls {
		rules = append(rules, on(call, v))
	}
	return rules
}

// commonRules bar tasks from the parts of the kernel that computing does not
// need and exploits often do, and from storage that no limit would count.
func commonRules() []rule {
	const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	return slices.Concat(
		[]rule{
			on("clone", forbidden, hasAny(0, namespaces)),
			on("unshare", forbidden, hasAny(0, namespaces)),
			// It takes gigabytes between two looks at the disk. The C library writes zeros instead.
			on("fallocate", unsupported),
			on("ioprio_set", pretend),
		},
		// A filter cannot see the flags of clone3, and callers go back to clone.
		each(absent, "clone3", "io_uring_setup", "userfaultfd", "add_key", "request_key", "keyctl", "memfd_secret",
			"mq_open", "mq_unlink"),
		each(forbidden, "ptrace", "process_vm_readv", "process_vm_writev", "process_madvise", "pidfd_getfd", "kcmp",
			"bpf", "perf_event_open", "syslog", "setns", "fanotify_init", "quotactl", "quotactl_fd", "open_by_handle_at",
			"mount", "umount2", "pivot_root", "open_tree", "move_mount", "mount_setattr", "fsopen", "fspick"),
		ioctlRules(),
	)
}

// ioctlRules refuse the file systems' own requests, which change files that are open only for reading.
func ioctlRules() []rule {
	const kindMask, directionWrite = 0xff << 8, 1 << 30
	var rules []rule
	for _, kind := range []uint32{'f', 'X', 'v', 0x94} {
		rules = append(rules, on("ioctl", unsupported, condition{1, kindMask, kind << 8, bpf.JumpEqual}, hasAny(1, directionWrite)))
	}
	// The second would load a terminal's rarer line disciplines into the kernel.
	return append(rules, on("ioctl", forbidden, is(1, unix.TIOCSTI)), on("ioctl", forbidden, is(1, unix.TIOCSETD)))
}

func ofKind(socketKind uint32) condition { return condition{1, 0xf, socketKind, bpf.JumpEqual} }

// socketRules never allow the rarer families, some of which no namespace holds in.
func socketRules(internet, local bool) (rules []rule) {
	if internet {
		rules = append(rules,
			on("socket", allow, is(0, unix.AF_INET)),
			on("socket", allow, is(0, unix.AF_INET6)),
			on("socket", allow, is(0, unix.AF_NETLINK), is(2, unix.NETLINK_ROUTE)))
	}
	if local {
		rules = append(rules, on("socket", allow, is(0, unix.AF_UNIX)), on("socketpair", allow, is(0, unix.AF_UNIX)))
	}
	// Unlike a pair for datagrams, these can reach nothing but each other.
	for _, kind := range []uint32{unix.SOCK_STREAM, unix.SOCK_SEQPACKET} {
		rules = append(rules, on("socketpair", allow, is(0, unix.AF_UNIX), ofKind(kind)))
	}
	return append(rules, each(noAccess, "socket", "socketpair")...)
}

// guardedRules cover what Landlock does not: other processes, and the metadata of files.
func guardedRules() []rule {
	const setOwnerExtended, fileSetOwner = 15, 0x8901
	rules := []rule{
		// The Go runtime, the helper's too, sends this one often. It does no harm.
		on("tgkill", allow, is(2, uint32(unix.SIGURG))),
		// A task's own process group never holds the helper.
		on("setpgid", forbidden, is(1, uint32(os.Getpid()))),
		on("setpriority", forbidden, isNot(0, unix.PRIO_PROCESS)),
		// These have signals sent to a process of the caller's choice.
		on("fcntl", forbidden, is(1, unix.F_SETOWN)),
		on("fcntl", forbidden, is(1, setOwnerExtended)),
		on("ioctl", forbidden, is(1, fileSetOwner)),
		on("ioctl", forbidden, is(1, unix.SIOCSPGRP)),
	}
	for call, arg := range processCalls() {
		rules = append(rules, on(call, ask, isNot(arg, 0)))
	}
	for call := range fileCalls() {
		rules = append(rules, on(call, ask))
	}
	return slices.Concat(rules,
		each(absent, ipcCalls...),
		each(pretend, "chown", "lchown", "fchown", "fchownat"),
		each(unsupported, "setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"),
		each(absent, "pidfd_send_signal", "inotify_init", "inotify_init1", "utime", "utimes", "futimesat"))
}

// assemble leaves out the calls that this architecture does not have.
func assemble(rules []rule) ([]bpf.RawInstruction, error) {
	native, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	loadNumber := bpf.LoadAbsolute{Off: numberOffset, Size: 4}
	program := []bpf.Instruction{
		// Another architecture's calls have other numbers.
		bpf.LoadAbsolute{Off: archOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(native.ID), SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
		loadNumber,
		bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: newestCall, SkipFalse: 1},
		bpf.RetConstant{Val: uint32(absent)},
	}
	for _, r := range rules {
		number, ok := native.SyscallNames[r.call]
		if !ok {
			continue
		}
		var body []bpf.Instruction
		for i, c := range r.when {
			body = append(body,
				bpf.LoadAbsolute{Off: uint32(argsOffset + 8*c.arg), Size: 4},
				bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: c.mask},
				bpf.JumpIf{Cond: c.test, Val: c.value, SkipFalse: uint8(3*(len(r.when)-1-i) + 1)})
		}
		if body = append(body, bpf.RetConstant{Val: uint32(r.verdict)}); len(r.when) > 0 {
			body = append(body, loadNumber)
		}
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(number), SkipFalse: uint8(len(body))})
		program = append(program, body...)
	}
	return bpf.Assemble(append(program, bpf.RetConstant{Val: uint32(allow)}))
}

// filterThread applies rules to the calling thread. It returns the listener if flags ask for one.
func filterThread(rules []rule, flags uintptr) (int, error) {
	program, err := assemble(rules)
	if err != nil {
		return 0, err
	}
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: (*unix.SockFilter)(unsafe.Pointer(&program[0]))}
	// Without SPEC_ALLOW, older kernels slow every task down by turning speculation off.
	flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return 0, fmt.Errorf("install the seccomp filter: %w", errno)
	}
	return int(listener), nil
}
