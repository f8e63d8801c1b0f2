//go:build unix

package wasm

import (
	"math"

	"github.com/tetratelabs/wazero/experimental"
	"golang.org/x/sys/unix"
)

// guestAllocator grows a module's memory in place. Growing a slice would cost four times as much.
func guestAllocator() experimental.MemoryAllocator {
	return experimental.MemoryAllocatorFunc(func(_, limit uint64) experimental.LinearMemory {
		// Nothing can be grown into a reservation that failed.
		reserved, _ := unix.Mmap(-1, 0, int(min(limit, math.MaxInt/2)), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
		return mappedMemory(reserved)
	})
}

type mappedMemory []byte

func (m mappedMemory) Reallocate(size uint64) []byte {
	if size == 0 {
		return []byte{}
	}
	if size > uint64(len(m)) || unix.Mprotect(m[:size], unix.PROT_READ|unix.PROT_WRITE) != nil {
		return nil
	}
	return m[:size:size]
}

func (m mappedMemory) Free() { _ = unix.Munmap(m) }
