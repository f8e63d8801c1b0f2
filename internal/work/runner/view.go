package runner

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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

// sight is what a sandboxed task can read. The longest grant that holds a path decides.
type sight struct {
	grants []grant
	links  []link
}

// findSystem returns what every task sees.
func findSystem(hidden []string) sight {
	var system sight
	if !hasSandbox {
		return system
	}
	for _, path := range systemPaths {
		_ = system.show(path) // no system has them all
	}
	if home, err := os.UserHomeDir(); err == nil {
		if home, err := realPath(home); err == nil && system.sees(home) && !slices.Contains(systemPaths, home) {
			hidden = append(hidden, home)
		}
	}
	for _, path := range append(hidden, privateFiles("/etc")...) {
		if real, err := realPath(path); err == nil && path != "" {
			system.grants = append(system.grants, grant{Path: real, Hidden: true})
		}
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

func (s *sight) show(path string) error {
	real, err := realPath(path)
	if err != nil {
		return err
	}
	s.grants = append(s.grants, grant{Path: real})
	if path = filepath.Clean(path); real != path {
		s.links = append(s.links, link{Path: path, Target: real})
	}
	return nil
}

func (s sight) sees(path string) bool {
	best := grant{Hidden: true}
	for _, g := range s.grants {
		if within(path, g.Path) && (len(g.Path) > len(best.Path) || g.Path == best.Path && g.Hidden) {
			best = g
		}
	}
	return !best.Hidden
}

// with adds a view. What it could not add is in the error.
func (s sight) with(view View) (sight, error) {
	s = sight{grants: slices.Clone(s.grants), links: slices.Clone(s.links)}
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

// changes returns, sorted, the grants that differ from what surrounds them.
func (s sight) changes() []grant {
	grants := slices.Clone(s.grants)
	slices.SortFunc(grants, func(a, b grant) int { return cmp.Compare(a.Path, b.Path) })
	var kept sight
	for _, g := range grants {
		if visible := s.sees(g.Path); visible != kept.sees(g.Path) {
			kept.grants = append(kept.grants, grant{Path: g.Path, Hidden: !visible})
		}
	}
	return kept.grants
}

func (s *Slot) setup(mode Mode) (setup, error) {
	config := s.runner.config
	result := setup{
		Mode: mode, Dir: s.dir, Bindable: config.Bindable, Network: s.view.Network, Devices: s.view.Devices,
		KeepPriority: config.KeepPriority, LandlockABI: config.landlockABI,
	}
	if mode == None {
		return result, nil
	}
	sight, err := s.runner.system.with(s.view)
	result.Grants, result.Links = sight.changes(), sight.links
	return result, err
}

// searchPath is the part of the peer's PATH that tasks can see, and the usual folders.
func (r *Runner) searchPath() (path []string) {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	if runtime.GOOS != "windows" {
		dirs = append(dirs, "/usr/local/bin", "/usr/bin", "/bin")
	}
	for _, dir := range dirs {
		if !filepath.IsAbs(dir) || slices.Contains(path, dir) {
			continue
		}
		real, err := realPath(dir)
		named := r.system.sees(dir) || slices.ContainsFunc(r.system.links, func(l link) bool { return within(dir, l.Path) })
		if err == nil && (r.mode == None || named && r.system.sees(real)) {
			path = append(path, dir)
		}
	}
	return path
}

// LookPath finds a program, by its bare name or absolute path, as a task with
// this view would. It returns the file that the peer can read it from.
func (r *Runner) LookPath(view View, name string) (file string, ok bool) {
	var candidates []string
	if offered, ok := view.Programs[name]; ok {
		candidates = append(candidates, offered)
	}
	if filepath.IsAbs(name) {
		candidates = append(candidates, name)
	} else if name == filepath.Base(name) {
		for _, dir := range slices.Concat(view.Path, r.path) {
			candidates = append(candidates, filepath.Join(dir, name))
		}
	}
	sight, _ := r.system.with(view) // a share that has gone holds no program
	for _, candidate := range candidates {
		if found, err := exec.LookPath(candidate); err == nil {
			if real, err := realPath(found); err == nil && (r.mode == None || sight.sees(real)) {
				return real, true
			}
		}
	}
	return "", false
}

func realPath(path string) (string, error) {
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
