package sandbox

import (
	"bytes"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Where the sandbox would refuse a path that ordinary programs rely on, the guard hands out a stand-in.

const (
	// unnamed is the bit of O_TMPFILE that O_DIRECTORY lacks.
	unnamed = unix.O_TMPFILE &^ unix.O_DIRECTORY
	// libraryRead is how the C library opens the account's files, and many others.
	libraryRead = unix.O_RDONLY | unix.O_CLOEXEC
)

// standInRules let tmpfile work, which ignores $TMPDIR.
func (g *guard) standInRules() []rule {
	rules := []rule{on("openat", ask, hasAny(2, unnamed))}
	// This slows down most opens, so it is only for an owner whom tasks would not find.
	users, _ := os.ReadFile("/etc/passwd")
	groups, _ := os.ReadFile("/etc/group")
	if !hasID(users, os.Geteuid()) || !hasID(groups, os.Getegid()) {
		g.account = map[string][]byte{}
		for path, rewrite := range accountFiles(g.temp) {
			system, _ := os.ReadFile(path)
			g.account[path] = rewrite(system)
		}
		rules = append(rules, on("openat", ask, is(2, libraryRead)))
	}
	return rules
}

// open answers an openat that has a stand-in. Any other is judged by the kernel as if there were no guard.
func (g *guard) open(listener int, n *notice, answer *response) (err error) {
	var buffer [64]byte
	name, _, whole := bytes.Cut(buffer[:readMemory(n, n.args[1], buffer[:])], []byte{0})
	path, flags, fd := filepath.Clean(string(name)), int(int32(n.args[2])), -1
	switch {
	case !whole:
	case flags&unnamed != 0:
		if g.temp != "" && (path == "/tmp" || path == "/var/tmp") {
			fd, err = unix.Open(g.temp, unix.O_TMPFILE|unix.O_NOFOLLOW|unix.O_CLOEXEC|flags&(unix.O_ACCMODE|unix.O_EXCL|unix.O_APPEND), 0o600)
		}
	case flags == libraryRead:
		if text := g.account[path]; len(text) > 0 {
			fd, err = memoryFile(text)
		}
	case threadName().MatchString(path):
		fd, err = unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return err
	}
	if fd < 0 {
		answer.proceed()
		return nil
	}
	defer unix.Close(fd)
	// This is the kernel's struct seccomp_notif_addfd.
	gift := struct {
		id                         uint64
		_, source, _, targetsFlags uint32
	}{id: n.id, source: uint32(fd), targetsFlags: uint32(flags & unix.O_CLOEXEC)}
	given, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&gift)))
	if errno != 0 {
		return errno
	}
	answer.value = int64(given)
	return nil
}

func memoryFile(text []byte) (int, error) {
	fd, err := unix.MemfdCreate("account", unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	if _, err := unix.Pwrite(fd, text, 0); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}
