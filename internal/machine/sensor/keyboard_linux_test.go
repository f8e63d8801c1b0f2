package sensor

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/moyai-net/moyai/internal/machine/desktop"
	"github.com/moyai-net/moyai/internal/testing/desktest"
)

// desk is a machine of a test's own, on which the daemon has no display in its environment.
type desk struct {
	*testing.T
	*inputs
	bus desktest.Bus
}

func newDesk(t *testing.T) *desk {
	t.Parallel()
	bus := desktest.NewBus(t)
	in := &inputs{user: bus.Client(t), system: bus.Client(t), patience: desktest.Patience,
		environment: []string{"HOME=" + t.TempDir()}, runtimeDir: desktest.ShortDir(t), devices: t.TempDir()}
	t.Cleanup(in.close)
	return &desk{t, in, bus}
}

// later reads the idle time as if the last search and the last reading were long ago.
func (d *desk) later() (time.Duration, error) {
	d.searched, d.used = time.Time{}, time.Time{}
	used, err := d.lastUsed()
	return time.Since(used), err
}

func (d *desk) wantIdle(when string, want time.Duration) {
	d.Helper()
	if got, err := d.later(); err != nil || got < want || got > want+desktest.Patience {
		d.Fatalf("%s: got %s, %v; want %s", when, got, err, want)
	}
}

func (d *desk) wantBlind(when string) {
	d.Helper()
	if got, err := d.later(); !errors.Is(err, errNoMonitor) {
		d.Fatalf("%s: got %s, %v; want no answer", when, got, err)
	}
}

func (d *desk) managerHas(environment ...string) {
	d.bus.Serve(d.T, "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.DBus.Properties.Get",
		func(_, _ string) (dbus.Variant, *dbus.Error) { return dbus.MakeVariant(environment), nil })
}

func TestKeyboardAsksTheDesktop(t *testing.T) {
	d := newDesk(t)
	d.wantBlind("before login")
	const saver, mutter = "org.freedesktop.ScreenSaver", "org.gnome.Mutter.IdleMonitor"
	kde := d.bus.Serve(t, saver, "/ScreenSaver", saver+".GetSessionIdleTime", func() (uint32, *dbus.Error) { return 7_200_000, nil })
	gnome := d.bus.Serve(t, mutter, "/org/gnome/Mutter/IdleMonitor/Core", mutter+".GetIdletime", func() (uint64, *dbus.Error) { return 1500, nil })
	d.wantIdle("GNOME", 1500*time.Millisecond)
	must(gnome.ReleaseName(mutter))(t)
	if used, err := d.lastUsed(); err != nil || time.Since(used) > time.Hour {
		t.Errorf("recent use was forgotten when the desktop went away: %s, %v", used, err)
	}
	d.wantIdle("KDE", 2*time.Hour)
	d.close()
	d.wantIdle("after a lost connection", 2*time.Hour)
	must(kde.ReleaseName(saver))(t)
	d.wantBlind("after logout")
}

func (d *desk) keyAt(tty string, ago time.Duration) {
	path := filepath.Join(d.devices, tty)
	check(d.T, os.WriteFile(path, nil, 0o600)) // A program that prints is not a person.
	check(d.T, os.Chtimes(path, time.Now().Add(-ago), time.Time{}))
}

func TestEveryConsoleCountsByItsLastKey(t *testing.T) {
	d := newDesk(t)
	d.bus.Logind(t, "ignore",
		desktest.Login{UID: 0, Type: "tty", Class: "user", Seat: "seat0", TTY: "tty2"},
		desktest.Login{UID: 65534, Type: "tty", Class: "user", Seat: "seat0", TTY: "tty3"},
		desktest.Login{UID: 1, Type: "tty", Class: "greeter", Seat: "seat0", TTY: "tty1"},
		desktest.Login{UID: 0, Type: "tty", Class: "user", TTY: "ssh", Extra: "REMOTE=1"})
	d.keyAt("tty1", 0)
	d.keyAt("ssh", 0)
	d.keyAt("tty2", time.Hour)
	d.keyAt("tty3", 2*time.Hour)
	d.wantIdle("consoles that were left", time.Hour)
	d.keyAt("tty3", time.Second)
	d.wantIdle("a key at the second", time.Second)
}

func TestALoginScreenIsNobody(t *testing.T) {
	d := newDesk(t)
	d.bus.Logind(t, "ignore", desktest.Login{UID: 1, Type: "wayland", Class: "greeter", Seat: "seat0"})
	d.wantIdle("at the login screen", longIdle)
}

func TestAnotherUsersDesktopCounts(t *testing.T) {
	d := newDesk(t)
	d.bus.Logind(t, "ignore", desktest.Login{UID: 65534, Type: "wayland", Class: "user", Seat: "seat0"})
	const mutter = "org.gnome.Mutter.IdleMonitor"
	d.bus.Serve(t, mutter, "/org/gnome/Mutter/IdleMonitor/Core", mutter+".GetIdletime", func() (uint64, *dbus.Error) { return 3_600_000, nil })
	session := must(dbus.Connect(string(d.bus)))(t)
	defer session.Close()
	tell := func(method string, args ...any) {
		check(t, session.Object(desktop.Logind, desktop.LogindPath+"/session/_31").Call(desktop.Logind+".Session."+method, 0, args...).Err)
	}
	tell("Activate")
	d.wantBlind("a desktop that has never told")
	tell("SetIdleHint", true)
	d.wantIdle("they have left", time.Hour)
	tell("SetIdleHint", false)
	d.wantIdle("they are back", 0)
}

func TestKeyboardAnswersWhileAllElseHangs(t *testing.T) {
	t.Parallel()
	dir := desktest.ShortDir(t)
	silent := must(net.Listen("unix", filepath.Join(dir, "wayland-0")))(t)
	bus := desktop.Bus{Address: "unix:path=" + silent.Addr().String(), Patience: time.Hour}
	keyboard := keyboardOf(&inputs{user: new(bus), system: new(bus), patience: time.Hour, runtimeDir: dir})
	keyboard.wait = time.Millisecond
	for range 100 {
		if idle, err := keyboard.Idle(); err == nil {
			t.Fatalf("got %s from a desktop that never answered", idle)
		}
	}
	check(t, silent.Close())
	keyboard.Close()
}

func TestAReadingGivesUpOnSilence(t *testing.T) {
	t.Parallel()
	dir := desktest.ShortDir(t)
	silent := must(net.Listen("unix", filepath.Join(dir, "wayland-0")))(t)
	defer silent.Close()
	bus := desktop.Bus{Address: "unix:path=" + silent.Addr().String(), Patience: time.Millisecond}
	in := &inputs{user: new(bus), system: new(bus), patience: time.Millisecond, runtimeDir: dir}
	defer in.close()
	if used, err := in.lastUsed(); err == nil {
		t.Errorf("got %s from a desktop that never answered", used)
	}
}
