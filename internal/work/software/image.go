package software

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/blocks"
	format "github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

const (
	// defaultPath is what container engines give an image that sets no PATH.
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// maxLinks is how many links the kernel follows in one path.
	maxLinks = 40
	// maxShellFolders bounds the search for a shell.
	maxShellFolders = 256

	// CUDA's images look for the driver here.
	driverLib = "/usr/local/nvidia/lib64"
	driverBin = "/usr/local/nvidia/bin"
)

// follow finds what a path leads to in an image. It reads the index, and never the disk.
func follow(x *format.Index, name string) (format.File, bool) {
	real, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		f, found := x.Find(path.Join(real, rest[0]))
		switch rest = rest[1:]; {
		case !found, links > maxLinks:
			return format.File{}, false
		case f.Kind != blocks.Symlink:
			real = f.Path
			continue
		case path.IsAbs(f.Target):
			real = "/"
		}
		links, rest = links+1, append(strings.Split(f.Target, "/"), rest...)
	}
	return x.Find(real)
}

// shellOf returns an image's bash, or else its sh, or else "".
func shellOf(x *format.Index) string {
	var folders []string
	for _, pair := range slices.Concat(x.Env, []string{"PATH=" + defaultPath}) {
		if value, ok := strings.CutPrefix(pair, "PATH="); ok && len(folders)+strings.Count(value, ":") < maxShellFolders {
			folders = append(folders, strings.Split(value, ":")...)
		}
	}
	for _, shell := range []string{"bash", "sh"} {
		for _, folder := range folders {
			name := path.Join(folder, shell)
			if f, found := follow(x, name); found && path.IsAbs(name) && f.Kind == blocks.File && f.Mode&0o100 != 0 {
				return name
			}
		}
	}
	return ""
}

// peersFiles lists what an image takes from the peer, as it would from a container engine.
func peersFiles(view sandbox.View) (mounts []sandbox.Mount) {
	names := []string{"/etc/hosts"}
	if view.Network {
		names = append(names, "/etc/resolv.conf")
	}
	for _, name := range names {
		mounts = append(mounts, publicFile(name, name)...)
	}
	if len(view.Devices) > 0 {
		mounts = append(mounts, driverFiles(libraryFolders())...)
	}
	return mounts
}

// publicFile mounts a file if it is there, and everyone may read it.
func publicFile(source, at string) []sandbox.Mount {
	real, err := filepath.EvalSymlinks(source)
	if err != nil {
		return nil
	}
	if info, err := os.Stat(real); err != nil || !info.Mode().IsRegular() || info.Mode()&0o004 == 0 {
		return nil
	}
	return []sandbox.Mount{{Source: real, Path: at}}
}

var driverLibrary = lazy.Regexp(`^lib(cuda|cudadebugger|nvcuvid|nvoptix|dxcore|nvidia-.*|.*_nvidia)\.so`)

// libraryFolders are where systems and container engines put NVIDIA's driver.
func libraryFolders() []string {
	multiarch, _ := filepath.Glob("/usr/lib/*-linux-gnu") // the pattern is well formed
	return slices.Concat(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), slices.DeleteFunc(multiarch, func(folder string) bool {
		return !strings.HasPrefix(filepath.Base(folder), thisMachine.name)
	}), []string{"/usr/lib64", "/usr/lib", "/usr/lib/wsl/lib", "/run/opengl-driver/lib", driverLib})
}

// driverFiles mounts nvidia-smi, and the driver's libraries from the first folder that has them.
func driverFiles(folders []string) (mounts []sandbox.Mount) {
	if program, err := exec.LookPath("nvidia-smi"); err == nil {
		mounts = publicFile(program, driverBin+"/nvidia-smi")
	}
	for _, folder := range folders {
		if !filepath.IsAbs(folder) || publicFile(filepath.Join(folder, "libcuda.so.1"), "") == nil {
			continue
		}
		entries, _ := os.ReadDir(folder) // what cannot be listed is missed by the task that needs it
		for _, entry := range entries {
			if name := entry.Name(); driverLibrary().MatchString(name) {
				mounts = append(mounts, publicFile(filepath.Join(folder, name), driverLib+"/"+name)...)
			}
		}
		break
	}
	return mounts
}
