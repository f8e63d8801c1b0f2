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

// Own returns the name of this process's cgroup, if it may write to that and no other process is in it.
// That alone does not make it the peer's to change.
func Own() string {
	_, name, _ := strings.Cut("\n"+read("/proc/self", "cgroup"), "\n0::")
	dir := Dir(name)
	if dir == "" || read(dir, "cgroup.procs") != strconv.Itoa(os.Getpid()) || unix.Access(dir, unix.W_OK) != nil {
		return ""
	}
	return name
}
