//go:build unix

package runner

import (
	"os"
	"syscall"
)

// HostsResidents says that [Slot.Reside] works on this system.
const HostsResidents = true

// inheritedPipes returns the far ends of a resident's pipes, which follow the orders.
func inheritedPipes() (pipes []*os.File) {
	for fd := ordersFD + 1; fd <= ordersFD+residentPipes; fd++ {
		syscall.CloseOnExec(fd)
		pipes = append(pipes, os.NewFile(uintptr(fd), "resident"))
	}
	return pipes
}

// whenReadable calls read until that reports false, and again whenever more is written. It returns once the pipe is closed.
func whenReadable(pipe *os.File, read func() bool) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) bool {
			for read() {
			}
			return false
		})
	}
}

// readWaiting reads what is in a pipe now, also while [whenReadable] waits on it.
func readWaiting(pipe *os.File, buffer []byte) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer) })
	}
	return max(n, 0)
}
