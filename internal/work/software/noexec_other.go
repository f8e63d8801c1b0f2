//go:build !linux

package software

// ForbidsPrograms reports whether a folder is on a disk that is mounted noexec.
func ForbidsPrograms(string) bool { return false }
