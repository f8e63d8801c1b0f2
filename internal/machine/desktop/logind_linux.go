package desktop

import (
	"strings"

	"github.com/godbus/dbus/v5"
)

// The names under which logind is on the system bus.
const (
	Logind        = "org.freedesktop.login1"
	LogindPath    = "/org/freedesktop/login1"
	LogindManager = Logind + ".Manager"
)

// Session is a person's login at one of this machine's own screens.
type Session struct {
	Path dbus.ObjectPath
	UID  int
	// Graphical is false for a text console, which TTY then names. Display is set only under X11.
	Graphical    bool
	TTY, Display string
	// Active is false while its screen shows another session.
	Active, Locked bool
	// Idle is the desktop's own verdict. Some never give one, and TellsIdle is false until it has.
	Idle, TellsIdle bool
}

// Sessions asks logind for them. A login screen is none, nor is a login over the network.
func Sessions(system *Bus) ([]Session, error) {
	var listed []struct {
		ID         string
		UID        uint32
		User, Seat string
		Path       dbus.ObjectPath
	}
	if err := system.Call(Logind, LogindPath, LogindManager+".ListSessions", &listed); err != nil {
		return nil, err
	}
	var sessions []Session
	for _, entry := range listed {
		if entry.Seat == "" {
			continue
		}
		session := Session{Path: entry.Path, UID: int(entry.UID)}
		person, err := session.Refresh(system)
		if err != nil {
			return nil, err
		}
		if person {
			sessions = append(sessions, session)
		}
	}
	return sessions, nil
}

// Refresh reads the session again, and reports whether a person is still logged in to it.
func (s *Session) Refresh(system *Bus) (bool, error) {
	var all map[string]dbus.Variant
	if err := system.Call(Logind, s.Path, "org.freedesktop.DBus.Properties.GetAll", &all, Logind+".Session"); err != nil {
		return false, err
	}
	kind := property[string](all, "Type")
	s.Graphical = kind == "x11" || kind == "wayland" || kind == "mir"
	s.TTY, s.Display = property[string](all, "TTY"), property[string](all, "Display")
	s.Active, s.Locked = property[bool](all, "Active"), property[bool](all, "LockedHint")
	s.Idle = property[bool](all, "IdleHint")
	s.TellsIdle = s.Idle || property[uint64](all, "IdleSinceHint") != 0
	// A session is closing for as long as a program outlives the logout.
	return strings.HasPrefix(property[string](all, "Class"), "user") && property[string](all, "State") != "closing", nil
}

func property[T any](all map[string]dbus.Variant, name string) T {
	value, _ := all[name].Value().(T)
	return value
}
