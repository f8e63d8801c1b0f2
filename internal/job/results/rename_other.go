//go:build !linux

package results

import (
	"errors"
	"os"
)

func renameExclusive(*os.Root, string, string) error { return errors.ErrUnsupported }
