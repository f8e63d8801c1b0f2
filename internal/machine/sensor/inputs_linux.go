package sensor

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/internal/machine/desktop"
)

const (
	// longIdle stands for a time that is long enough by any rule.
	longIdle = 24 * time.Hour
	// searchEvery is how soon a login, or a display that has started, is noticed.
	searchEvery = 10 * time.Second
	// remember is how long use still counts once nothing answers, as when a compositor restarts.
	remember = 3 * searchEvery
)

// inputs finds and reads all that knows of a keyboard: this user's desktop and displays, and everyone's sessions.
type inputs struct {
	user, system        *desktop.Bus
	patience            time.Duration
	environment         []string
	runtimeDir, devices string

	searched time.Time
	monitor  *monitor
	// displays are by the path of their socket. So are the useless ones, which are left alone until it is replaced.
	displays map[string]display
	useless  map[string]os.FileInfo
	// sessions mean something only if logind has answered.
	sessions []desktop.Session
	logind   bool
	used     time.Time
}

// monitor is a service on the user's bus, with a method that gives the idle time in milliseconds.
type monitor struct {
	name   string
	path   dbus.ObjectPath
	method string
}

const screenSaver = "org.freedesktop.ScreenSaver"

var monitors = []monitor{
	{"org.gnome.Mutter.IdleMonitor", "/org/gnome/Mutter/IdleMonitor/Core", "GetIdletime"},
	{"org.cinnamon.Muffin.IdleMonitor", "/org/cinnamon/Muffin/IdleMonitor/Core", "GetIdletime"},
	{screenSaver, "/ScreenSaver", "GetSessionIdleTime"},
}

func (m *monitor) idle(bus *desktop.Bus) (time.Duration, error) {
	var idle uint64
	err := bus.Call(m.name, m.path, m.name+"."+m.method, &idle)
	return time.Duration(min(idle, uint64(longIdle.Milliseconds()))) * time.Millisecond, err
}

// lastUsed returns the time of the latest input anywhere.
func (in *inputs) lastUsed() (time.Time, error) {
	if time.Since(in.searched) >= searchEvery {
		in.search()
	}
	own, others, blind := in.ownIdle(), []time.Duration(nil), false
	if in.logind {
		others, blind = in.sessionsIdle(len(own) > 0)
	}
	all := slices.Concat(own, others)
	if len(all) > 0 {
		// Somebody whom we cannot see may have been there since, so only recent use says anything.
		if idle := slices.Min(all); !blind || idle < remember {
			in.used = time.Now().Add(-idle)
			return in.used, nil
		}
	}
	if time.Since(in.used) < remember {
		return in.used, nil
	}
	return time.Time{}, errNoMonitor
}

func (in *inputs) search() {
	var err error
	in.sessions, err = desktop.Sessions(in.system)
	in.logind, in.monitor = err == nil, nil
	in.findDisplays()
	for i := range monitors {
		// Screen savers do not agree on the unit, so a display knows better.
		if monitors[i].name == screenSaver && len(in.displays) > 0 {
			break
		}
		if _, err = monitors[i].idle(in.user); err == nil {
			in.monitor = &monitors[i]
		}
		// Only an error that the bus sent shows that it is worth asking again.
		if _, refused := errors.AsType[dbus.Error](err); !refused {
			break
		}
	}
	in.searched = time.Now()
}

// ownIdle asks this user's desktop and displays. One that fails is dropped until the next search.
func (in *inputs) ownIdle() (times []time.Duration) {
	if in.monitor != nil {
		if idle, err := in.monitor.idle(in.user); err == nil {
			times = append(times, idle)
		} else {
			in.monitor, in.searched = nil, time.Time{}
		}
	}
	for path, d := range in.displays {
		if idle, err := d.idle(); err == nil {
			times = append(times, idle)
		} else {
			d.close()
			delete(in.displays, path)
			in.searched = time.Time{}
		}
	}
	return times
}

// sessionsIdle reads the sessions that ownIdle does not cover, and reports whether one on a screen tells nothing.
func (in *inputs) sessionsIdle(seesOwn bool) (times []time.Duration, blind bool) {
	// With nobody logged in, nobody is at work.
	times = append(times, longIdle)
	for _, s := range in.sessions {
		if !s.Graphical {
			// The kernel marks a console as read when a key reaches a program.
			var tty unix.Stat_t
			if s.TTY != "" && unix.Stat(filepath.Join(in.devices, s.TTY), &tty) == nil {
				times = append(times, time.Since(time.Unix(tty.Atim.Unix())).Abs())
			}
			continue
		}
		if seesOwn && s.UID == os.Getuid() {
			continue
		}
		switch person, err := s.Refresh(in.system); {
		case err != nil:
			in.searched, blind = time.Time{}, true
		case !person || !s.Active || s.Idle || s.Locked:
		case s.TellsIdle:
			times = append(times, 0)
		default:
			blind = true
		}
	}
	return times, blind
}

func (in *inputs) close() {
	in.user.Close()
	in.system.Close()
	for _, d := range in.displays {
		d.close()
	}
	clear(in.displays)
}
