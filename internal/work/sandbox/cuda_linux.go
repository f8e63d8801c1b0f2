package sandbox

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// NVIDIA's driver gives up unless it can name its threads through /proc, and
// listen on a Unix socket. A task with devices may do both, with no effect outside the sandbox.

var threadName = regexp.MustCompile(`^/proc/(self|\d+)/task/\d+/comm$`)

// driverRules go before the rules for sockets.
func driverRules(plan Plan, localSockets bool) []rule {
	if len(plan.Devices) == 0 {
		return nil
	}
	rules := []rule{on("openat", ask, hasAny(2, unix.O_WRONLY|unix.O_RDWR))}
	// A filter cannot tell which socket is being connected, so this has to do without the network.
	if localSockets || plan.Network {
		return rules
	}
	return slices.Concat(rules, each(noAccess, "accept", "accept4"), []rule{
		on("socket", allow, is(0, unix.AF_UNIX), ofKind(unix.SOCK_SEQPACKET)),
		on("connect", pretend|verdict(unix.ENOENT)),
	})
}

// openThreadName answers an openat of a thread's name with /dev/null. Any other
// goes on, and is judged by the kernel as if there were no guard.
func openThreadName(listener int, n *notice, answer *response) error {
	var buffer [64]byte
	name, _, _ := bytes.Cut(buffer[:readMemory(n, n.args[1], buffer[:])], []byte{0})
	if !threadName.Match(name) {
		answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		return nil
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	// This is the kernel's struct seccomp_notif_addfd.
	gift := struct {
		id                         uint64
		_, source, _, targetsFlags uint32
	}{id: n.id, source: uint32(null.Fd()), targetsFlags: uint32(n.args[2]) & unix.O_CLOEXEC}
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&gift)))
	if errno != 0 {
		return errno
	}
	answer.value = int64(fd)
	return nil
}
