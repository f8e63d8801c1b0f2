package sandbox

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// System V IPC objects outlive the processes that made them, so only a slot
// with an IPC namespace of its own can count them and clear them away.

var ipcCalls = []string{"shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl", "msgget", "msgsnd", "msgrcv", "msgctl"}

// ipcKind has the commands of one kind of object.
type ipcKind struct {
	call uintptr
	// info fills in totals and returns the highest index. stat turns an index into an ID.
	info, stat uintptr
}

var (
	segments   = ipcKind{unix.SYS_SHMCTL, 14, 15}
	semaphores = ipcKind{unix.SYS_SEMCTL, 19, 20}
	queues     = ipcKind{unix.SYS_MSGCTL, 12, 13}
)

// ipcBuffer has room for whatever a command fills in.
type ipcBuffer [32]int64

func (b *ipcBuffer) int32At(i int) int64 { return int64((*[64]int32)(unsafe.Pointer(b))[i]) }

func (k ipcKind) control(id int, command uintptr, buffer *ipcBuffer) (int, error) {
	var result uintptr
	var errno unix.Errno
	if k == semaphores {
		result, _, errno = unix.Syscall6(k.call, uintptr(id), 0, command, uintptr(unsafe.Pointer(buffer)), 0, 0)
	} else {
		result, _, errno = unix.Syscall(k.call, uintptr(id), command, uintptr(unsafe.Pointer(buffer)))
	}
	if errno != 0 {
		return -1, errno
	}
	return int(result), nil
}

// ipcMemory is the bytes that the namespace's objects hold.
func ipcMemory() int64 {
	// About what the kernel spends on each.
	const perObject, perSemaphore, perMessage = 512, 64, 128
	var shm, sem, msg ipcBuffer
	_, _ = segments.control(0, segments.info, &shm) // a kernel may have none of these
	_, _ = semaphores.control(0, semaphores.info, &sem)
	_, _ = queues.control(0, queues.info, &msg)
	// The places are those in the kernel's shm_info, seminfo and msginfo.
	objects, pages := shm.int32At(0)+sem.int32At(7)+msg.int32At(0), shm[2]+shm[3]
	return objects*perObject + pages*int64(os.Getpagesize()) + sem.int32At(9)*perSemaphore + msg.int32At(1)*perMessage + msg.int32At(6)
}

func (*namespaces) ClearIPC() (err error) {
	var buffer ipcBuffer
	for _, kind := range []ipcKind{segments, semaphores, queues} {
		highest, _ := kind.control(0, kind.info, &buffer)
		for index := 0; index <= highest; index++ {
			if id, unused := kind.control(index, kind.stat, &buffer); unused == nil {
				if _, failure := kind.control(id, unix.IPC_RMID, &buffer); failure != nil && !errors.Is(failure, unix.EINVAL) {
					err = fmt.Errorf("remove a System V IPC object: %w", failure)
				}
			}
		}
	}
	return err
}
