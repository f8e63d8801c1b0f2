//go:build !linux

package cgroup

// Dir returns nothing, since only Linux has cgroups.
func Dir(string) string { return "" }

// Own returns nothing, since only Linux has cgroups.
func Own() string { return "" }
