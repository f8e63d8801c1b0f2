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

// While the private root is put together, the kernel would follow a link in it
// to the machine's own files. Images and software bring links that a stranger
// chose, so nothing here passes through one: a mount lands at its very path.

const (
	// maxCopied bounds the entries of all the folders that are copied to take a mount point.
	maxCopied = 16384
	// maxLinks is how many links the kernel follows in one path.
	maxLinks = 40
)

// place makes sure that a path in the private root is a real folder, or else a file
// that is no link. Whatever else is there, or on the way there, gives way.
func (r *privateRoot) place(path string, folder bool) error {
	if path == "/" {
		return nil
	}
	if err := r.place(filepath.Dir(path), true); err != nil {
		return err
	}
	info, err := os.Lstat(r.dir + path)
	isLink := err == nil && info.Mode()&fs.ModeSymlink != 0
	if err == nil && !isLink && info.IsDir() == folder {
		return nil
	}
	var real string
	if isLink && folder {
		real = r.resolve(path)
	}
	if err := r.vacate(path); err != nil {
		return err
	}
	if !folder {
		return unix.Mknod(r.dir+path, unix.S_IFREG|0o644, 0)
	}
	if err := os.Mkdir(r.dir+path, 0o755); err != nil || !isLink {
		return err
	}
	return r.standIn(path, real)
}

// placeLink is place for a link.
func (r *privateRoot) placeLink(path, target string) error {
	if err := r.place(filepath.Dir(path), true); err != nil {
		return err
	}
	if err := r.vacate(path); err != nil {
		return err
	}
	return os.Symlink(target, r.dir+path)
}

// vacate leaves nothing at a path whose folder is placed, and that folder writable.
func (r *privateRoot) vacate(path string) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(r.dir+filepath.Dir(path), &stat); err != nil {
		return err
	}
	if stat.Flags&unix.ST_RDONLY != 0 {
		return r.copyFolder(filepath.Dir(path), filepath.Base(path))
	}
	for unix.Unmount(r.dir+path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil {
		r.covered(path)
	}
	if err := os.Remove(r.dir + path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// covered notes that what was mounted in a folder can no longer be reached.
func (r *privateRoot) covered(path string) {
	r.unsealed = slices.DeleteFunc(r.unsealed, func(target string) bool { return within(target, r.dir+path) })
}

// copyFolder covers a read-only folder with a writable one that shows the same entries, but for one.
func (r *privateRoot) copyFolder(path, except string) error {
	folder, err := os.Open(r.dir + path)
	if err == nil {
		defer folder.Close()
	} else if !errors.Is(err, fs.ErrPermission) { // what the peer may not list, its tasks do without
		return err
	}
	if err := r.mountEmpty(path); err != nil || folder == nil {
		return err
	}
	r.covered(filepath.Join(path, except))
	return r.showEntries(folder, path, []string{except})
}

// showEntries mounts what is in a folder, read-only, in a writable folder of the private root.
func (r *privateRoot) showEntries(folder *os.File, path string, except []string) error {
	names, err := r.list(folder, path)
	if err != nil {
		return err
	}
	for _, name := range names {
		if slices.Contains(except, name) {
			continue
		}
		err := r.show(int(folder.Fd()), name, filepath.Join(path, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

func (r *privateRoot) list(folder *os.File, path string) ([]string, error) {
	names, _ := folder.Readdirnames(maxCopied + 1) // an empty folder, or none, has no entries
	if r.copied += len(names); r.copied > maxCopied {
		return nil, fmt.Errorf("%s has too many entries to take one more", path)
	}
	return names, nil
}

// standIn fills a folder that has replaced a link with links to all that the old one led to.
func (r *privateRoot) standIn(path, real string) error {
	if err := r.mountEmpty(path); err != nil || real == "" {
		return err
	}
	folder, err := os.OpenFile(r.dir+real, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil //nolint:nilerr // it led to nothing that can be listed
	}
	defer folder.Close()
	names, err := r.list(folder, path)
	for _, name := range names {
		err = errors.Join(err, os.Symlink(filepath.Join(real, name), filepath.Join(r.dir, path, name)))
	}
	return err
}

// resolve follows links as a task will. It returns "" for a path that leads nowhere.
func (r *privateRoot) resolve(path string) string {
	real, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(real, rest[0])
		target, err := os.Readlink(r.dir + next)
		switch rest = rest[1:]; {
		case errors.Is(err, unix.EINVAL): // it is there, and no link
			real = next
			continue
		case err != nil, links == maxLinks:
			return ""
		case filepath.IsAbs(target):
			real = "/"
		}
		links, rest = links+1, append(strings.Split(target, "/"), rest...)
	}
	return real
}

// show mounts a file, folder or link, read-only, with the mounts beneath it.
func (r *privateRoot) show(folder int, source, path string) error {
	tree, err := unix.OpenTree(folder, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return &fs.PathError{Op: "bind", Path: path, Err: err}
	}
	defer unix.Close(tree)
	var stat unix.Stat_t
	if err := unix.Fstat(tree, &stat); err != nil {
		return err
	}
	// A link is mounted too, so that no task can replace one that lies in /tmp.
	if kind := stat.Mode & unix.S_IFMT; kind == unix.S_IFLNK {
		target := make([]byte, unix.PathMax)
		var n int
		if n, err = unix.Readlinkat(tree, "", target); err == nil {
			err = r.placeLink(path, string(target[:n]))
		}
	} else {
		err = r.place(path, kind == unix.S_IFDIR)
	}
	if err != nil {
		return err
	}
	change := &unix.MountAttr{Attr_set: readOnly, Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, change); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, r.dir+path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
