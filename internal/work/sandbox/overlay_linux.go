package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// workDir, in the slot's folder, is where the overlay prepares its copies.
const workDir = "overlay"

// overlay shows layers beneath a task's folder. What the task changes of them is copied into that folder first.
// Its methods must not be called on the confined thread.
type overlay struct {
	// bindable and slot are mounts that /proc covers, so that only these descriptors reach them.
	bindable, slot int

	// mu keeps the overlay mounted while a folder is lifted.
	mu sync.Mutex
	// layers are open while it is mounted.
	layers []int
	// needsCopies is for [Backend.NeedsCopies].
	needsCopies atomic.Bool
}

func pathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func (o *overlay) mount(layers []string) (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer func() {
		if err != nil {
			o.closeLayers()
		}
	}()
	var lower []string
	for _, layer := range layers {
		fd, err := unix.Openat2(o.bindable, layer, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH})
		if err != nil {
			return &os.PathError{Op: "open", Path: layer, Err: err}
		}
		o.layers, lower = append(o.layers, fd), append(lower, pathOf(fd))
	}
	// The last mount has marked its folder as not to be used again.
	upper, work := pathOf(o.slot)+"/"+TaskDir, pathOf(o.slot)+"/"+workDir
	var home unix.Statfs_t
	if err := errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o700), unix.Statfs(upper, &home)); err != nil {
		return err
	}
	flags := uintptr(unix.MS_NOSUID | unix.MS_NODEV)
	if home.Flags&unix.ST_NOEXEC != 0 {
		flags |= unix.MS_NOEXEC
	}
	// Unless it is volatile, unmounting it waits for all that is unwritten on the whole disk.
	options := fmt.Sprintf("userxattr,volatile,index=off,lowerdir=%s,upperdir=%s,workdir=%s", strings.Join(lower, ":"), upper, work)
	return unix.Mount("overlay", privateTask, "overlay", flags, options)
}

func (o *overlay) unmount() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.layers) == 0 {
		return nil
	}
	o.closeLayers()
	return unix.Unmount(privateTask, unix.MNT_DETACH)
}

func (o *overlay) closeLayers() {
	for _, fd := range o.layers {
		_ = unix.Close(fd)
	}
	o.layers = nil
}

func (o *overlay) hasFolders() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.ContainsFunc(o.layers, func(layer int) bool {
		top, err := os.ReadDir(pathOf(layer))
		return err != nil || slices.ContainsFunc(top, os.DirEntry.IsDir)
	})
}

// hasFolder reports whether any layer has a folder at a path. It needs o.mu.
func (o *overlay) hasFolder(name string) bool {
	return slices.ContainsFunc(o.layers, func(layer int) bool {
		var stat unix.Stat_t
		return unix.Fstatat(layer, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
	})
}
