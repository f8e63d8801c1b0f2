//go:build !linux

package sandbox

// Supported says whether this system has a mode other than [None].
const Supported = false

func confining(Mode) Backend { panic(ErrUnsupported) }
