package sensor

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/moyai-net/moyai/internal/testing/skip"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOwnCPUCountsDescendantsLivingAndDead(t *testing.T) {
	before := must(OwnCPU())(t)
	// The grandchild spins until it has used 20 ticks, and then waits.
	cmd := exec.Command("sh", "-c", `(while read -r s < /proc/self/stat; set -- $s; [ $((${14} + ${15})) -lt 20 ]; do :; done; echo; read -r s); true`)
	stdin, stdout := must(cmd.StdinPipe())(t), must(cmd.StdoutPipe())(t)
	check(t, cmd.Start())
	must(stdout.Read(make([]byte, 1)))(t)
	living := must(OwnCPU())(t) - before
	check(t, stdin.Close())
	check(t, cmd.Wait())
	dead := must(OwnCPU())(t) - before
	if used := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(); living < 190*time.Millisecond || dead < used*3/4 || dead > used*7/4 {
		t.Errorf("counted %s while it lived and %s afterwards, of %s", living, dead, used)
	}
}

func TestBattery(t *testing.T) {
	const draining = "BAT0/type=Battery BAT0/status=Discharging "
	for files, want := range map[string]bool{
		"":                                     false,
		draining:                               true,
		draining + "AC/type=Mains AC/online=0": true,
		draining + "BAT1/type=Battery BAT1/status=Full": true,
		draining + "usb/type=USB usb/online=1":          false,
		draining + "BAT0/scope=Device":                  false,
		"BAT0/type=Battery BAT0/status=Charging":        false,
	} {
		dir := t.TempDir()
		for file := range strings.FieldsSeq(files) {
			name, text, _ := strings.Cut(file, "=")
			check(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o700))
			check(t, os.WriteFile(filepath.Join(dir, name), []byte(text+"\n"), 0o600))
		}
		if got, err := onBattery(dir); got != want || err != nil {
			t.Errorf("%s: got %v, %v", files, got, err)
		}
	}
	if _, err := onBattery(filepath.Join(t.TempDir(), "none")); err == nil {
		t.Error("a machine that tells nothing gives no error")
	}
}

// privateBus starts a message bus that only this test knows of.
func privateBus(t *testing.T) string {
	t.Helper()
	if _, err := exec.LookPath("dbus-daemon"); err != nil {
		skip.OutsideCI(t, "%v", err)
	}
	dir := t.TempDir()
	config := filepath.Join(dir, "config")
	check(t, os.WriteFile(config, fmt.Appendf(nil, `<busconfig><listen>unix:path=%s/bus</listen><policy context="default">
		<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>`, dir), 0o600))
	daemon := exec.Command("dbus-daemon", "--nofork", "--nosyslog", "--print-address", "--config-file", config)
	stdout := must(daemon.StdoutPipe())(t)
	check(t, daemon.Start())
	t.Cleanup(func() { _, _ = daemon.Process.Kill(), daemon.Wait() })
	return strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n'))(t))
}

func serve[F any](t *testing.T, bus, name string, path dbus.ObjectPath, face, method string, answer F) *dbus.Conn {
	t.Helper()
	conn := must(dbus.Connect(bus))(t)
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.ExportMethodTable(map[string]any{method: answer}, path, face))
	must(conn.RequestName(name, 0))(t)
	return conn
}

func TestKeyboard(t *testing.T) {
	bus := privateBus(t)
	keyboard := keyboardOn(bus, bus)
	keyboard.patience = time.Minute
	defer keyboard.Close()
	want := func(when string, want time.Duration, wantErr error) {
		t.Helper()
		if got, err := keyboard.Idle(); got != want || (err == nil) != (wantErr == nil) {
			t.Errorf("%s: got %s, %v; want %s, %v", when, got, err, want, wantErr)
		}
	}
	later := func() { keyboard.searched = keyboard.searched.Add(-searchEvery) }
	want("before login", 0, errNoMonitor)

	var (
		hint    atomic.Bool
		changed atomic.Uint64
	)
	serve(t, bus, "org.freedesktop.login1", "/org/freedesktop/login1/seat/seat0", "org.freedesktop.DBus.Properties", "GetAll",
		func(string) (map[string]dbus.Variant, *dbus.Error) {
			return map[string]dbus.Variant{"IdleHint": dbus.MakeVariant(hint.Load()), "IdleSinceHint": dbus.MakeVariant(changed.Load())}, nil
		})
	later()
	want("a hint that was never set", 0, errNoMonitor)
	changed.Store(1)
	later()
	want("a seat in use", 0, nil)
	hint.Store(true)
	want("an idle seat", longIdle, nil)

	const saver, mutter = "org.freedesktop.ScreenSaver", "org.gnome.Mutter.IdleMonitor"
	serve(t, bus, saver, "/ScreenSaver", saver, "GetSessionIdleTime", func() (uint32, *dbus.Error) { return 7000, nil })
	gnome := serve(t, bus, mutter, "/org/gnome/Mutter/IdleMonitor/Core", mutter, "GetIdletime", func() (uint64, *dbus.Error) { return 1500, nil })
	later()
	want("GNOME", 1500*time.Millisecond, nil)
	must(gnome.ReleaseName(mutter))(t)
	want("KDE", 7*time.Second, nil)
	keyboard.Close()
	want("after a lost connection", 7*time.Second, nil)
}

func TestKeyboardGivesUpOnASilentBus(t *testing.T) {
	listener := must(net.Listen("unix", filepath.Join(t.TempDir(), "bus")))(t)
	defer listener.Close()
	bus := "unix:path=" + listener.Addr().String()
	keyboard := keyboardOn(bus, bus)
	keyboard.patience = 10 * time.Millisecond
	defer keyboard.Close()
	if idle, err := keyboard.Idle(); err == nil {
		t.Errorf("got %s from a bus that never answered", idle)
	}
}
