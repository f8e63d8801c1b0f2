package software

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func stampOf(info fs.FileInfo) stamp {
	s := stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		s.Device, s.Inode, s.Changed = stat.Dev, stat.Ino, stat.Ctim.Nano()
	}
	return s
}

func inMemory(file *os.File) bool {
	var system unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &system) != nil {
		return true
	}
	kind := uint32(system.Type)
	return kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC
}

// hasNoWriter asks for a lease, which only the file's owner gets, and only
// while no process has it open or mapped for writing.
func hasNoWriter(file *os.File) bool {
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return false
	}
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // closing the file ends it too
	return true
}
