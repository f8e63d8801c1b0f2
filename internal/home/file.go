package home

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/fxamacker/cbor/v2"
	"github.com/natefinch/atomic"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

type versioned[T any] struct {
	Version int `cbor:"1,keyasint"`
	Value   T   `cbor:"2,keyasint"`
}

// Save replaces a file in dir, whole or not at all, even across a power cut. Only the owner can read it.
func Save[T any](dir, name string, version int, value T) error {
	path := filepath.Join(dir, name)
	if err := atomic.WriteFile(path, bytes.NewReader(wire.MarshalChecked(versioned[T]{version, value}))); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	syncFolder(dir)
	return nil
}

// Load reads what [Save] wrote, and refuses a version above the given one.
// It changes nothing, and is safe without the home's lock.
func Load[T any](dir, name string, version int) (none T, found bool, err error) {
	path := filepath.Join(dir, name)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return none, false, nil
	} else if err != nil {
		return none, false, err
	}
	// The version comes first, since a later format may be checked in another way.
	if file, err := wire.Unmarshal[versioned[cbor.RawMessage]](data); err == nil && file.Version > version {
		return none, false, fmt.Errorf("%s has format %d, and this release reads up to %d: upgrade Moyai, or use another home folder",
			path, file.Version, version)
	}
	file, err := wire.UnmarshalChecked[versioned[cbor.RawMessage]](data)
	if len(data) == 0 {
		err = errors.New("it is empty")
	} else if err == nil && file.Version < 1 {
		err = errors.New("it has no version")
	}
	if err != nil {
		return none, false, Damaged(path, err)
	}
	value, err := wire.Unmarshal[T](file.Value)
	if err != nil {
		return none, false, Damaged(path, err)
	}
	return value, true, nil
}

// LoadHints is [Load] for what a peer can learn again. It gives the zero value for a file that is
// damaged, which it sets aside, or that cannot be read. Only a later format is an error.
func LoadHints[T any](dir, name string, version int, logger *slog.Logger) (T, error) {
	value, _, err := Load[T](dir, name, version)
	_, unreadable := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, ErrDamaged):
		err = SetAside(filepath.Join(dir, name), logger, err, "the peer will learn again what it held")
	case !unreadable:
		return value, err
	}
	if err != nil {
		logger.Warn("starting without "+name, "error", err)
	}
	return value, nil
}
