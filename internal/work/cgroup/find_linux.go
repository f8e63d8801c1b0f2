package cgroup

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Dir returns the folder of a cgroup that systemd or /proc names, or nothing if the system has no version 2.
func Dir(name string) string {
	for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var stat unix.Statfs_t
		if unix.Statfs(mount, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC && strings.HasPrefix(name, "/") {
			return filepath.Join(mount, name)
		}
	}
	return ""
}

// Own returns the folder of this process's cgroup, if systemd has delegated that and no other process is in it.
// A terminal's cgroup is often writable too, but is not the peer's to change.
func Own() string {
	_, name, _ := strings.Cut("\n"+read("/proc/self", "cgroup"), "\n0::")
	dir := Dir(name)
	if dir == "" || read(dir, "cgroup.procs") != strconv.Itoa(os.Getpid()) || unix.Access(dir, unix.W_OK) != nil {
		return ""
	}
	mark := make([]byte, 1)
	if _, err := unix.Getxattr(dir, "user.delegate", mark); err != nil || mark[0] != '1' {
		return ""
	}
	return dir
}
