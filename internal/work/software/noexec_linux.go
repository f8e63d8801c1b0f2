package software

import "golang.org/x/sys/unix"

// ForbidsPrograms reports whether a folder is on a disk that is mounted noexec.
func ForbidsPrograms(folder string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(folder, &stat) == nil && stat.Flags&unix.ST_NOEXEC != 0
}
