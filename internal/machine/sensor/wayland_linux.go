package sensor

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"time"
)

const (
	// Wayland does not tell the idle time. It says when a seat has rested for a time that we choose, and when that ends.
	restAfter = time.Second

	// The objects that every connection has. The third is used for one round trip after another.
	wlDisplay, wlRegistry, wlCallback = 1, 2, 3

	// Compositors from before 2023 have only KDE's protocol, from which the standard one grew.
	idleNotify, kdeIdle = "ext_idle_notifier_v1", "org_kde_kwin_idle"
)

// wayland speaks the few messages of Wayland that idle notifications need.
type wayland struct {
	link
	events  *bufio.Reader
	queued  []byte
	lastID  uint32
	globals map[string]global
	// notifier is the object that makes notifications, once it is bound.
	notifier uint32
	seats    []*seat
	used     time.Time
}

// global is something that the compositor offers.
type global struct{ name, version uint32 }

type seat struct {
	name, notification uint32
	resting            bool
}

func openWayland(path string, patience time.Duration) (display, error) {
	l, err := dial(path, patience)
	if err != nil {
		return nil, err
	}
	w := &wayland{link: l, events: bufio.NewReader(l.conn), lastID: wlCallback, globals: map[string]global{}}
	const getRegistry = 1
	w.queue(wlDisplay, getRegistry, words(wlRegistry))
	if err = w.roundTrip(); err == nil && len(w.globals) == 0 {
		err = errUseless
	}
	if err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// idle counts from the connection at the longest, since nothing is known of the time before.
func (w *wayland) idle() (time.Duration, error) {
	for _, s := range w.seats {
		if s.notification == 0 {
			w.watch(s)
		}
	}
	if err := w.roundTrip(); err != nil {
		return 0, err
	}
	if w.used.IsZero() && len(w.seats) == 0 {
		return longIdle, nil
	}
	if slices.ContainsFunc(w.seats, func(s *seat) bool { return !s.resting }) {
		w.used = time.Now()
	}
	return time.Since(w.used), nil
}

func (w *wayland) watch(s *seat) {
	const getIdleTimeout, getIdleNotification, getInputIdleNotification = 0, 1, 2
	protocol := idleNotify
	if _, offered := w.globals[protocol]; !offered {
		protocol = kdeIdle
	}
	offer := w.globals[protocol]
	inputOnly := protocol == idleNotify && offer.version >= 2
	if offer.version = 1; inputOnly {
		offer.version = 2
	}
	if w.notifier == 0 {
		w.notifier = w.bind(protocol, offer)
	}
	object, timeout := w.bind("wl_seat", global{s.name, 1}), uint32(restAfter.Milliseconds())
	w.lastID++
	s.notification = w.lastID
	switch {
	case inputOnly: // The others take a video that keeps the screen on for input.
		w.queue(w.notifier, getInputIdleNotification, words(s.notification, timeout, object))
	case protocol == idleNotify:
		w.queue(w.notifier, getIdleNotification, words(s.notification, timeout, object))
	default:
		w.queue(w.notifier, getIdleTimeout, words(s.notification, object, timeout))
	}
}

func (w *wayland) bind(face string, g global) uint32 {
	const bind = 0
	w.lastID++
	w.queue(wlRegistry, bind, slices.Concat(words(g.name, uint32(len(face)+1)), padded([]byte(face+"\x00")), words(g.version, w.lastID)))
	return w.lastID
}

func (w *wayland) queue(object, request uint32, args []byte) {
	w.queued = slices.Concat(w.queued, words(object, uint32(8+len(args))<<16|request), args)
}

func words(values ...uint32) (encoded []byte) {
	for _, value := range values {
		encoded = binary.NativeEndian.AppendUint32(encoded, value)
	}
	return encoded
}

// roundTrip sends what is queued, and handles all events up to the answer. It so finds out if the compositor hangs.
func (w *wayland) roundTrip() error {
	const sync, failed, deleteID = 0, 0, 1
	w.queue(wlDisplay, sync, words(wlCallback))
	err := w.send(w.queued)
	w.queued = nil
	for err == nil {
		var m message
		switch m, err = readMessage(w.events); {
		case err != nil:
		case m.object == wlDisplay && m.code == failed:
			return errors.New("the compositor refused a request")
		case m.object == wlDisplay && m.code == deleteID && m.word(0) == wlCallback:
			return nil
		default:
			w.handle(m)
		}
	}
	return err
}

func (w *wayland) handle(m message) {
	const added, removed, idled = 0, 1, 0
	switch {
	case m.object == wlRegistry && m.code == added && len(m.args) > 12:
		switch face, _, _ := strings.Cut(string(m.args[8:]), "\x00"); face {
		case "wl_seat":
			w.seats = append(w.seats, &seat{name: m.word(0)})
		case idleNotify, kdeIdle:
			w.globals[face] = global{m.word(0), m.word(len(m.args)/4 - 1)}
		}
	case m.object == wlRegistry && m.code == removed:
		w.seats = slices.DeleteFunc(w.seats, func(s *seat) bool { return s.name == m.word(0) })
	}
	for _, s := range w.seats {
		if m.object == s.notification {
			// Events have no times, so one that has waited for us makes the input seem later than it was.
			s.resting, w.used = m.code == idled, time.Now().Add(-restAfter)
		}
	}
}

type message struct {
	object, code uint32
	args         []byte
}

func readMessage(from io.Reader) (message, error) {
	var header [2]uint32
	if err := binary.Read(from, binary.NativeEndian, &header); err != nil {
		return message{}, err
	}
	size := header[1] >> 16
	if size < 8 {
		return message{}, errors.New("this is no Wayland message")
	}
	m := message{header[0], header[1] & 0xffff, make([]byte, size-8)}
	_, err := io.ReadFull(from, m.args)
	return m, err
}

// word returns an argument, or 0 if the message is too short.
func (m message) word(i int) uint32 {
	if len(m.args) < 4*i+4 {
		return 0
	}
	return binary.NativeEndian.Uint32(m.args[4*i:])
}
