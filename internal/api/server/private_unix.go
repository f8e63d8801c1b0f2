//go:build unix

package server

import "os"

// makePrivate lets only this user into a folder.
func makePrivate(dir string) error { return os.Chmod(dir, 0o700) }
