package trees

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

// clearAttributes takes off what a task may have put on a file that the store then
// took from it. An overlay obeys some of these, and would refuse the file to other tasks.
func clearAttributes(path string) error {
	size, err := unix.Listxattr(path, nil)
	if err != nil || size == 0 {
		return nil //nolint:nilerr // this file system has none
	}
	names := make([]byte, size)
	if size, err = unix.Listxattr(path, names); err != nil {
		return err
	}
	for name := range strings.SplitSeq(string(names[:size]), "\x00") {
		if strings.HasPrefix(name, "user.") {
			err = errors.Join(err, unix.Removexattr(path, name))
		}
	}
	return err
}
