package sensor

import (
	"errors"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	getLastInputInfo     = windows.NewLazySystemDLL("user32.dll").NewProc("GetLastInputInfo")
	getSystemPowerStatus = windows.NewLazySystemDLL("kernel32.dll").NewProc("GetSystemPowerStatus")
)

// HasDesktop reports whether people sit at this machine.
func HasDesktop() bool {
	const workstation = 1
	return windows.RtlGetVersion().ProductType == workstation
}

// Keyboard tells when the keyboard or mouse was last used.
type Keyboard struct{}

// NewKeyboard returns the keyboard of this process's session.
func NewKeyboard() *Keyboard { return &Keyboard{} }

// Idle returns the time since the last key press or mouse movement.
func (*Keyboard) Idle() (time.Duration, error) {
	var session uint32
	if err := windows.ProcessIdToSessionId(windows.GetCurrentProcessId(), &session); err != nil {
		return 0, err
	}
	if session == 0 {
		return 0, errors.New("a service cannot see the user's input")
	}
	last := struct{ size, tick uint32 }{size: 8}
	if ok, _, err := getLastInputInfo.Call(uintptr(unsafe.Pointer(&last))); ok == 0 {
		return 0, err
	}
	// The tick count wraps round, and so does this difference.
	return time.Duration(uint32(windows.DurationSinceBoot().Milliseconds())-last.tick) * time.Millisecond, nil
}

// Close does nothing on this system.
func (*Keyboard) Close() {}

// OnBattery reports whether the machine is running down a battery.
func OnBattery() (bool, error) {
	var status struct {
		mains uint8
		_     [3]uint8
		_     [2]uint32
	}
	if ok, _, err := getSystemPowerStatus.Call(uintptr(unsafe.Pointer(&status))); ok == 0 {
		return false, err
	}
	if status.mains > 1 {
		return false, errors.New("the system does not know its power source")
	}
	return status.mains == 0, nil
}

// ownJob holds this process and those that it starts. Only a job object
// remembers the time of processes that have ended, and none can be left again.
var ownJob = sync.OnceValues(func() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	return job, windows.AssignProcessToJobObject(job, windows.CurrentProcess())
})

// OwnCPU returns the CPU time of this process and of the descendants, living or
// dead, that it has started since the first call.
func OwnCPU() (time.Duration, error) {
	job, err := ownJob()
	if err != nil {
		return 0, err
	}
	var account struct {
		user, kernel int64
		_            [2]int64
		_            [4]uint32
	}
	err = windows.QueryInformationJobObject(job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&account)), uint32(unsafe.Sizeof(account)), nil)
	return time.Duration(account.user+account.kernel) * 100 * time.Nanosecond, err
}
