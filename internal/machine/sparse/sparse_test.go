package sparse

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestWritingAndCopyingKeepTheContent(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	for range 200 {
		var content []byte
		for range random.IntN(6) {
			content = append(content, bytes.Repeat([]byte{byte(random.IntN(2))}, random.IntN(4)*block+random.IntN(2)*random.IntN(block))...)
		}
		written, err := os.Create(filepath.Join(dir, "written"))
		w := &Writer{File: written}
		for part := range slices.Chunk(content, 1+random.IntN(5*block)) {
			_, failed := w.Write(part)
			err = errors.Join(err, failed)
		}
		err = errors.Join(err, w.Close())
		from, openErr := os.Open(written.Name())
		to, createErr := os.Create(filepath.Join(dir, "copied"))
		if err := errors.Join(err, openErr, createErr, Copy(t.Context(), to, from, int64(len(content))), to.Close(), from.Close()); err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{from.Name(), to.Name()} {
			if got, err := os.ReadFile(name); err != nil || !bytes.Equal(got, content) {
				t.Fatalf("%s has %d bytes that differ from the %d given: %v", name, len(got), len(content), err)
			}
		}
	}
}
