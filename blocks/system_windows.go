package blocks

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows"
)

const readFlags = os.O_RDONLY

func isDiskFull(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL)
}

// syncFolder does nothing, since Windows offers no way to.
func syncFolder(string) error { return nil }

// identify vouches for nothing, so files are always copied.
func identify(*os.File) (st stamp, sole bool) { return stamp{}, false }

// checkLocalNames refuses a slash-separated path that means something else on
// this system: a device, a drive, a stream, or another spelling of a name.
func checkLocalNames(path string) error {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." {
			continue
		}
		if strings.ContainsAny(name, `\:*?"<>|`) || strings.TrimRight(name, ". ") != name || !filepath.IsLocal(name) {
			return invalid("Windows does not allow the name %q; rename it", name)
		}
	}
	return nil
}
