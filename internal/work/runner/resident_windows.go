package runner

import "os"

// HostsResidents is false, since a process here inherits no numbered descriptors beyond its first three.
const HostsResidents = false

func inheritedPipes() []*os.File         { return nil }
func whenReadable(*os.File, func() bool) {}
func readWaiting(*os.File, []byte) int   { return 0 }
