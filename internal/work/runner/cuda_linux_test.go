package runner

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// A device that every system has stands in for a card, and the task does what NVIDIA's driver does.
func TestTaskWithADeviceGetsWhatItsDriverNeedsAndNoMore(t *testing.T) {
	const device = "/dev/tty"
	inEach(t, sandboxes, func(t *testing.T, p *peer) {
		with, without := p.open(t, trying(t, sandbox.View{Devices: []string{device}})), p.open(t, sandbox.View{})
		needs := []string{
			// It opens for nobody here, but only a sandbox would say "denied" or "no such file".
			"{ (: < " + device + ") 2>&1 || true; } | grep 'No such device'",
			"echo worker > /proc/self/task/$$/comm",
			"bash -c 'echo worker > /proc/$$/task/$$/comm'",
		}
		equal(t, "with a device", strings.Join(allowedScripts(t, with, needs...), "; "), strings.Join(needs, "; "))
		if p.variant.mode == sandbox.Namespaces {
			needs = needs[1:] // every task has this device there
		}
		equal(t, "without", strings.Join(allowedScripts(t, without, needs...), "; "), "")
		equal(t, "a file of its own", succeed(t, with, sh("echo kept > comm; cat comm")), "kept")

		equal(t, "the number of its own sockets that work", len(allowed(t, with, "serve tcp", "serve unix")), 2)

		secret := write(t, p.top, "documents/secret", "private")
		equal(t, "writes outside", strings.Join(allowedScripts(t, with, "echo > "+secret, "echo 0 > /proc/self/oom_score_adj"), "; "), "")
		name := fmt.Sprintf("@moyai-test-%d-%s", os.Getpid(), p.name)
		outside, err := net.Listen("unixpacket", name)
		must(t, err)
		defer outside.Close()
		worked := allowed(t, with, "listen "+name+"-own", "unixpacket "+name)
		equal(t, "whether it may listen, and not connect", slices.Equal(worked, []string{"listen " + name + "-own"}), true)
	})
}
