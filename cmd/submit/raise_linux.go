package main

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// raise ends this process by a signal, with no core dump. It returns if it cannot, as in a container's first process.
func raise(signal syscall.Signal) {
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	// Package signal cannot take the runtime's own handler away. An action of zeros is the default one.
	var action [8]uint64
	const sizeOfMask = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&action)), 0, sizeOfMask, 0, 0)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), signal)
}
