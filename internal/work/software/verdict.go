package software

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	format "github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/internal/syntax/units"
)

// unquotable are signs that a path cannot hold in all of a script, a PATH and a program's source.
const unquotable = ":\"'`\\$\t\n"

// Lacks says why this peer cannot run a step's packages, as in [task.Verdict.Lacks].
func (in *Installer) Lacks(packages []task.Package) string {
	if len(packages) > task.MaxPackages {
		return fmt.Sprintf("takes no step with more than %d pieces of software", task.MaxPackages)
	}
	var space int64
	limit := in.store.Usage().Limit
	for i, p := range packages {
		if err := p.Validate(); err != nil {
			return "was sent bad software: " + err.Error()
		} else if p.Image && i > 0 {
			return "was sent an image that does not come first"
		}
		// Under an image, software runs with the image's C library.
		if lacks := in.lacksFor(p, !packages[0].Image); lacks != "" {
			return lacks
		}
		if space += min(p.Folder.Size, limit+1); !in.trees.Has(in.treeName(p)) {
			space += min(p.Folder.Size, limit+1) // as blocks, until it is laid out
		}
		if limit > 0 && space > limit {
			return fmt.Sprintf("gives too little disk space: %s, and %.200s of %s takes twice that while it is unpacked",
				units.FormatSize(limit), p.Name, units.FormatSize(p.Folder.Size))
		}
	}
	return ""
}

func (in *Installer) lacksFor(p task.Package, peersLibrary bool) string {
	on := p.Platform
	system, arch := cmp.Or(on.OS, runtime.GOOS), cmp.Or(on.Arch, runtime.GOARCH)
	switch {
	case system != runtime.GOOS || arch != runtime.GOARCH:
		return fmt.Sprintf("is a %s/%s machine, and %.200s was built for %s/%s", runtime.GOOS, runtime.GOARCH, p.Name, system, arch)
	case runtime.GOOS == "windows":
		return "runs Windows, which takes no software and no images"
	case p.Image && in.relocates():
		return fmt.Sprintf("cannot run an image: that takes the namespaces sandbox, and its sandbox is %s", in.sandbox)
	case ForbidsPrograms(in.home):
		return "cannot run software that travels: its home folder is on a disk that is mounted noexec"
	case in.relocates() && strings.ContainsAny(in.home, unquotable):
		return "cannot run software that travels: it cannot mount it, and the path of its home folder has a quote, colon or the like"
	case peersLibrary:
		return peersCLibraries().lacks(p)
	}
	return ""
}

// MayBring reports whether a program that a command names by its whole path may be in some software.
func MayBring(program string) bool {
	return path.IsAbs(program) && format.CheckRoot(path.Clean(program)) == nil
}

// machine is an architecture as C libraries know it.
type machine struct{ name, glibcLoader string }

var thisMachine = map[string]machine{
	"amd64":   {"x86_64", "/lib64/ld-linux-x86-64.so.2"},
	"arm64":   {"aarch64", "/lib/ld-linux-aarch64.so.1"},
	"386":     {"i386", "/lib/ld-linux.so.2"},
	"arm":     {"arm", "/lib/ld-linux-armhf.so.3"},
	"riscv64": {"riscv64", "/lib/ld-linux-riscv64-lp64d.so.1"},
	"ppc64le": {"powerpc64le", "/lib64/ld64.so.2"},
}[runtime.GOARCH]

// cLibraries are those that a system or an image has.
type cLibraries struct {
	// Glibc is the latest version that its symbols have, or "".
	Glibc string `cbor:"1,keyasint,omitzero"`
	Musl  bool   `cbor:"2,keyasint,omitzero"`
}

var peersCLibraries = sync.OnceValue(func() cLibraries {
	return findCLibraries("", func(name string) (string, bool) {
		real, err := filepath.EvalSymlinks(name)
		return real, err == nil
	})
})

var glibcVersion = lazy.Regexp(`GLIBC_(\d{1,4}(\.\d{1,4}){1,2})\x00`)

// findCLibraries looks at the system that lies in a folder. follow returns the real path of one of its files.
func findCLibraries(dir string, follow func(string) (string, bool)) (found cLibraries) {
	const largest = 16 << 20
	_, found.Musl = follow("/lib/ld-musl-" + thisMachine.name + ".so.1")
	loader, hasLoader := follow(thisMachine.glibcLoader)
	library, hasLibrary := follow(path.Join(path.Dir(loader), "libc.so.6"))
	if !hasLoader || !hasLibrary {
		return found
	}
	file, err := os.Open(dir + library)
	if err != nil {
		return found
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, largest)) // what cannot be read runs nothing
	for _, match := range glibcVersion().FindAllSubmatch(content, 1<<10) {
		if version := string(match[1]); task.OlderLibc(found.Glibc, version) {
			found.Glibc = version
		}
	}
	return found
}

// lacks completes a sentence that starts with the system's name.
func (c cLibraries) lacks(p task.Package) string {
	switch on := p.Platform; {
	case on.Libc == "", on.Libc == task.Musl && c.Musl:
	case on.Libc != task.Glibc || c.Glibc == "":
		return fmt.Sprintf("lacks the C library %s, which %.200s was built for", on.Libc, p.Name)
	case task.OlderLibc(c.Glibc, on.LibcVersion):
		return fmt.Sprintf("has too old a C library: glibc %s, and %.200s needs %s", c.Glibc, p.Name, on.LibcVersion)
	}
	return ""
}
