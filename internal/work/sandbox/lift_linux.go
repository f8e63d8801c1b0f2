package sandbox

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/work/procfs"
)

// An overlay in a user namespace refuses to rename a folder that a layer has. So the
// guard hears of each rename, and first lifts such a folder: it builds it again in the task's own.

// maxLiftDepth bounds the folders that lifting holds open.
const maxLiftDepth = 512

// renameCall gives the places of a call's arguments.
type renameCall struct {
	from, to fileCall
	flags    int
}

func renameCalls() map[string]renameCall {
	// The last argument, which none of them has, is set to follow no symlink.
	at := func(fd, path int) fileCall { return fileCall{fd: fd, path: path, flags: 5} }
	return map[string]renameCall{
		"rename":    {at(noArg, 0), at(noArg, 1), noArg},
		"renameat":  {at(0, 1), at(2, 3), noArg},
		"renameat2": {at(0, 1), at(2, 3), 4},
	}
}

func renameRules() (rules []rule) {
	for call := range renameCalls() {
		rules = append(rules, on(call, ask))
	}
	return rules
}

// beforeRename decides nothing: the kernel goes on to judge the call. So a task that changes
// its arguments meanwhile gains only that another of its own folders is lifted.
func (o *overlay) beforeRename(listener int, n notice, call renameCall) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.layers) == 0 {
		return nil
	}
	n.args[5] = unix.AT_SYMLINK_NOFOLLOW
	waiting := func() bool {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_ID_VALID, uintptr(unsafe.Pointer(&n.id)))
		return errno != unix.ENOENT
	}
	err := o.liftNamed(&n, call.from, waiting)
	if err == nil && call.flags != noArg && n.args[call.flags]&unix.RENAME_EXCHANGE != 0 {
		err = o.liftNamed(&n, call.to, waiting)
	}
	return err
}

func (o *overlay) liftNamed(n *notice, arg fileCall, waiting func() bool) error {
	fd, err := openNamed(n, arg)
	if err != nil {
		return nil //nolint:nilerr // the kernel says what is wrong
	}
	defer unix.Close(fd)
	whole, _ := os.Readlink(pathOf(fd))
	name, inside := strings.CutPrefix(whole, privateTask+"/")
	if !inside || !o.hasFolder(name) {
		return nil
	}
	task, err := os.OpenRoot(privateTask)
	if err != nil {
		return err
	}
	defer task.Close()
	twin := path.Join(path.Dir(name), ".moyai-"+rand.Text())
	switch err := task.Rename(name, twin); {
	case err == nil: // it is the task's own already
		return task.Rename(twin, name)
	case !errors.Is(err, unix.EXDEV):
		return nil
	case isInUse(whole):
		// Whoever is in the old folder would find it empty, and might go on to a wrong result.
		o.needsCopies.Store(true)
		procfs.EachDescendant(func(pid int) { _ = unix.Kill(pid, unix.SIGKILL) }) // it may have ended
		return unix.EXDEV
	}
	// Until the twin is whole, the folder stays as it is.
	if err := linkFolder(task, name, twin, 0, waiting); err != nil {
		return errors.Join(err, task.RemoveAll(twin))
	}
	if err := task.RemoveAll(name); err != nil {
		return err
	}
	return task.Rename(twin, name)
}

// isInUse reports whether a process of the task has a folder, or one inside it, open or as its working directory.
func isInUse(folder string) (used bool) {
	procfs.EachDescendant(func(pid int) {
		dir := procfs.Dir(pid)
		links := []string{dir + "/cwd"}
		for _, fd := range procfs.List(dir + "/fd/") {
			links = append(links, dir+"/fd/"+fd)
		}
		for _, link := range links {
			if target, err := os.Readlink(link); err == nil && within(target, folder) {
				info, err := os.Stat(link)
				used = used || err == nil && info.IsDir()
			}
		}
	})
	return used
}

// linkFolder makes a folder with hard links to all that another has. Linking a layer's file copies it,
// so it stops once the caller is no longer waiting, as when it was killed for passing its disk limit.
func linkFolder(task *os.Root, from, to string, depth int, waiting func() bool) error {
	if depth > maxLiftDepth {
		return unix.EXDEV
	}
	folder, err := task.OpenFile(from, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer folder.Close()
	info, statErr := folder.Stat()
	children, readErr := folder.ReadDir(0)
	if err := errors.Join(statErr, readErr, task.Mkdir(to, 0o700)); err != nil {
		return err
	}
	for _, child := range children {
		switch {
		case !waiting():
			err = unix.EINTR
		case child.IsDir():
			err = linkFolder(task, from+"/"+child.Name(), to+"/"+child.Name(), depth+1, waiting)
		default:
			err = task.Link(from+"/"+child.Name(), to+"/"+child.Name())
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(task.Chmod(to, info.Mode()&^fs.ModeType), task.Chtimes(to, time.Time{}, info.ModTime()))
}
