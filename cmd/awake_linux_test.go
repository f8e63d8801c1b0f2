package cmd_test

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/moyai-net/moyai/internal/machine/desktop"
	"github.com/moyai-net/moyai/internal/testing/desktest"
	"github.com/moyai-net/moyai/internal/testing/testbin"
)

func TestATaskKeepsTheMachineAwake(t *testing.T) {
	t.Parallel()
	bus := desktest.NewBus(t)
	bus.Logind(t, "suspend")
	env := []string{"DBUS_SYSTEM_BUS_ADDRESS=" + string(bus), "MOYAI_HOME=" + desktest.ShortDir(t),
		"MOYAI_LISTEN=/ip4/127.0.0.1/tcp/0", "MOYAI_KEEP_PRIORITY=1"}
	command := func(program string, args ...string) *exec.Cmd {
		return desktest.Command(t, env, testbin.Path(t, program), args...)
	}
	peer := func(args ...string) {
		t.Helper()
		if output, err := command("peer", args...).CombinedOutput(); err != nil {
			t.Fatalf("peer %s: %v\n%s", args, err, output)
		}
	}
	logind := bus.Client(t)
	await := func(locks, status string) {
		t.Helper()
		desktest.Await(t, "the locks are '"+locks+"' and the status has "+status, func() bool {
			var got string
			err := logind.Property(desktop.Logind, desktop.LogindPath, desktop.LogindManager, "BlockInhibited", &got)
			if err != nil || got != locks {
				return false
			}
			output, _ := command("peer", "status").CombinedOutput() // It fails while no daemon is up.
			return regexp.MustCompile(status).Match(output)
		})
	}
	const held = "stays awake +yes: through logind"

	daemon := command("peer", "run", "--slots", "1", "--when", "always")
	desktest.Start(t, daemon)
	await("", "stays awake +no\n")
	desktest.Start(t, command("submit", "each", "sleep {}", ":::", "600"))
	await("idle", held)
	peer("set", "allow-sleep=true")
	await("", "stays awake +no: its owner allows sleep")
	peer("set", "allow-sleep=false")
	await("idle", held)
	peer("pause")
	await("", "stays awake +no\n")
	peer("resume")
	await("idle", held)
	if err := daemon.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	await("", "no daemon")
}
