package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// Where a slot's folders appear.
	privateTask = "/task"
	privateTemp = "/tmp"
	privateBin  = "/task-bin"

	// rootDir, in the slot's folder, is where the private root is put together.
	rootDir = "root"

	writable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = writable | unix.MOUNT_ATTR_RDONLY
	// device lets a device be written to, but not its mode or times changed.
	device = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_RDONLY
)

// privateRoot is the file system that tasks see.
type privateRoot struct {
	// dir is where it is assembled, before the helper enters it.
	dir     string
	overlay overlay
	// fixed are the entries of /tmp and /dev/shm that hold mounts, and so cannot be wiped.
	fixed map[string][]string
	// unsealed are mounts to make read-only once all mount points exist.
	unsealed []string
	// copied counts the entries that have been shown again in a copy of their folder.
	copied int
	// dev is the private /dev.
	dev *os.Root
}

func enterPrivateRoot(plan Plan) (*privateRoot, error) {
	r := &privateRoot{dir: filepath.Join(plan.Dir, rootDir), overlay: overlay{bindable: -1, slot: -1}, fixed: map[string][]string{}}
	for _, step := range []struct {
		what string
		do   func() error
	}{
		{"make a private root", func() error { return r.mountScratch(plan.Dir) }},
		{"mount the devices", func() error { return r.mountDevices(plan.Devices) }},
		{"mount the terminals", r.mountTerminals},
		{"mount the image", func() error { return r.mountImage(plan.Image) }},
		{"mount the readable folders", func() error { return r.mountGrants(plan) }},
		{"mount the software", func() error { return r.mountSoftware(plan) }},
		{"mount the account", func() error { return r.mountAccount(plan) }},
		{"mount /proc", func() error { return r.mountProc(plan) }},
		{"enter the private root", r.enter},
	} {
		if err := step.do(); err != nil {
			return nil, fmt.Errorf("%s: %w", step.what, err)
		}
	}
	return r, nil
}

func (r *privateRoot) mountScratch(slot string) error {
	// A disk that the owner unmounts must not stay busy in here.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(r.dir, 0o755), r.mountEmpty("/")); err != nil {
		return err
	}
	// Binding a folder that holds the slot must not copy this tree into itself.
	if err := unix.Mount("", r.dir, "", unix.MS_UNBINDABLE, ""); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(slot, BinDir)); err == nil {
		if err := r.mount(filepath.Join(slot, BinDir), privateBin, readOnly); err != nil {
			return err
		}
	}
	return errors.Join(
		r.mount(filepath.Join(slot, TaskDir), privateTask, writable),
		r.mount(filepath.Join(slot, TempDir), privateTemp, writable),
	)
}

func (r *privateRoot) mountDevices(more []string) error {
	for _, path := range slices.Concat(devices, more) {
		if err := r.mount(path, path, device); err != nil {
			return err
		}
	}
	return errors.Join(
		os.Symlink("/proc/self/fd", r.dir+"/dev/fd"),
		os.Symlink("fd/0", r.dir+"/dev/stdin"),
		os.Symlink("fd/1", r.dir+"/dev/stdout"),
		os.Symlink("fd/2", r.dir+"/dev/stderr"),
		os.Mkdir(r.dir+sharedMemory, 0o755),
		unix.Mount("tmpfs", r.dir+sharedMemory, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=700,nr_inodes=16384"),
	)
}

func (r *privateRoot) mountGrants(plan Plan) error {
	for _, g := range plan.Sight.Grants {
		if err := r.mountGrant(g); err != nil {
			return err
		}
	}
	for _, l := range plan.Sight.Links {
		if plan.Sight.Sees(l.Path) || r.resolve(l.Path) == l.Target || isReserved(l.Path) && !within(l.Path, sharedMemory) {
			continue
		}
		if err := r.fix(l.Path); err != nil {
			return err
		}
		// This fails over a folder of other links, which lead to the same places.
		_ = r.placeLink(l.Path, l.Target)
	}
	return nil
}

func (r *privateRoot) mountGrant(g grant) error {
	switch info, err := os.Lstat(g.Path); {
	case g.Hidden && err != nil:
		return nil
	case g.Hidden && info.IsDir():
		return r.mountEmpty(g.Path)
	case g.Hidden:
		// A device that may not be opened.
		return r.mount(os.DevNull, g.Path, readOnly)
	case slices.ContainsFunc([]string{privateTask, privateBin, "/proc"}, func(own string) bool { return within(g.Path, own) }),
		within(privateTemp, g.Path), within(sharedMemory, g.Path):
		return fmt.Errorf("%s cannot be shared, since tasks have their own", g.Path)
	}
	if err := r.fix(g.Path); err != nil {
		return err
	}
	return r.mount(g.Path, g.Path, readOnly)
}

// fix makes a read-only place for a shared path that lies in /tmp or /dev/shm, which tasks may otherwise write to.
func (r *privateRoot) fix(path string) error {
	for _, dir := range []string{privateTemp, sharedMemory} {
		rest, ok := strings.CutPrefix(path, dir+"/")
		entry, _, deeper := strings.Cut(rest, "/")
		if !ok || slices.Contains(r.fixed[dir], entry) {
			continue
		}
		r.fixed[dir] = append(r.fixed[dir], entry)
		if deeper {
			return r.mountEmpty(dir + "/" + entry)
		}
	}
	return nil
}

// hide mounts a folder where /proc will cover it, and returns the only way to it.
func (r *privateRoot) hide(source string, attributes uint64) (int, error) {
	if err := r.mount(source, "/proc", attributes); err != nil {
		return -1, err
	}
	return unix.Open(r.dir+"/proc", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

func (r *privateRoot) mountProc(plan Plan) (err error) {
	if r.overlay.slot, err = r.hide(plan.Dir, writable); err == nil && plan.Bindable != "" {
		r.overlay.bindable, err = r.hide(plan.Bindable, readOnly)
	}
	if err != nil {
		return err
	}
	// Read-only, since root could otherwise change the kernel's settings with no capability.
	return unix.Mount("proc", r.dir+"/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC|unix.MS_RDONLY, "")
}

func (r *privateRoot) enter() (err error) {
	for _, path := range r.unsealed {
		if err := unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_set: readOnly}); err != nil {
			return err
		}
	}
	if err := os.Chdir(r.dir); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	if err := errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"), unix.Sethostname([]byte("localhost"))); err != nil {
		return err
	}
	r.dev, err = os.OpenRoot("/dev")
	return err
}

func (r *privateRoot) mountEmpty(path string) error {
	if err := r.place(path, true); err != nil {
		return err
	}
	target := filepath.Join(r.dir, path)
	r.unsealed = append(r.unsealed, target)
	return unix.Mount("tmpfs", target, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755")
}

// mount shows source, and the mounts beneath it, at path in the private root.
func (r *privateRoot) mount(source, path string, attributes uint64) error {
	info, err := os.Stat(source)
	if err == nil {
		err = r.place(path, info.IsDir())
	}
	if err != nil {
		return err
	}
	target := r.dir + path
	if err := unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return &fs.PathError{Op: "bind", Path: source, Err: err}
	}
	// A mount that the owner made later would arrive writable, hence private.
	change := &unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, change); err != nil {
		return fmt.Errorf("restrict %s, which needs Linux 5.12: %w", source, err)
	}
	return nil
}
