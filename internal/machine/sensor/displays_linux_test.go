package sensor

import (
	"cmp"
	"errors"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/moyai-net/moyai/internal/testing/desktest"
	"github.com/moyai-net/moyai/internal/testing/skip"
)

func (d *desk) run(env []string, program string, args ...string) {
	d.Helper()
	if output, err := desktest.Command(d.T, env, program, args...).CombinedOutput(); err != nil {
		d.Fatalf("%s: %v\n%s", program, err, output)
	}
}

// notices waits for the display to come to rest, and requires that a key then moves the time of last use forward.
func (d *desk) notices(press func()) {
	d.Helper()
	desktest.Await(d.T, "the keyboard rests", func() bool {
		idle, err := d.later()
		return err == nil && idle > 2*restAfter && idle < longIdle
	})
	pressed := time.Now()
	press()
	// A reading that is late takes the key to be restAfter old.
	desktest.Await(d.T, "the key is seen", func() bool { return must(d.lastUsed())(d.T).After(pressed.Add(-restAfter)) })
}

// sway starts a compositor with no screen, from the machine or from an unpacked root file system.
func (d *desk) sway(root string) (cmd *exec.Cmd, env []string, stop func()) {
	config := filepath.Join(d.runtimeDir, "config")
	check(d.T, os.WriteFile(config, []byte("xwayland disable\nswaybg_command -\n"), 0o644))
	argv := []string{"sway", "--unsupported-gpu", "--config", config}
	if root != "" {
		loader := must(filepath.Glob(root + "/usr/lib/*-linux-gnu/ld-linux*"))(d.T)[0]
		argv = slices.Concat([]string{loader, "--library-path", filepath.Dir(loader), root + "/usr/bin/sway"}, argv[1:])
	}
	env = []string{"XDG_RUNTIME_DIR=" + d.runtimeDir, "WLR_BACKENDS=headless", "WLR_RENDERER=pixman", "WLR_LIBINPUT_NO_DEVICES=1"}
	cmd = desktest.Command(d.T, env, argv[0], argv[1:]...)
	if os.Geteuid() == 0 && root == "" { // Old releases of sway do not run as root.
		check(d.T, os.Chown(d.runtimeDir, 65534, 65534))
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
	}
	stop = desktest.Start(d.T, cmd)
	desktest.Await(d.T, "sway is found", func() bool {
		_, err := d.later()
		return err == nil
	})
	return cmd, append(env, "WAYLAND_DISPLAY=wayland-1"), stop
}

func (d *desk) onlyDisplay() display {
	d.Helper()
	if len(d.displays) != 1 {
		d.Fatalf("found the displays %v", d.displays)
	}
	return slices.Collect(maps.Values(d.displays))[0]
}

func TestWaylandKeys(t *testing.T) {
	// Debian 12's sway has only KDE's protocol, and Debian 13's only the standard one.
	for name, root := range map[string]string{"installed": "", "new": cmp.Or(os.Getenv("MOYAI_TEST_SWAY"), "none")} {
		t.Run(name, func(t *testing.T) {
			if root == "none" {
				skip.OutsideCI(t, "MOYAI_TEST_SWAY does not name the sway that .ci/run unpacks")
			}
			d := newDesk(t)
			for range 2 {
				d.wantBlind("with no compositor")
				_, env, stop := d.sway(root)
				d.notices(func() { d.run(env, "wtype", "a") })
				offers := d.onlyDisplay().(*wayland).globals
				if _, standard := offers[idleNotify]; root != "" && !standard {
					t.Errorf("the compositor offers only %v", offers)
				}
				t.Log(offers)
				stop()
			}
		})
	}
}

func TestACompositorThatHangsIsDroppedAndFoundAgain(t *testing.T) {
	d := newDesk(t)
	sway, env, _ := d.sway("")
	check(t, sway.Process.Signal(syscall.SIGSTOP))
	d.patience, d.onlyDisplay().(*wayland).patience = time.Millisecond, time.Millisecond
	desktest.Await(t, "it is dropped", func() bool {
		_, err := d.later()
		return err != nil
	})
	d.patience = desktest.Patience
	check(t, sway.Process.Signal(syscall.SIGCONT))
	d.notices(func() { d.run(env, "wtype", "a") })
}

// Neither sway above has version 2, so this plays one.
func TestWaylandPrefersTheNotificationThatIgnoresVideos(t *testing.T) {
	d := newDesk(t)
	listener := must(net.Listen("unix", filepath.Join(d.runtimeDir, "wayland-0")))(t)
	defer listener.Close()
	asked := make(chan message, 1)
	go func() {
		conn, err := listener.Accept()
		for out := new(wayland); err == nil; _, err = conn.Write(out.queued) {
			var m message
			out.queued = nil
			switch m, _ = readMessage(conn); {
			case m.object == 0:
				return
			case m.object == wlDisplay && m.code == 1:
				for i, face := range []string{kdeIdle, idleNotify, "wl_seat"} {
					out.queue(wlRegistry, 0, slices.Concat(words(uint32(i), uint32(len(face)+1)), padded([]byte(face+"\x00")), words(2)))
				}
			case m.object == wlDisplay:
				out.queue(wlDisplay, 1, words(wlCallback))
			case m.object != wlRegistry:
				asked <- m
			}
		}
	}()
	d.wantIdle("just connected", 0)
	if m := <-asked; m.code != 2 || m.word(1) != 1000 {
		t.Errorf("the request was %v", m)
	}
}

func (d *desk) xvfb() (name, authority string) {
	authority = filepath.Join(d.TempDir(), "authority")
	const cookie = "000102030405060708090a0b0c0d0e0f"
	d.run(nil, "xauth", "-f", authority, "add", "elsewhere/unix:4000", ".", cookie)
	name = ":" + desktest.FirstLine(d.T, desktest.Command(d.T, nil,
		"Xvfb", "-displayfd", "1", "-noreset", "-nolisten", "tcp", "-auth", authority, "-screen", "0", "64x64x8", "-extension", "GLX"))
	d.run(nil, "xauth", "-f", authority, "add", "renamed/unix"+name, ".", "ff"+cookie[2:])
	d.run(nil, "xauth", "-f", authority, "add", name, ".", cookie)
	return name, authority
}

func TestX11Keys(t *testing.T) {
	d := newDesk(t)
	name, authority := d.xvfb()
	d.environment = append(d.environment, "DISPLAY="+name)
	d.wantBlind("without the cookie")
	env := []string{"DISPLAY=" + name + ".0", "XAUTHORITY=" + authority}
	d.environment = d.environment[:1]
	d.managerHas(env...)
	d.bus.Serve(t, screenSaver, "/ScreenSaver", screenSaver+".GetSessionIdleTime", func() (uint32, *dbus.Error) { return 0, nil })
	d.notices(func() { d.run(env, "xdotool", "key", "a") })
	d.notices(func() { d.run(env, "xdotool", "mousemove_relative", "3", "3") })
}

func TestX11IsFoundThroughLogind(t *testing.T) {
	d := newDesk(t)
	name, authority := d.xvfb()
	check(t, os.Rename(authority, filepath.Join(lookUp(d.environment, "HOME"), ".Xauthority")))
	d.bus.Logind(t, "ignore", desktest.Login{Type: "x11", Class: "user", Seat: "seat0", Extra: "DISPLAY=" + name})
	d.wantIdle("a server that has just started", 0)
	d.onlyDisplay()
}

func TestXwaylandIsNotBelieved(t *testing.T) {
	d := newDesk(t)
	_, env, _ := d.sway("")
	// This keeps a keyboard plugged in.
	desktest.Start(t, desktest.Command(t, env, "wtype", "-s", "600000", "a"))
	number := desktest.FirstLine(t, desktest.Command(t, env, "Xwayland", "-displayfd", "1", "-noreset", "-nolisten", "tcp", "-shm"))
	desktest.Await(t, "Xwayland is seen for what it is", func() bool {
		x, err := openX11("/tmp/.X11-unix/X"+number, nil, desktest.Patience)
		if err == nil {
			x.close()
		}
		return errors.Is(err, errUseless)
	})
}

func TestOnlyLocalDisplaysAreAsked(t *testing.T) {
	for name, want := range map[string]string{":0": "0", ":12.1": "12", "unix:3": "3", "localhost:10.0": "", "": "", ":/x": "", "1": ""} {
		if got := localDisplay(name); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}

func TestACutXauthorityGivesItsWholeEntries(t *testing.T) {
	entry := "\x01\x00\x00\x01h\x00\x010\x00\x12" + cookieKind + "\x00\x02ab"
	file := filepath.Join(t.TempDir(), "authority")
	for size := range 2*len(entry) + 1 {
		check(t, os.WriteFile(file, []byte((entry + entry)[:size]), 0o600))
		if got := cookies([]string{file}, "0"); len(got) != size/len(entry) {
			t.Errorf("%d bytes gave %q", size, got)
		}
	}
}
