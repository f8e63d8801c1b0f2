package software

import "golang.org/x/sys/unix"

func forbidsPrograms(folder string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(folder, &stat) == nil && stat.Flags&unix.ST_NOEXEC != 0
}
