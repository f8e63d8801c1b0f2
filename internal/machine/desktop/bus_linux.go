package desktop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/godbus/dbus/v5"
)

// Patience is how long a service or a display may take to answer.
const Patience = time.Second

// Bus is a connection that is made when it is needed, and again if it is lost. It serves one goroutine.
type Bus struct {
	Address  string
	Patience time.Duration
	conn     *dbus.Conn
}

// RuntimeDir is the folder that holds the sockets of this user's sessions.
func RuntimeDir() string {
	return cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprintf("/run/user/%d", os.Getuid()))
}

// UserBus returns the bus of this user's desktop.
func UserBus() *Bus {
	usual := "unix:path=" + dbus.EscapeBusAddressValue(RuntimeDir()+"/bus")
	return &Bus{Address: cmp.Or(os.Getenv("DBUS_SESSION_BUS_ADDRESS"), usual), Patience: Patience}
}

// SystemBus returns the bus on which logind is.
func SystemBus() *Bus {
	return &Bus{Address: cmp.Or(os.Getenv("DBUS_SYSTEM_BUS_ADDRESS"), "unix:path=/run/dbus/system_bus_socket"), Patience: Patience}
}

// Call calls a method, which is named with its interface, and stores its one result.
func (b *Bus) Call(service string, path dbus.ObjectPath, method string, result any, args ...any) error {
	ctx, cancel := context.WithTimeout(context.Background(), b.Patience)
	defer cancel()
	fresh := b.conn == nil || !b.conn.Connected()
	if fresh {
		var err error
		if b.conn, err = dbus.Dial(b.Address); err != nil {
			return err
		}
	}
	conn := b.conn
	// The greeting and writes take no context, and closing ends them.
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if fresh {
		err := conn.Auth(nil)
		if err == nil {
			err = conn.Hello()
		}
		if err != nil {
			return errors.Join(err, conn.Close())
		}
	}
	return conn.Object(service, path).CallWithContext(ctx, method, dbus.FlagNoAutoStart, args...).Store(result)
}

// Property reads one property of an interface.
func (b *Bus) Property(service string, path dbus.ObjectPath, face, name string, result any) error {
	return b.Call(service, path, "org.freedesktop.DBus.Properties.Get", result, face, name)
}

// Link names this connection and the process behind a service. It changes when either is replaced.
func (b *Bus) Link(service string) (string, error) {
	var owner string
	if err := b.Call("org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus.GetNameOwner", &owner, service); err != nil {
		return "", err
	}
	return fmt.Sprintf("%p %s", b.conn, owner), nil
}

// Close hangs up. The next call connects again.
func (b *Bus) Close() {
	if b.conn != nil {
		_ = b.conn.Close() // Nothing was written that could be lost.
	}
}
