package sandbox

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// mountTerminals gives the slot pseudo-terminals of its own. They count against the machine's
// 4,096, though never against the 1,024 that the kernel sets aside for the owner.
func (r *privateRoot) mountTerminals() error {
	err := errors.Join(
		os.Mkdir(r.dir+"/dev/pts", 0o755),
		unix.Mount("devpts", r.dir+"/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0600,max=128"),
		os.Symlink("pts/ptmx", r.dir+"/dev/ptmx"),
	)
	// It leads to the caller's controlling terminal, and the helper's session has none.
	if _, missing := os.Stat("/dev/tty"); err == nil && missing == nil {
		err = r.mount("/dev/tty", "/dev/tty", device)
	}
	return err
}
