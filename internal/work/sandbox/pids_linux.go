package sandbox

import (
	"bytes"
	"math/rand/v2"
	"os"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/work/procfs"
)

// Programs make seeds and file names from the time and their PID, and every new
// PID namespace counts from 1. So each slot on the machine leases a range of its own.

const (
	pidRanges = 256
	// rangeWidth is more PIDs than a slot's tasks use in a second. Ranges
	// overlap only where pid_max is below systemd's 4,194,304.
	rangeWidth = 16000
	// firstPID is where the kernel itself starts again.
	firstPID = 300
	// rangeVariable tells the helper which range it has.
	rangeVariable = "MOYAI_PID_RANGE"
)

// Ranges are leased in turn, so that one that was just given up is the last to be
// used again. The random start sets machines apart.
var (
	firstRange = rand.Uint32()
	leases     atomic.Uint32
)

// leasePIDs holds a range for as long as the file is open in any process. The lease is the
// name of a socket that never listens, which all users' peers see. With none to be had, the file is nil.
func leasePIDs() (index int, lease *os.File) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		for range pidRanges {
			index = int((firstRange + leases.Add(1)) % pidRanges)
			if unix.Bind(socket, &unix.SockaddrUnix{Name: "@moyai-pids-" + strconv.Itoa(index)}) == nil {
				return index, os.NewFile(uintptr(socket), "lease")
			}
		}
		_ = unix.Close(socket)
	}
	return rand.IntN(pidRanges), nil
}

// pidRange is the helper's end of a lease.
type pidRange struct {
	// counter is nil if the kernel does not let the last PID be set.
	counter *os.File
	low     int
}

// openPIDRange needs a /proc that can be written to. Any will do: these files are about the caller's namespace.
func openPIDRange() pidRange {
	counter, err := os.OpenFile("/proc/sys/kernel/ns_last_pid", os.O_RDWR, 0)
	if err != nil {
		return pidRange{}
	}
	index, _ := strconv.Atoi(os.Getenv(rangeVariable))
	span := max(numberIn(procfs.Read("/proc/sys/kernel/pid_max"))-firstPID-rangeWidth, 0)
	r := pidRange{counter: counter, low: firstPID + span/pidRanges*index}
	r.set(r.low + rand.IntN(rangeWidth/2))
	return r
}

// strayed reports whether the next PIDs are near the end of the range, or outside it.
// The last quarter is for the processes that start before the next look.
func (r pidRange) strayed() bool {
	if r.counter == nil {
		return false
	}
	var text [16]byte
	n, _ := unix.Pread(int(r.counter.Fd()), text[:], 0)
	last := numberIn(text[:max(n, 0)])
	return last < r.low || last >= r.low+rangeWidth*3/4
}

func (r pidRange) set(last int) {
	_, _ = r.counter.WriteAt([]byte(strconv.Itoa(last)), 0) // tasks run all the same
}

func numberIn(text []byte) int {
	number, _ := strconv.Atoi(string(bytes.TrimSpace(text)))
	return number
}

func (n *namespaces) SpreadPIDs() {
	if n.pids.strayed() {
		// The caller's thread may be the confined one, which lacks the right.
		done := make(chan struct{})
		go func() {
			defer close(done)
			n.pids.set(n.pids.low)
		}()
		<-done
	}
}
