package sandbox

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// NVIDIA's driver gives up unless it can name its threads through /proc, and
// listen on a Unix socket. A task with devices may do both, with no effect outside the sandbox.

// threadName gets /dev/null as a stand-in.
var threadName = lazy.Regexp(`^/proc/(self|\d+)/task/\d+/comm$`)

// driverRules go before the rules for sockets.
func driverRules(plan Plan, localSockets bool) []rule {
	if len(plan.Devices) == 0 {
		return nil
	}
	rules := []rule{on("openat", ask, hasAny(2, unix.O_WRONLY|unix.O_RDWR))}
	// A filter cannot tell which socket is being connected, so this has to do without the network.
	if localSockets || plan.Network {
		return rules
	}
	return slices.Concat(rules, each(noAccess, "accept", "accept4"), []rule{
		on("socket", allow, is(0, unix.AF_UNIX), ofKind(unix.SOCK_SEQPACKET)),
		on("connect", pretend|verdict(unix.ENOENT)),
	})
}
