package trees

import "io/fs"

// spaceOf is the disk space that a file takes.
func spaceOf(info fs.FileInfo) int64 { return info.Size() }
