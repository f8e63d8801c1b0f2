package control

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

var (
	// ErrNoDaemon means that no daemon runs or starts in a home.
	ErrNoDaemon = errors.New("no daemon is running")
	// ErrDaemonRunning means that a home has a daemon already.
	ErrDaemonRunning = errors.New("a daemon is already running")
	// ErrDaemonStopped means that the daemon went away during a call.
	ErrDaemonStopped = errors.New("the daemon has stopped")
)

const (
	// maxSocketPath is the shortest limit among the supported systems.
	maxSocketPath = 103
	pollInterval  = 10 * time.Millisecond
)

// folder is where a daemon and its clients meet, inside the home.
type folder string

func folderOf(home string) folder { return folder(filepath.Join(home, "control")) }

// lock is held from a daemon's first moment to its last.
func (f folder) lock() *flock.Flock { return flock.New(filepath.Join(string(f), "lock")) }

// endpointFile exists while the daemon answers.
func (f folder) endpointFile() string { return filepath.Join(string(f), "endpoint") }

// endpoint tells a client how to reach the daemon.
type endpoint struct {
	Version int    `cbor:"1,keyasint"`
	Socket  string `cbor:"2,keyasint"`
	// Secret shows that a client can read the home. File modes alone would not
	// keep out tasks: they run as the same user, and Landlock on older kernels
	// lets them connect to any socket.
	Secret string `cbor:"3,keyasint"`
}

func (e endpoint) dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", e.Socket)
}

// answering returns the endpoint of a daemon that takes calls just now.
func (f folder) answering(ctx context.Context) (endpoint, bool) {
	data, err := os.ReadFile(f.endpointFile())
	if err != nil {
		return endpoint{}, false
	}
	e, err := wire.Unmarshal[endpoint](data)
	if err != nil {
		return endpoint{}, false
	}
	conn, err := e.dial(ctx)
	if err != nil {
		return endpoint{}, false
	}
	conn.Close()
	return e, true
}

// Claimed reports whether a daemon is starting, running or stopping in a home.
func Claimed(home string) (bool, error) {
	lock := folderOf(home).lock()
	defer lock.Close()
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return !free && err == nil, err
}

// Dial connects to the daemon of a home. It waits for one that is starting,
// and returns [ErrNoDaemon] at once if there is none.
func Dial(ctx context.Context, home string) (*Client, error) {
	for {
		if claimed, err := Claimed(home); err != nil {
			return nil, err
		} else if !claimed {
			return nil, ErrNoDaemon
		}
		if e, ok := folderOf(home).answering(ctx); ok {
			if e.Version != version {
				return nil, fmt.Errorf("the daemon speaks version %d of the control protocol, and this command version %d\n"+
					"  install peer and submit from one release, and restart the daemon", e.Version, version)
			}
			return &Client{dial: e.dial, secret: e.Secret}, nil
		}
		if err := Pause(ctx); err != nil {
			return nil, err
		}
	}
}

// Pause waits between two looks at a home that another process holds.
func Pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pollInterval):
		return nil
	}
}

// Claim is the right to be the daemon of a home. While it is held, commands
// wait for the daemon instead of starting a peer of their own.
type Claim struct {
	folder folder
	lock   *flock.Flock
}

// NewClaim claims a home. It waits for a daemon that is stopping, and returns
// [ErrDaemonRunning] if one answers.
func NewClaim(ctx context.Context, home string) (*Claim, error) {
	f := folderOf(home)
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return nil, err
	}
	if err := makePrivate(string(f)); err != nil {
		return nil, fmt.Errorf("keep other users out of %s: %w", f, err)
	}
	lock := f.lock()
	for {
		if locked, err := lock.TryLock(); err != nil {
			return nil, err
		} else if locked {
			// A daemon that was killed leaves its endpoint behind.
			_ = os.Remove(f.endpointFile())
			return &Claim{folder: f, lock: lock}, nil
		}
		if _, ok := f.answering(ctx); ok {
			return nil, ErrDaemonRunning
		}
		if err := Pause(ctx); err != nil {
			return nil, err
		}
	}
}

// Close gives the claim up.
func (c *Claim) Close() error { return c.lock.Close() }

// listener is the daemon's socket. Closing it withdraws the endpoint.
type listener struct {
	net.Listener
	secret string
	// litter is what to remove on closing.
	litter []string
}

func (c *Claim) listen() (_ *listener, err error) {
	l := &listener{secret: rand.Text(), litter: []string{c.folder.endpointFile()}}
	defer func() {
		if err != nil {
			l.Close()
		}
	}()
	socket := filepath.Join(string(c.folder), "socket")
	if len(socket) > maxSocketPath {
		dir, err := os.MkdirTemp("", "moyai-")
		if err != nil {
			return nil, err
		}
		l.litter = append(l.litter, dir)
		if err := makePrivate(dir); err != nil {
			return nil, err
		}
		socket = filepath.Join(dir, "socket")
	}
	_ = os.Remove(socket)
	if l.Listener, err = net.Listen("unix", socket); err != nil {
		return nil, err
	}
	// A client that reads half of this file tries again.
	e := endpoint{Version: version, Socket: socket, Secret: l.secret}
	if err := os.WriteFile(c.folder.endpointFile(), wire.Marshal(e), 0o600); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *listener) Close() (err error) {
	if l.Listener != nil {
		err = l.Listener.Close()
	}
	for _, path := range l.litter {
		_ = os.Remove(path)
	}
	return err
}
