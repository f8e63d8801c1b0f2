package sandbox

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// Supported says whether this system has a mode other than [None].
const Supported = runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64"

const sharedMemory = "/dev/shm"

// devices are those that every task may use.
var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}

func confining(mode Mode) Backend {
	if mode == Namespaces {
		return &namespaces{}
	}
	return &landlock{}
}

// dropPrivileges is final: with no new privileges, even root regains no capability by an exec.
func dropPrivileges() error {
	err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	if err == nil {
		var empty [2]unix.CapUserData
		err = unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &empty[0])
	}
	if err != nil {
		return fmt.Errorf("drop privileges: %w", err)
	}
	return nil
}

// obeyingPermissions runs do without the capabilities that override a file's mode.
func obeyingPermissions(do func() error) error {
	runtime.LockOSThread() // each thread has its own capabilities
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil {
		return err
	}
	fewer := held
	fewer[0].Effective &^= 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_DAC_READ_SEARCH
	if err := unix.Capset(&header, &fewer[0]); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	return unix.Capset(&header, &held[0])
}
