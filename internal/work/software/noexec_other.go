//go:build !linux

package software

func forbidsPrograms(string) bool { return false }
