package sparse

import (
	"io/fs"
	"os"
)

// Allocated is the disk space that a file takes. Files have no holes here unless they ask for them.
func Allocated(info fs.FileInfo) int64 { return info.Size() }

// Share takes no account of hard links here.
func Share(info fs.FileInfo) int64 { return info.Size() }

func nextData(_ *os.File, at, size int64) (start, end int64) { return at, size }
