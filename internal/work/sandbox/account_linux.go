package sandbox

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// The owner's account may come from a directory service that tasks cannot reach,
// or be in no database at all, and its home is hidden. So tasks get an entry of their own.

// maxAccountFile bounds what is read of a file that may be an image's.
const maxAccountFile = 4 << 20

var accountSources = lazy.Regexp(`(?m)^[ \t]*(passwd|group|initgroups):.*$`)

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
		"/etc/nsswitch.conf": func(system []byte) []byte { return accountSources().ReplaceAll(system, []byte("$1: files")) },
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

// mountAccount covers the account's files with rewritten copies. An image gets those that it lacks too.
func (r *privateRoot) mountAccount(plan Plan) error {
	for path, rewrite := range accountFiles(privateTemp) {
		real := r.resolve(path)
		text, found := r.readFile(real)
		if text = rewrite(text); len(text) == 0 || !found && plan.Image == "" {
			continue
		}
		rewritten := filepath.Join(plan.Dir, filepath.Base(path))
		if err := os.WriteFile(rewritten, text, 0o644); err != nil {
			return err
		}
		if plan.Image == "" { // an image's link may lead anywhere, so it is replaced
			path = real
		}
		if err := r.show(unix.AT_FDCWD, rewritten, path); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

// readFile reads a regular file of the private root by a path with no link in it.
func (r *privateRoot) readFile(real string) ([]byte, bool) {
	if info, err := os.Lstat(r.dir + real); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	file, err := os.Open(r.dir + real)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxAccountFile))
	return text, err == nil
}
