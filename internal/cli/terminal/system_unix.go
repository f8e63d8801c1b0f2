//go:build unix

package terminal

import (
	"errors"
	"os"
	"syscall"
)

func enableColour(*os.File) bool { return true }

// IsClosedPipe reports whether a write failed because its reader has gone.
func IsClosedPipe(err error) bool { return errors.Is(err, syscall.EPIPE) }
