//go:build unix

package sparse

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Allocated is the disk space that a file takes.
func Allocated(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Blocks * 512
	}
	return info.Size()
}

// Share is a file's part of the disk space that it takes together with its other hard links.
func Share(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && !info.IsDir() {
		return Allocated(info) / max(int64(stat.Nlink), 1)
	}
	return Allocated(info)
}

// nextData finds the first stretch from at on that is no hole. A file system that does not tell has none.
func nextData(file *os.File, at, size int64) (start, end int64) {
	start, err := file.Seek(at, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size, size
	} else if err != nil {
		return at, size
	}
	if end, err = file.Seek(start, unix.SEEK_HOLE); err != nil || end <= start {
		return start, size
	}
	return start, min(end, size)
}
