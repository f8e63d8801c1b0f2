package results

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/moyai-net/moyai/internal/home"
)

const (
	errNotFolder   = syscall.ENOTDIR
	syncFlags      = os.O_WRONLY
	canSyncFolders = false
)

func stampOf(info fs.FileInfo) stamp {
	created := info.Sys().(*syscall.Win32FileAttributeData).CreationTime.Nanoseconds()
	return stamp{Size: info.Size(), Modified: info.ModTime().UnixNano(), Changed: created}
}

func checkWritable(folder string) error {
	probe, err := os.CreateTemp(folder, home.DraftPrefix)
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// checkName refuses a path that names a device, a drive or a stream, or is another spelling of a name.
func checkName(name string) error {
	if _, err := filepath.Localize(name); err != nil || strings.Contains(name+"/", "./") || strings.Contains(name+"/", " /") {
		return fmt.Errorf("the name %q is not allowed on Windows; rename it", name)
	}
	return nil
}

func syncDisks([]string) (done bool, err error) { return false, nil }
