package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The owner's account may come from a directory service that tasks cannot reach,
// or be in no database at all, and its home is hidden. So tasks get an entry of their own.

// maxAccountFile bounds what is read of a file that may be an image's.
const maxAccountFile = 4 << 20

var accountSources = regexp.MustCompile(`(?m)^[ \t]*(passwd|group|initgroups):.*$`)

// accountFiles maps each file to a function from the system's text to the task's. The first
// entry that fits wins. The last is for the IDs that a user namespace does not map.
func accountFiles(home string) map[string]func(system []byte) []byte {
	uid, gid := os.Geteuid(), os.Getegid()
	return map[string]func([]byte) []byte{
		"/etc/passwd": func(system []byte) []byte {
			return fmt.Appendf(nil, "%s:x:%d:%d::%s:/bin/sh\n%s", Account, uid, gid, home,
				withEntry(system, "nobody:x:65534:65534::/:/bin/false"))
		},
		"/etc/group": func(system []byte) []byte {
			return fmt.Appendf(nil, "%s:x:%d:\n%s", Account, gid, withEntry(system, "nogroup:x:65534:"))
		},
		"/etc/nsswitch.conf": func(system []byte) []byte { return accountSources.ReplaceAll(system, []byte("$1: files")) },
	}
}

// withEntry adds an entry for ID 65534, unless there is one.
func withEntry(entries []byte, entry string) []byte {
	if hasID(entries, 65534) {
		return entries
	}
	if len(entries) > 0 && entries[len(entries)-1] != '\n' {
		entries = append(entries, '\n')
	}
	return append(entries, entry+"\n"...)
}

func hasID(entries []byte, id int) bool {
	for line := range strings.Lines(string(entries)) {
		if fields := strings.Split(line, ":"); len(fields) > 3 && fields[2] == strconv.Itoa(id) {
			return true
		}
	}
	return false
}

// mountAccount covers those of the account's files that the root has.
func (r *privateRoot) mountAccount(slot string) error {
	root, err := unix.Open(r.dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	for path, rewrite := range accountFiles(privateTemp) {
		fd, missing := unix.Openat2(root, path, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
		if missing != nil {
			continue
		}
		target := os.NewFile(uintptr(fd), path)
		if err := errors.Join(cover(target, filepath.Join(slot, filepath.Base(path)), rewrite), target.Close()); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// cover mounts over target a read-only, rewritten copy, which it makes at path.
func cover(target *os.File, path string, rewrite func([]byte) []byte) error {
	text, err := io.ReadAll(io.LimitReader(target, maxAccountFile))
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, rewrite(text), 0o644); err != nil {
		return err
	}
	source, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(source)
	if err := unix.MountSetattr(source, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: readOnly}); err != nil {
		return err
	}
	return unix.MoveMount(source, "", int(target.Fd()), "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}
