package sensor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"time"
)

const (
	cookieKind = "MIT-MAGIC-COOKIE-1"
	// maxReply is far more than any answer to our requests needs.
	maxReply = 1 << 20
)

var (
	xOrder     = binary.LittleEndian
	errRefused = errors.New("the X server accepts none of the user's cookies")
	errNotX11  = errors.New("the X server's answer makes no sense")
)

// x11 speaks the few messages of X11 that its screen saver extension needs.
type x11 struct {
	link
	root  uint32
	saver byte
}

func openX11(path string, cookies [][]byte, patience time.Duration) (display, error) {
	// Many servers let their own user in with none.
	for _, cookie := range append(cookies, nil) {
		l, err := dial(path, patience)
		if err != nil {
			return nil, err
		}
		x := &x11{link: l}
		if err = x.greet(cookie); err == nil {
			err = x.findSaver()
		}
		if err == nil {
			return x, nil
		}
		x.close()
		if !errors.Is(err, errRefused) {
			return nil, err
		}
	}
	return nil, errRefused
}

func (x *x11) greet(cookie []byte) error {
	var kind []byte
	if cookie != nil {
		kind = []byte(cookieKind)
	}
	const version = 11
	hello := xOrder.AppendUint16([]byte{'l', 0, version, 0, 0, 0, byte(len(kind)), 0}, uint16(len(cookie)))
	if err := x.send(slices.Concat(padded(hello), padded(kind), padded(cookie))); err != nil {
		return err
	}
	header, err := x.read(8)
	if err != nil {
		return err
	}
	if header[0] != 1 {
		return errRefused
	}
	setup, err := x.read(4 * int(xOrder.Uint16(header[6:])))
	if err != nil {
		return err
	}
	// The first screen's root window comes after a fixed part, the vendor's name and the pixel formats.
	const fixed = 32
	if len(setup) < fixed {
		return errNotX11
	}
	screen := fixed + (int(xOrder.Uint16(setup[16:]))+3)&^3 + 8*int(setup[21])
	if len(setup) < screen+4 {
		return errNotX11
	}
	x.root = xOrder.Uint32(setup[screen:])
	return nil
}

// findSaver fails under Xwayland, which sees only the input that goes to X programs.
func (x *x11) findSaver() error {
	saver, err1 := x.extension("MIT-SCREEN-SAVER")
	xwayland, err2 := x.extension("XWAYLAND")
	input, err3 := x.extension("XInputExtension")
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	if x.saver = saver; saver == 0 || xwayland != 0 {
		return errUseless
	}
	if input == 0 {
		return nil
	}
	// Older releases show themselves only in the names of their devices.
	const listInputDevices = 2
	devices, err := x.ask(input, listInputDevices, nil)
	if bytes.Contains(devices, []byte("xwayland-")) {
		return errUseless
	}
	return err
}

// extension returns the code of an extension's requests, or 0 if the server lacks it.
func (x *x11) extension(name string) (byte, error) {
	const queryExtension = 98
	reply, err := x.ask(queryExtension, 0, padded(append([]byte{byte(len(name)), 0, 0, 0}, name...)))
	if err != nil || reply[8] == 0 {
		return 0, err
	}
	return reply[9], nil
}

func (x *x11) idle() (time.Duration, error) {
	const queryInfo = 1
	reply, err := x.ask(x.saver, queryInfo, xOrder.AppendUint32(nil, x.root))
	if err != nil {
		return 0, err
	}
	return time.Duration(xOrder.Uint32(reply[16:])) * time.Millisecond, nil
}

// ask returns the reply to a request, which has at least 32 bytes.
func (x *x11) ask(major, minor byte, args []byte) ([]byte, error) {
	if err := x.send(append(xOrder.AppendUint16([]byte{major, minor}, uint16(1+len(args)/4)), args...)); err != nil {
		return nil, err
	}
	const failure, success = 0, 1
	for {
		// Some events come unasked, as when the keyboard's layout changes.
		packet, err := x.read(32)
		switch {
		case err != nil:
			return nil, err
		case packet[0] == failure || packet[0] == success && xOrder.Uint32(packet[4:]) > maxReply/4:
			return nil, errNotX11
		case packet[0] == success:
			rest, err := x.read(4 * int(xOrder.Uint32(packet[4:])))
			return append(packet, rest...), err
		}
	}
}

func (x *x11) read(size int) ([]byte, error) {
	data := make([]byte, size)
	_, err := io.ReadFull(x.conn, data)
	return data, err
}

// cookies returns what some Xauthority files hold for a local display. The host's
// name is not compared, since a laptop's may change with its network.
func cookies(files []string, display string) (found [][]byte) {
	const local, anyHost, maxCookies = 256, 65535, 8
	for _, name := range files {
		data, _ := os.ReadFile(name) // Most of the usual places are empty.
		for len(data) >= 2 && len(found) < maxCookies {
			family := binary.BigEndian.Uint16(data)
			data = data[2:]
			var fields [4][]byte
			for i := range fields {
				if len(data) < 2 || len(data)-2 < int(binary.BigEndian.Uint16(data)) {
					data = nil
					break
				}
				end := 2 + int(binary.BigEndian.Uint16(data))
				fields[i], data = data[2:end:end], data[end:]
			}
			number, kind, cookie := string(fields[1]), string(fields[2]), fields[3]
			if (family == local || family == anyHost) && (number == display || number == "") && kind == cookieKind && cookie != nil {
				found = append(found, cookie)
			}
		}
	}
	return found
}
