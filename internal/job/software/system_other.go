//go:build !linux

package software

import (
	"io/fs"
	"os"
)

// stampOf has no time of change here, so every file is read each time.
func stampOf(info fs.FileInfo) stamp {
	return stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
}

func inMemory(*os.File) bool    { return false }
func hasNoWriter(*os.File) bool { return false }
