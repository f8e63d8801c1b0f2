// Package home keeps a peer's state folder: its lock, its identity and the
// small versioned files that outlive a run.
package home

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/adrg/xdg"
	"github.com/gofrs/flock"
	"github.com/libp2p/go-libp2p/core/crypto"
)

const (
	identityFile = "identity"
	// layoutVersion is stored with the identity and stands for the whole folder.
	layoutVersion = 1
)

// ErrLocked means that another peer has the folder open.
var ErrLocked = errors.New("another peer is running in this home folder")

// Home is a state folder that only this peer uses until [Home.Close].
type Home struct {
	dir  string
	lock *flock.Flock
	key  crypto.PrivKey
}

// Default returns the home in the user's standard data folder.
func Default() string {
	return filepath.Join(xdg.DataHome, "moyai")
}

// Open locks dir, or [Default] if dir is empty. The first time, it creates
// the folder and the peer's identity.
func Open(dir string) (*Home, error) { return OpenAs(dir, nil) }

// OpenAs is [Open] for a peer that has an Ed25519 key already, unless that is
// nil. A new home stores the key, and one that holds another is refused.
func OpenAs(dir string, key crypto.PrivKey) (*Home, error) {
	if dir == "" {
		dir = Default()
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the home folder: %w; choose another with --home", err)
	}
	h := &Home{dir: dir, lock: flock.New(filepath.Join(dir, "lock"))}
	if locked, err := h.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("cannot lock the home folder: %w; choose another with --home", err)
	} else if !locked {
		return nil, fmt.Errorf("%s: %w", dir, ErrLocked)
	}
	if h.key, err = identity(dir, key); err == nil && key != nil && !key.Equals(h.key) {
		err = fmt.Errorf("%s belongs to another identity than the host's: build the host with the same key as before, or use another home folder", dir)
	}
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// identity returns the stored key. If there is none it stores key, or a new one.
func identity(dir string, key crypto.PrivKey) (crypto.PrivKey, error) {
	raw, found, err := Load[[]byte](dir, identityFile, layoutVersion)
	// A key holds its seed, and then the public half that follows from it.
	if found && (len(raw) != ed25519.PrivateKeySize || !bytes.Equal(raw, ed25519.NewKeyFromSeed(raw[:ed25519.SeedSize]))) {
		err = Damaged(filepath.Join(dir, identityFile), errors.New("it holds no valid key"))
	}
	switch {
	case errors.Is(err, ErrDamaged):
		return nil, fmt.Errorf("%w: restore it from a backup, or move %s away and join the network again with a new invite", err, dir)
	case err != nil:
		return nil, err
	case found:
		return crypto.UnmarshalEd25519PrivateKey(raw)
	}
	// The folder may have been made by hand, open to others.
	if err := os.Chmod(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the home folder private: %w; choose another with --home", err)
	}
	if key == nil {
		if key, _, err = crypto.GenerateEd25519Key(rand.Reader); err != nil {
			return nil, err
		}
	}
	if raw, err = key.Raw(); err != nil {
		return nil, err
	}
	return key, Save(dir, identityFile, layoutVersion, raw)
}

// Close releases the lock.
func (h *Home) Close() error { return h.lock.Unlock() }

// Dir returns the folder's absolute path.
func (h *Home) Dir() string { return h.dir }

// Key returns the peer's Ed25519 identity.
func (h *Home) Key() crypto.PrivKey { return h.key }

// Path names something inside the folder.
func (h *Home) Path(elem ...string) string {
	return filepath.Join(append([]string{h.dir}, elem...)...)
}

// Folder returns the path of a private sub-folder, which it creates if need be.
func (h *Home) Folder(name string) (string, error) {
	path := h.Path(name)
	return path, os.MkdirAll(path, 0o700)
}
