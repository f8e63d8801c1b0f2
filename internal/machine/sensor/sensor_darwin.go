package sensor

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/ebitengine/purego"
)

// library holds the system's functions. Starting ioreg and pmset for each
// reading would cost more than an idle peer may.
type library struct {
	serviceMatching func(class string) uintptr
	matchingService func(port uint32, matching uintptr) uint32
	releaseService  func(service uint32) int32
	copyProperty    func(service uint32, key, allocator uintptr, options uint32) uintptr
	timeRemaining   func() float64
	newString       func(allocator uintptr, text string, encoding uint32) uintptr
	numberValue     func(number uintptr, kind int, value *int64) bool
	release         func(object uintptr)
	listChildren    func(pid int32, children *int32, bytes int32) int32
	usage           func(pid, version int32, usage *usageV1) int32
	timebase        func(ratio *[2]uint32) int32
}

// usageV1 is rusage_info_v1. Its times are in the units of mach_timebase_info.
type usageV1 struct {
	_                      [16]byte
	user, system           uint64
	_                      [8]uint64
	childUser, childSystem uint64
	_                      [4]uint64
}

var system = sync.OnceValues(func() (*library, error) {
	// IOKit links the other libraries, so its handle finds their symbols too.
	handle, err := purego.Dlopen("/System/Library/Frameworks/IOKit.framework/IOKit", purego.RTLD_LAZY)
	if err != nil {
		return nil, err
	}
	var l library
	return &l, errors.Join(
		bind(handle, &l.serviceMatching, "IOServiceMatching"),
		bind(handle, &l.matchingService, "IOServiceGetMatchingService"),
		bind(handle, &l.releaseService, "IOObjectRelease"),
		bind(handle, &l.copyProperty, "IORegistryEntryCreateCFProperty"),
		bind(handle, &l.timeRemaining, "IOPSGetTimeRemainingEstimate"),
		bind(handle, &l.newString, "CFStringCreateWithCString"),
		bind(handle, &l.numberValue, "CFNumberGetValue"),
		bind(handle, &l.release, "CFRelease"),
		bind(handle, &l.listChildren, "proc_listchildpids"),
		bind(handle, &l.usage, "proc_pid_rusage"),
		bind(handle, &l.timebase, "mach_timebase_info"))
})

func bind[F any](handle uintptr, function *F, name string) error {
	address, err := purego.Dlsym(handle, name)
	if err == nil {
		purego.RegisterFunc(function, address)
	}
	return err
}

// HasDesktop reports whether people sit at this machine.
func HasDesktop() bool { return true }

// Keyboard tells when the keyboard or mouse was last used.
type Keyboard struct{}

// NewKeyboard returns the machine's keyboard.
func NewKeyboard() *Keyboard { return &Keyboard{} }

// Idle returns the time since the last key press or mouse movement.
func (*Keyboard) Idle() (time.Duration, error) {
	const utf8, signed64 = 0x08000100, 4
	l, err := system()
	if err != nil {
		return 0, err
	}
	input := l.matchingService(0, l.serviceMatching("IOHIDSystem"))
	if input == 0 {
		return 0, errors.New("the system has no input service")
	}
	defer l.releaseService(input)
	key := l.newString(0, "HIDIdleTime", utf8)
	defer l.release(key)
	number := l.copyProperty(input, key, 0, 0)
	if number == 0 {
		return 0, errors.New("the system does not tell how long it has been idle")
	}
	defer l.release(number)
	var idle int64
	l.numberValue(number, signed64, &idle)
	return time.Duration(idle), nil
}

// Close does nothing on this system.
func (*Keyboard) Close() {}

// OnBattery reports whether the machine is running down a battery.
func OnBattery() (bool, error) {
	const unlimited = -2
	l, err := system()
	if err != nil {
		return false, err
	}
	return l.timeRemaining() != unlimited, nil
}

// OwnCPU returns the CPU time of this process and all its descendants, living
// or dead. A process that ends during the call may be missed by that call.
func OwnCPU() (time.Duration, error) {
	l, err := system()
	if err != nil {
		return 0, err
	}
	var ratio [2]uint32
	if l.timebase(&ratio) != 0 {
		return 0, errors.New("the system does not tell its unit of time")
	}
	return time.Duration(l.treeTime(int32(os.Getpid())) / uint64(ratio[1]) * uint64(ratio[0])), nil
}

func (l *library) treeTime(pid int32) uint64 {
	var used usageV1
	if l.usage(pid, 1, &used) != 0 {
		return 0
	}
	total := used.user + used.system + used.childUser + used.childSystem
	children := make([]int32, 1024)
	count := l.listChildren(pid, &children[0], int32(4*len(children)))
	for _, child := range children[:min(max(int(count), 0), len(children))] {
		total += l.treeTime(child)
	}
	return total
}
