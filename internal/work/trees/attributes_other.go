//go:build !linux

package trees

// clearAttributes has nothing to do where there are no overlays.
func clearAttributes(string) error { return nil }
