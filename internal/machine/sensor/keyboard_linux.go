package sensor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	// longIdle stands for a time that the desktop has judged long enough.
	longIdle = 24 * time.Hour
	// searchEvery is lets a better monitor take over, as when the owner logs in.
	searchEvery = 10 * time.Second
)

var errNoMonitor = errors.New("the desktop does not tell how long it has been idle")

// HasDesktop reports whether people sit at this machine.
func HasDesktop() bool {
	// A service has no display in its environment, and a forwarded display starts with a host name.
	installed, _ := filepath.Glob("/usr/share/*sessions/*.desktop")
	return len(installed) > 0 || os.Getenv("WAYLAND_DISPLAY") != "" || strings.HasPrefix(os.Getenv("DISPLAY"), ":")
}

// Keyboard tells when the keyboard or mouse was last used. It serves one goroutine.
type Keyboard struct {
	// monitors are in order of precision.
	monitors []monitor
	found    *monitor
	searched time.Time
	patience time.Duration
	buses    map[string]*dbus.Conn
}

// monitor is a service that may know the idle time.
type monitor struct {
	bus, name string
	path      dbus.ObjectPath
	ask       func(context.Context, dbus.BusObject) (time.Duration, error)
}

// NewKeyboard connects to nothing until it is asked.
func NewKeyboard() *Keyboard {
	if !HasDesktop() {
		return &Keyboard{}
	}
	runtimeDir := cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprintf("/run/user/%d", os.Getuid()))
	return keyboardOn(
		cmp.Or(os.Getenv("DBUS_SESSION_BUS_ADDRESS"), "unix:path="+dbus.EscapeBusAddressValue(runtimeDir+"/bus")),
		cmp.Or(os.Getenv("DBUS_SYSTEM_BUS_ADDRESS"), "unix:path=/run/dbus/system_bus_socket"))
}

func keyboardOn(session, system string) *Keyboard {
	return &Keyboard{patience: time.Second, buses: map[string]*dbus.Conn{}, monitors: []monitor{
		{session, "org.gnome.Mutter.IdleMonitor", "/org/gnome/Mutter/IdleMonitor/Core", askMilliseconds("GetIdletime")},
		{session, "org.cinnamon.Muffin.IdleMonitor", "/org/cinnamon/Muffin/IdleMonitor/Core", askMilliseconds("GetIdletime")},
		{session, "org.freedesktop.ScreenSaver", "/ScreenSaver", askMilliseconds("GetSessionIdleTime")},
		{system, "org.freedesktop.login1", "/org/freedesktop/login1/seat/seat0", askSeat},
	}}
}

// Idle returns the time since the last key press or mouse movement.
func (k *Keyboard) Idle() (time.Duration, error) {
	if time.Since(k.searched) < searchEvery {
		if k.found == nil {
			return 0, errNoMonitor
		}
		if idle, err := k.ask(k.found); err == nil {
			return idle, nil
		}
	}
	k.found, k.searched = nil, time.Now()
	for i := range k.monitors {
		if idle, err := k.ask(&k.monitors[i]); err == nil {
			k.found = &k.monitors[i]
			return idle, nil
		}
	}
	return 0, errNoMonitor
}

func (k *Keyboard) ask(m *monitor) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(context.Background(), k.patience)
	defer cancel()
	bus := k.buses[m.bus]
	fresh := bus == nil || !bus.Connected()
	if fresh {
		var err error
		if bus, err = dbus.Dial(m.bus); err != nil {
			return 0, err
		}
		k.buses[m.bus] = bus
	}
	// The greeting takes no context, and closing ends it.
	defer context.AfterFunc(ctx, func() { _ = bus.Close() })()
	if fresh {
		err := bus.Auth(nil)
		if err == nil {
			err = bus.Hello()
		}
		if err != nil {
			return 0, errors.Join(err, bus.Close())
		}
	}
	return m.ask(ctx, bus.Object(m.name, m.path))
}

func askMilliseconds(method string) func(context.Context, dbus.BusObject) (time.Duration, error) {
	return func(ctx context.Context, service dbus.BusObject) (time.Duration, error) {
		var idle uint64
		err := service.CallWithContext(ctx, service.Destination()+"."+method, dbus.FlagNoAutoStart).Store(&idle)
		return time.Duration(idle) * time.Millisecond, err
	}
}

// askSeat reads logind's hint, which a desktop sets after a wait of its own.
func askSeat(ctx context.Context, seat dbus.BusObject) (time.Duration, error) {
	var properties map[string]dbus.Variant
	call := seat.CallWithContext(ctx, "org.freedesktop.DBus.Properties.GetAll", dbus.FlagNoAutoStart, "org.freedesktop.login1.Seat")
	if err := call.Store(&properties); err != nil {
		return 0, err
	}
	if idle, _ := properties["IdleHint"].Value().(bool); idle {
		return longIdle, nil
	}
	// Some desktops never set the hint, and would seem to be in use for ever.
	if changed, _ := properties["IdleSinceHint"].Value().(uint64); changed == 0 {
		return 0, errNoMonitor
	}
	return 0, nil
}

// Close hangs up on the desktop.
func (k *Keyboard) Close() {
	for _, bus := range k.buses {
		_ = bus.Close() // Nothing was written that could be lost.
	}
}
