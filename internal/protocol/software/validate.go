package software

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/blocks"
)

const (
	// MaxFiles bounds the files, folders and links of a package.
	MaxFiles = blocks.MaxEntries - 1
	// MaxRoots bounds its roots, each of which costs every task a mount.
	MaxRoots = 256

	maxIndex    = 256 << 20
	maxPath     = 4096
	maxSettings = 1024
	maxVariable = 128 << 10
	// maxSettingBytes bounds all of an index but its files, since a peer holds that for each waiting task.
	maxSettingBytes = 256 << 10
)

var (
	// sealed folders are the kernel's or the task's, with all that is in them.
	sealed = []string{"/proc", "/dev", "/sys", "/task", "/task-bin"}
	// system folders hold the peer's own programs, their libraries and their settings.
	system = []string{
		"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc",
		"/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib32", "/usr/lib64", "/usr/libx32", "/usr/libexec", "/usr/share", "/usr/include",
		"/usr/local/bin", "/usr/local/sbin", "/usr/local/lib", "/usr/local/lib64", "/usr/local/share",
	}
	// common folders may hold a root, but not be one.
	common = []string{"/tmp", "/var/tmp", "/run", "/home", "/opt", Private}
)

// InSystem reports whether a path is, or lies in, a folder of the peer's own
// programs and libraries. What is there at home travels under [Private].
func InSystem(path string) bool {
	return slices.ContainsFunc(system, func(folder string) bool { return Within(path, folder) })
}

// CheckRoot says why software cannot be mounted at a path.
func CheckRoot(root string) error {
	if err := checkPath(root); err != nil {
		return err
	}
	for _, folder := range slices.Concat(sealed, system, common) {
		if Within(folder, root) {
			return fmt.Errorf("%.200s would cover a task's %s", root, folder)
		}
	}
	for _, folder := range slices.Concat(sealed, system) {
		if Within(root, folder) {
			return fmt.Errorf("%.200s would cover a part of a task's %s", root, folder)
		}
	}
	return nil
}

func checkPath(name string) error {
	if !path.IsAbs(name) || path.Clean(name) != name || len(name) > maxPath || strings.ContainsRune(name, 0) {
		return fmt.Errorf("%.200q is not a clean, absolute path", name)
	}
	return nil
}

// validate holds an index to what its fields promise. After it, laying the files
// out in order writes only into folders that were made a moment before.
func (x *Index) validate() error {
	if len(x.Files) > MaxFiles {
		return errTooManyFiles
	}
	if err := errors.Join(x.validateRoots(), x.validateSettings()); err != nil {
		return err
	}
	folders := map[string]bool{}
	for i, f := range x.Files {
		if err := f.validate(); err != nil {
			return err
		}
		if i > 0 && x.Files[i-1].Path >= f.Path {
			return fmt.Errorf("%.200q is listed twice or out of order", f.Path)
		}
		if _, root := slices.BinarySearch(x.Roots, f.Path); !root && (f.Path == "/" || !folders[path.Dir(f.Path)]) {
			return fmt.Errorf("%.200q lies in no folder of the package", f.Path)
		}
		if f.Kind == blocks.Dir {
			folders[f.Path] = true
		}
	}
	for _, root := range x.Roots {
		if f, listed := x.Find(root); !listed || root == "/" && f.Kind != blocks.Dir {
			return fmt.Errorf("the root %.200q is not listed", root)
		}
	}
	return nil
}

var errTooManyFiles = fmt.Errorf("a package may hold at most %d files, folders and links", MaxFiles)

func (x *Index) validateRoots() error {
	if x.Image() {
		return nil
	}
	if len(x.Roots) == 0 || len(x.Roots) > MaxRoots {
		return fmt.Errorf("it lies in %d places, and a package may have 1 to %d", len(x.Roots), MaxRoots)
	}
	for i, root := range x.Roots {
		if err := CheckRoot(root); err != nil {
			return err
		}
		if slices.ContainsFunc(x.Roots[:i], func(earlier string) bool { return earlier > root || Within(root, earlier) }) {
			return fmt.Errorf("the root %.200q is out of order, or inside another", root)
		}
	}
	return nil
}

func (x *Index) validateSettings() error {
	if max(len(x.Path), len(x.Env), len(x.Activate)) > maxSettings {
		return fmt.Errorf("a package may have at most %d each of variables, activation scripts and folders on the PATH", maxSettings)
	}
	var size int
	for _, text := range slices.Concat(x.Roots, x.Path, x.Env, x.Activate) {
		size += len(text)
	}
	if size > maxSettingBytes {
		return fmt.Errorf("a package's variables and paths may take at most %d KiB together", maxSettingBytes>>10)
	}
	for _, name := range slices.Concat(x.Path, x.Activate) {
		if err := checkPath(name); err != nil {
			return err
		}
		if !slices.ContainsFunc(x.Roots, func(root string) bool { return Within(name, root) }) {
			return fmt.Errorf("%.200q lies outside the package", name)
		}
	}
	for _, folder := range x.Path {
		if strings.Contains(folder, ":") {
			return fmt.Errorf("%.200q has a colon, so it cannot be on the PATH", folder)
		}
	}
	for _, pair := range x.Env {
		if strings.IndexByte(pair, '=') < 1 || len(pair) > maxVariable || strings.ContainsRune(pair, 0) {
			return fmt.Errorf("%.200q is no variable of the form NAME=VALUE", pair)
		}
	}
	return nil
}

func (f File) validate() error {
	if err := checkPath(f.Path); err != nil {
		return err
	}
	ok := f.Mode&^fs.ModePerm == 0 && f.Room >= 0 && f.Room <= maxPath
	switch f.Kind {
	case blocks.File:
		ok = ok && f.Target == "" && f.Mentions <= InStrings
	case blocks.Dir:
		ok = ok && f.Target == "" && f.Mentions == Never
	case blocks.Symlink:
		ok = ok && f.Target != "" && len(f.Target) <= maxPath && !strings.ContainsRune(f.Target, 0) && f.Mentions == Never
	default:
		ok = false
	}
	if !ok {
		return fmt.Errorf("the kind, mode and target of %.200q do not fit together", f.Path)
	}
	return nil
}
