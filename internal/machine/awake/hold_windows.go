package awake

import (
	"errors"
	"runtime"

	"golang.org/x/sys/windows"
)

const continuous, systemRequired = 0x80000000, 0x1

var setThreadExecutionState = windows.NewLazySystemDLL("kernel32.dll").NewProc("SetThreadExecutionState")

// hold belongs to a thread, to which the keeper's goroutine is tied while it lasts.
type hold struct{ taken bool }

func newHold() *hold { return &hold{} }

func (h *hold) renew() (string, error) {
	if !h.taken {
		runtime.LockOSThread()
		if before, _, _ := setThreadExecutionState.Call(continuous | systemRequired); before == 0 {
			runtime.UnlockOSThread()
			return "", errors.New("the system refused")
		}
		h.taken = true
	}
	return "Windows", nil
}

func (h *hold) release() {
	if h.taken {
		_, _, _ = setThreadExecutionState.Call(continuous) // Clearing cannot fail.
		runtime.UnlockOSThread()
		h.taken = false
	}
}
