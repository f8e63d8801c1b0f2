package sandbox

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// systemPaths hold the system's programs and what those read.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/etc",
	"/nix/store", "/gnu/store", "/run/current-system/sw",
	"/var/cache/fontconfig", "/var/lib/texmf",
	"/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage",
}

// driverPaths are what the driver of a GPU reads.
var driverPaths = []string{"/sys/module/nvidia", "/sys/module/nvidia_uvm", "/sys/devices/system/memory/block_size_bytes"}

// View is what a slot's tasks may reach, beyond their own folders and the
// system's programs. Paths are absolute, and the same inside as outside.
type View struct {
	// Readable are files and folders that tasks may read and execute.
	Readable []string
	// Path are folders to put at the front of PATH. They must lie in Readable.
	Path []string
	// Programs maps names to files. Each file is readable, and on the PATH by its name.
	Programs map[string]string
	// Devices are device files that commands may use, beside those that all may.
	Devices []string
	// Network lets commands use the machine's network. Modules never can.
	Network bool

	// Image is a folder whose entries take the place of the system's. It and Mounts need a private [Layout].
	Image string
	// Shell is the image's bash or sh, if it has one.
	Shell string
	// Mounts are made in order, over all else but the folders of Readable that lie inside them.
	Mounts []Mount
}

// Shown lists what tasks see of this machine's own files.
func (v View) Shown() []string {
	return slices.Concat(systemPaths, v.Readable, slices.Collect(maps.Values(v.Programs)))
}

// Mount shows the file, folder or link Source, read-only, at Path. No link is followed on the way to Path.
type Mount struct {
	_            struct{} `cbor:",toarray"`
	Source, Path string
	// Own, if set, takes the place of Source: Path is then a link to this path in the task's folder.
	Own string
}

// Sight is what a sandboxed task can read. The longest grant that holds a path decides.
type Sight struct {
	_      struct{} `cbor:",toarray"`
	Grants []grant
	// Links are other names of granted paths.
	Links []link
}

// grant makes a path with no symlink in it readable, or hides it.
type grant struct {
	_      struct{} `cbor:",toarray"`
	Path   string
	Hidden bool
}

type link struct {
	_            struct{} `cbor:",toarray"`
	Path, Target string
}

// System returns what every task sees: the system's programs, less the hidden
// paths, the user's home and the private files in /etc.
func System(hidden []string) Sight {
	var system Sight
	if !Supported {
		return system
	}
	for _, path := range systemPaths {
		_ = system.show(path) // no system has them all
	}
	if home, err := os.UserHomeDir(); err == nil {
		if home, err := RealPath(home); err == nil && system.Sees(home) && !slices.Contains(systemPaths, home) {
			hidden = append(hidden, home)
		}
	}
	for _, path := range append(hidden, privateFiles("/etc")...) {
		system.Hide(path)
	}
	return system
}

// privateFiles are those under dir that not everyone may read, though the peer's user, and root above all, may.
func privateFiles(dir string) (private []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return nil
		}
		if info, err := entry.Info(); err != nil || info.Mode()&0o004 != 0 && (entry.IsDir() || entry.Type().IsRegular()) {
			return nil
		}
		private = append(private, path)
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return private
}

func (s *Sight) show(path string) error {
	real, err := RealPath(path)
	if err != nil {
		return err
	}
	s.Grants = append(s.Grants, grant{Path: real})
	if path = filepath.Clean(path); real != path {
		s.Links = append(s.Links, link{Path: path, Target: real})
	}
	return nil
}

// Hide makes a path unreadable, if it exists.
func (s *Sight) Hide(path string) {
	if real, err := RealPath(path); err == nil && path != "" {
		s.Grants = append(s.Grants, grant{Path: real, Hidden: true})
	}
}

// SeesByName reports whether a task can read a path under that very name, which may pass through symlinks.
func (s Sight) SeesByName(path string) bool {
	real, err := RealPath(path)
	named := s.Sees(path) || slices.ContainsFunc(s.Links, func(l link) bool { return within(path, l.Path) })
	return err == nil && named && s.Sees(real)
}

// Sees reports whether a task can read a path that has no symlink in it.
func (s Sight) Sees(path string) bool {
	best := grant{Hidden: true}
	for _, g := range s.Grants {
		if within(path, g.Path) && (len(g.Path) > len(best.Path) || g.Path == best.Path && g.Hidden) {
			best = g
		}
	}
	return !best.Hidden
}

// With returns a copy that also has a view. What it could not add is in the error.
func (s Sight) With(view View) (Sight, error) {
	s = Sight{Grants: slices.Clone(s.Grants), Links: slices.Clone(s.Links)}
	if view.Image != "" {
		s.Links = nil
		s.Grants = slices.DeleteFunc(s.Grants, func(g grant) bool { return !g.Hidden && !within(g.Path, "/sys") })
	}
	for _, file := range view.Programs {
		_ = s.show(file) // a program that has gone fails only the tasks that use it
	}
	if view.Network {
		_ = s.show("/etc/resolv.conf") // often a symlink into /run
	}
	if len(view.Devices) > 0 {
		for _, path := range driverPaths {
			_ = s.show(path) // the driver does without those that the system lacks
		}
	}
	var failure error
	for _, path := range view.Readable {
		if err := s.show(path); err != nil {
			failure = fmt.Errorf("share %s: %w", path, err)
		}
	}
	return s, failure
}

// Minimal drops the grants that change nothing, and sorts the rest, so that each comes after those that it lies in.
func (s Sight) Minimal() Sight {
	grants := slices.Clone(s.Grants)
	slices.SortFunc(grants, func(a, b grant) int { return cmp.Compare(a.Path, b.Path) })
	minimal := Sight{Links: s.Links}
	for _, g := range grants {
		if visible := s.Sees(g.Path); visible != minimal.Sees(g.Path) {
			minimal.Grants = append(minimal.Grants, grant{Path: g.Path, Hidden: !visible})
		}
	}
	return minimal
}

// RealPath returns the absolute form of a path, with no symlink in it.
func RealPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// within reports whether a clean path is dir or lies in it.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == filepath.Separator || strings.HasSuffix(dir, string(filepath.Separator)))
}
