//go:build unix

package trees

import (
	"io/fs"
	"syscall"
)

// spaceOf is the disk space that a file takes. Its hard links share that.
func spaceOf(info fs.FileInfo) int64 {
	stat := info.Sys().(*syscall.Stat_t)
	if info.IsDir() {
		return stat.Blocks * 512
	}
	return stat.Blocks * 512 / max(int64(stat.Nlink), 1)
}
