package sensor

import (
	"cmp"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// maxDisplays bounds the connections, should a user run many nested compositors.
const maxDisplays = 16

// errUseless is the answer of a display that will never know the idle time.
var errUseless = errors.New("the display does not see all input")

// display is a connection to a Wayland compositor or an X server.
type display interface {
	idle() (time.Duration, error)
	close()
}

// findDisplays connects to those of this user's displays that are new. A service may have started
// before any of them, so its own environment is only one place to look.
func (in *inputs) findDisplays() {
	// Desktops tell the user's systemd where they are. Without one, this stays empty.
	var managers []string
	_ = in.user.Property("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", "Environment", &managers)

	var xDisplays, authorities []string
	for _, environment := range [][]string{in.environment, managers} {
		socket := lookUp(environment, "WAYLAND_DISPLAY")
		if socket != "" && !filepath.IsAbs(socket) {
			socket = filepath.Join(in.runtimeDir, socket)
		}
		// Beside a compositor, DISPLAY is Xwayland's, and merely connecting may start that.
		if !in.connect(socket, in.openWayland) {
			xDisplays = append(xDisplays, lookUp(environment, "DISPLAY"))
		}
		authorities = append(authorities, lookUp(environment, "XAUTHORITY"))
	}
	entries, _ := os.ReadDir(in.runtimeDir) // There is none before the first login.
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "wayland-") && entry.Type() == os.ModeSocket {
			in.connect(filepath.Join(in.runtimeDir, entry.Name()), in.openWayland)
		}
	}

	for _, s := range in.sessions {
		if s.UID == os.Getuid() {
			xDisplays = append(xDisplays, s.Display)
		}
	}
	authorities = append(authorities, filepath.Join(in.runtimeDir, "gdm", "Xauthority"),
		filepath.Join(cmp.Or(lookUp(in.environment, "HOME"), "/"), ".Xauthority"))
	for _, name := range xDisplays {
		if number := localDisplay(name); number != "" {
			in.connect("/tmp/.X11-unix/X"+number, func(path string) (display, error) {
				return openX11(path, cookies(authorities, number), in.patience)
			})
		}
	}
}

func (in *inputs) openWayland(path string) (display, error) { return openWayland(path, in.patience) }

// connect opens the display at a socket unless it is known, and reports whether a server is there.
func (in *inputs) connect(path string, open func(string) (display, error)) bool {
	if in.displays == nil {
		in.displays, in.useless = map[string]display{}, map[string]os.FileInfo{}
	}
	socket, err := os.Stat(path)
	if err != nil {
		return false
	}
	known := in.useless[path]
	if in.displays[path] != nil || len(in.displays) >= maxDisplays ||
		known != nil && os.SameFile(known, socket) && known.ModTime().Equal(socket.ModTime()) {
		return true
	}
	d, err := open(path)
	switch {
	case err == nil:
		in.displays[path] = d
	case errors.Is(err, errUseless):
		in.useless[path] = socket
	default:
		return errors.Is(err, os.ErrDeadlineExceeded)
	}
	return true
}

func lookUp(environment []string, name string) string {
	for _, entry := range environment {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// localDisplay returns the number in a name such as ":0.0". A display that is forwarded has a host, and gives "".
func localDisplay(name string) string {
	host, rest, _ := strings.Cut(name, ":")
	number, _, _ := strings.Cut(rest, ".")
	if host != "" && host != "unix" || strings.Trim(number, "0123456789") != "" {
		return ""
	}
	return number
}

// link is a socket on which no exchange takes longer than patience.
type link struct {
	conn     net.Conn
	patience time.Duration
}

func dial(path string, patience time.Duration) (link, error) {
	conn, err := net.DialTimeout("unix", path, patience)
	return link{conn, patience}, err
}

// send begins an exchange.
func (l link) send(request []byte) error {
	if err := l.conn.SetDeadline(time.Now().Add(l.patience)); err != nil {
		return err
	}
	_, err := l.conn.Write(request)
	return err
}

func (l link) close() { _ = l.conn.Close() }

// padded adds the zeros that both protocols want, up to a multiple of four bytes.
func padded(data []byte) []byte { return append(data, make([]byte, -len(data)&3)...) }
