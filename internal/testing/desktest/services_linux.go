package desktest

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/moyai-net/moyai/internal/machine/desktop"
	"github.com/moyai-net/moyai/internal/testing/skip"
)

// Patience is far longer than anything should take, even on a loaded machine.
const Patience = time.Minute

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Await waits for a condition.
func Await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// Command prepares a program that knows only of the desktop that env names.
func Command(t *testing.T, env []string, program string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		skip.OutsideCI(t, "%v", err)
	}
	cmd := exec.Command(program, args...)
	cmd.Env = slices.Concat(Nowhere(), []string{"PATH=/usr/bin:/bin", "HOME=" + t.TempDir()}, env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// Start runs a [Command] and its children until stop is called or the test ends.
func Start(t *testing.T, cmd *exec.Cmd) (stop func()) {
	t.Helper()
	var log bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &log, time.Second
	check(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		group := -cmd.Process.Pid
		// An X server removes its socket only if it is asked to end.
		_, _ = syscall.Kill(group, syscall.SIGTERM), syscall.Kill(group, syscall.SIGCONT)
		defer time.AfterFunc(time.Second, func() { _ = syscall.Kill(group, syscall.SIGKILL) }).Stop()
		_ = cmd.Wait() // It was told to end.
	})
	t.Cleanup(func() {
		if stop(); t.Failed() && log.Len() > 0 {
			t.Logf("%s said:\n%s", cmd, &log)
		}
	})
	return stop
}

// FirstLine starts a server that says where it listens.
func FirstLine(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	Start(t, cmd)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	check(t, err)
	return strings.TrimSpace(line)
}

// Bus is the address of a message bus that only one test knows of.
type Bus string

// NewBus starts one.
func NewBus(t *testing.T) Bus {
	t.Helper()
	dir := ShortDir(t)
	config := filepath.Join(dir, "config")
	check(t, os.WriteFile(config, fmt.Appendf(nil, `<busconfig><listen>unix:path=%s/bus</listen><policy context="default">
		<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>`, dir), 0o600))
	return Bus(FirstLine(t, Command(t, nil, "dbus-daemon", "--nofork", "--nosyslog", "--print-address", "--config-file", config)))
}

// ShortDir returns a folder whose path leaves room for the name of a socket.
func ShortDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "desk") //nolint:usetesting // see above
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Client returns a new connection.
func (b Bus) Client(t *testing.T) *desktop.Bus {
	client := &desktop.Bus{Address: string(b), Patience: Patience}
	t.Cleanup(client.Close)
	return client
}

// Serve stands in for a service that has one method, which is named with its interface.
func (b Bus) Serve(t *testing.T, name string, path dbus.ObjectPath, method string, answer any) *dbus.Conn {
	t.Helper()
	conn, err := dbus.Connect(string(b))
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	dot := strings.LastIndexByte(method, '.')
	check(t, conn.ExportMethodTable(map[string]any{method[dot+1:]: answer}, path, method[:dot]))
	_, err = conn.RequestName(name, 0)
	check(t, err)
	return conn
}

// AwaitService waits until a service is on the bus.
func (b Bus) AwaitService(t *testing.T, name string) {
	t.Helper()
	client := b.Client(t)
	Await(t, name+" has started", func() bool {
		_, err := client.Link(name)
		return err == nil
	})
}

// Login is a session that [Bus.Logind] starts with. The first on a seat is the active one.
type Login struct {
	UID                           int
	Type, Class, Seat, TTY, Extra string
}

// Logind runs the real logind, which sees neither the machine's devices nor its /run.
// The sessions are named 1, 2 and so on.
func (b Bus) Logind(t *testing.T, idleAction string, logins ...Login) {
	t.Helper()
	const program = "/lib/systemd/systemd-logind"
	if _, err := os.Stat(program); err != nil || os.Geteuid() != 0 {
		skip.OutsideCI(t, "this needs root and %s", program)
	}
	run := t.TempDir()
	write := func(name, text string) {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(run, "systemd", name)), 0o755))
		check(t, os.WriteFile(filepath.Join(run, "systemd", name), []byte(text), 0o600))
	}
	write("logind.conf.d/test.conf", "[Login]\nReserveVT=0\nNAutoVTs=0\nRemoveIPC=no\nIdleActionSec=1d\nIdleAction="+idleAction+"\n")
	// Only systemd can create sessions, but logind takes up those that it finds stored. Each lasts while its pipe is open.
	for i, l := range logins {
		id := fmt.Sprint(i + 1)
		write(fmt.Sprint("users/", l.UID), "")
		write("sessions/"+id, fmt.Sprintf("UID=%d\nTYPE=%s\nCLASS=%s\nSEAT=%s\nTTY=%s\nFIFO=/run/%[6]s.ref\nSCOPE=session-%[6]s.scope\nACTIVE=%t\n%s\n",
			l.UID, l.Type, l.Class, l.Seat, l.TTY, id, i == 0, l.Extra))
		pipe := filepath.Join(run, id+".ref")
		check(t, syscall.Mkfifo(pipe, 0o600))
		held, err := os.OpenFile(pipe, os.O_RDWR, 0)
		check(t, err)
		t.Cleanup(func() { _ = held.Close() })
	}
	const script = `mount --bind "$0" /run; mount -t tmpfs tmpfs /dev; mount -t tmpfs tmpfs /sys/class; exec "$1"`
	Start(t, Command(t, []string{"DBUS_SYSTEM_BUS_ADDRESS=" + string(b), "SYSTEMD_LOG_TARGET=console"},
		"unshare", "--mount", "--net", "--ipc", "sh", "-ec", script, run, program))
	b.AwaitService(t, desktop.Logind)
}
