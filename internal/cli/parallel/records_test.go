package parallel

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestBlocksMakeUpTheInputHoweverItArrives(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	name := filepath.Join(t.TempDir(), "input")
	for range 500 {
		input := make([]byte, random.IntN(200))
		for i := range input {
			input[i] = "ab>\n"[random.IntN(4)]
		}
		r := Records{Start: []string{"", ">"}[random.IntN(2)], End: []string{"", "\n", "b\n"}[random.IntN(3)], Size: 1 + random.Int64N(40), Count: random.IntN(3)}
		blocksOf := func(cut func(func(io.Reader) error) error) (blocks []string) {
			if err := cut(func(block io.Reader) error {
				text, err := io.ReadAll(block)
				blocks = append(blocks, string(text))
				return err
			}); err != nil || strings.Join(blocks, "") != string(input) {
				t.Fatalf("%+v cut %q into %q: %v", r, input, blocks, err)
			}
			for i := 1; i < len(blocks); i++ {
				if !strings.HasSuffix(blocks[i-1], r.End) || !strings.HasPrefix(blocks[i], r.Start) {
					t.Fatalf("%+v cut within a record: %q", r, blocks)
				}
			}
			return blocks
		}
		whole := blocksOf(func(use func(io.Reader) error) error { return r.Cut(bytes.NewReader(input), use) })
		slow := blocksOf(func(use func(io.Reader) error) error { return r.Cut(iotest.OneByteReader(bytes.NewReader(input)), use) })
		if !slices.Equal(whole, slow) {
			t.Fatalf("%+v gave %q, and from a slow writer %q", r, whole, slow)
		}
		if err := os.WriteFile(name, input, 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := os.Open(name)
		if err != nil {
			t.Fatal(err)
		}
		blocksOf(func(use func(io.Reader) error) error { return r.CutFile(file, int64(len(input)), use) })
		_ = file.Close()
	}
}
