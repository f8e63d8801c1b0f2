package awake

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/moyai-net/moyai/internal/machine/desktop"
	"github.com/moyai-net/moyai/internal/testing/desktest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func keeperOn(t *testing.T) (*Keeper, desktest.Bus) {
	t.Parallel()
	bus := desktest.NewBus(t)
	k := keeperOf(holdOn(bus.Client(t), bus.Client(t)), 50*time.Millisecond)
	t.Cleanup(k.Close)
	return k, bus
}

func awaitState(t *testing.T, k *Keeper, through, problem string) {
	t.Helper()
	desktest.Await(t, fmt.Sprintf("the state is %q, %q", through, problem), func() bool {
		s := k.State()
		return s.Through == through && strings.Contains(fmt.Sprint(s.Err), problem)
	})
}

func startGNOME(t *testing.T, bus desktest.Bus) (stop func()) {
	dir := desktest.ShortDir(t)
	sessions := filepath.Join(dir, "gnome-session", "sessions")
	check(t, os.MkdirAll(sessions, 0o700))
	check(t, os.WriteFile(filepath.Join(sessions, "empty.session"), []byte("[GNOME Session]\nName=Empty\nRequiredComponents=\n"), 0o600))
	return desktest.Start(t, desktest.Command(t, []string{"DBUS_SESSION_BUS_ADDRESS=" + string(bus), "DBUS_SYSTEM_BUS_ADDRESS=" + string(bus),
		"XDG_RUNTIME_DIR=" + dir, "XDG_CONFIG_DIRS=" + dir, "XDG_SESSION_TYPE=wayland", "GSETTINGS_BACKEND=memory"},
		"/usr/libexec/gnome-session-binary", "--builtin", "--disable-acceleration-check", "--session=empty", "--autostart="+dir))
}

func TestGNOMEDoesNotSuspendButStillLocks(t *testing.T) {
	k, bus := keeperOn(t)
	client, gnome := bus.Client(t), services[0]
	awaitActions := func(want uint32) {
		t.Helper()
		desktest.Await(t, fmt.Sprint("the inhibited actions are ", want), func() bool {
			var got uint32
			return client.Property(gnome.name, gnome.path, gnome.name, "InhibitedActions", &got) == nil && got == want
		})
	}
	const onlySuspend = 4
	k.Want(true)
	awaitState(t, k, "", "found no desktop")
	stop := startGNOME(t, bus)
	awaitActions(onlySuspend)
	awaitState(t, k, gnome.title, "<nil>")
	k.Want(false)
	awaitActions(0)
	awaitState(t, k, "", "<nil>")
	k.Want(true)
	awaitActions(onlySuspend)

	stop()
	awaitState(t, k, "", "found no desktop")
	startGNOME(t, bus)
	awaitActions(onlySuspend)
	k.Close()
	awaitActions(0)
}

func TestKDEIsAskedOnceAndOnlyAboutSleep(t *testing.T) {
	k, bus := keeperOn(t)
	const agent = "org.kde.Solid.PowerManagement.PolicyAgent"
	holders := make(chan dbus.Sender, 100)
	bus.Serve(t, agent, "/org/kde/Solid/PowerManagement/PolicyAgent", agent+".AddInhibition",
		func(from dbus.Sender, policies uint32, _, _ string) (uint32, *dbus.Error) {
			if policies != 1 {
				t.Errorf("asked for the policies %d", policies)
			}
			holders <- from
			return 1, nil
		})
	k.Want(true)
	awaitState(t, k, "KDE", "<nil>")
	first := k.state.Load()
	desktest.Await(t, "the hold is checked", func() bool { return k.state.Load() != first })
	k.Want(false)
	holder, client := string(<-holders), bus.Client(t)
	desktest.Await(t, "the holder has left the bus", func() bool {
		_, err := client.Link(holder)
		return err != nil
	})
	if len(holders) > 0 {
		t.Error("KDE was asked twice")
	}
}

func awaitLocks(t *testing.T, bus desktest.Bus, want string) {
	t.Helper()
	client := bus.Client(t)
	desktest.Await(t, fmt.Sprintf("logind's locks are %q", want), func() bool {
		var got string
		check(t, client.Property(desktop.Logind, desktop.LogindPath, desktop.LogindManager, "BlockInhibited", &got))
		return got == want
	})
}

func TestLogindLosesOnlyItsIdleAction(t *testing.T) {
	k, bus := keeperOn(t)
	bus.Logind(t, "suspend")
	k.Want(true)
	awaitLocks(t, bus, "idle")
	awaitState(t, k, "logind", "<nil>")
	k.Want(false)
	awaitLocks(t, bus, "")
}

func TestLogindMayStillLockTheScreen(t *testing.T) {
	k, bus := keeperOn(t)
	bus.Logind(t, "lock")
	k.Want(true)
	awaitState(t, k, "", "logind is not set to sleep")
	awaitLocks(t, bus, "")
}

func TestLogindIsHeldOnlyOnceTheScreenIsLocked(t *testing.T) {
	k, bus := keeperOn(t)
	bus.Logind(t, "suspend", desktest.Login{Type: "wayland", Class: "user", Seat: "seat0"})
	k.Want(true)
	awaitState(t, k, "", "would keep the screen from locking")
	awaitLocks(t, bus, "")
	conn, err := dbus.Connect(string(bus))
	check(t, err)
	defer conn.Close()
	check(t, conn.Object(desktop.Logind, desktop.LogindPath+"/session/_31").Call(desktop.Logind+".Session.SetLockedHint", 0, true).Err)
	awaitLocks(t, bus, "idle")
}
