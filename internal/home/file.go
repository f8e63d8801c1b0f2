package home

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fxamacker/cbor/v2"
	"github.com/natefinch/atomic"

	"github.com/moyai-net/moyai/internal/wire"
)

type versioned[T any] struct {
	Version int `cbor:"1,keyasint"`
	Value   T   `cbor:"2,keyasint"`
}

// Save replaces a file in dir, whole or not at all. Only the owner can read it.
func Save[T any](dir, name string, version int, value T) error {
	path := filepath.Join(dir, name)
	if err := atomic.WriteFile(path, bytes.NewReader(wire.Marshal(versioned[T]{version, value}))); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// Load reads what [Save] wrote, and refuses a version above the given one.
// It is safe without the home's lock.
func Load[T any](dir, name string, version int) (value T, found bool, err error) {
	path := filepath.Join(dir, name)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, false, nil
	} else if err != nil {
		return value, false, err
	}
	file, err := wire.Unmarshal[versioned[cbor.RawMessage]](data)
	if err != nil {
		return value, false, damaged(path, err)
	}
	if file.Version > version {
		return value, false, fmt.Errorf("%s has format %d, and this release reads up to %d: upgrade Moyai, or use another home folder",
			path, file.Version, version)
	}
	if value, err = wire.Unmarshal[T](file.Value); err != nil {
		return value, false, damaged(path, err)
	}
	return value, true, nil
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is damaged (%w): restore it from a backup, or use another home folder", path, cause)
}
