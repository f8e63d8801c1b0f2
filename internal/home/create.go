package home

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// Create is [Save] for a file outside the home, which must not exist yet.
func Create[T any](path string, version int, value T) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(wire.MarshalChecked(versioned[T]{version, value}))
	if err := cmp.Or(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(path) // the first error says more
		return err
	}
	syncFolder(filepath.Dir(path))
	return nil
}
