// Package golden holds tests to the bytes that earlier releases sent, signed and stored.
//
// A package keeps them in testdata/golden, in one txtar file for each release and one section
// for each sample. Nothing rewrites these files. A sample that none of them has fails its test,
// which prints the section to add to the file of the coming release.
package golden

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// Text checks something that must stay as it is: a digest, a protocol's name, the values of constants.
func Text(t *testing.T, name string, values ...any) {
	t.Helper()
	got := fmt.Sprintln(values...)
	for _, want := range sections(t, name, func() string { return got }) {
		compare(t, name, got, want)
	}
}

// Bytes returns what the oldest release that has the sample got from create.
func Bytes(t *testing.T, name string, create func() []byte) []byte {
	t.Helper()
	data, _ := parse(t, sections(t, name, func() string { return format(create(), "") })[0])
	return data
}

// Message checks that a sample with every field set still decodes to the same fields, and that
// these encode to it again. T may have gained fields since. It returns the oldest sample.
func Message[T any](t *testing.T, name string) T {
	t.Helper()
	same := func(data []byte) ([]byte, error) { return data, nil }
	return check[T](t, name, wire.Marshal[T], same)
}

// Signed is [Message] for a statement under a signature, which must still verify.
func Signed[T wire.Statement](t *testing.T, name string) T {
	t.Helper()
	key, _ := Identity(1)
	sign := func(statement T) []byte { return wire.Marshal(must(wire.Sign(key, statement))) }
	return check(t, name, sign, func(data []byte) ([]byte, error) {
		signed, err := wire.Unmarshal[wire.Signed[T]](data)
		if err == nil {
			_, err = signed.Open()
		}
		return signed.Body, err
	})
}

// Identity returns the same key for the same number. It guards nothing.
func Identity(number byte) (crypto.PrivKey, peer.ID) {
	key := must(crypto.UnmarshalEd25519PrivateKey(ed25519.NewKeyFromSeed(bytes.Repeat([]byte{number}, ed25519.SeedSize))))
	return key, must(peer.IDFromPrivateKey(key))
}

// check takes wrap, which makes a sample's bytes, and unwrap, which finds the encoded T in them.
func check[T any](t *testing.T, name string, wrap func(T) []byte, unwrap func([]byte) ([]byte, error)) (oldest T) {
	t.Helper()
	create := func() string {
		value := filled[T]()
		return format(wrap(value), describe(&value))
	}
	for _, section := range slices.Backward(sections(t, name, create)) {
		data, fields := parse(t, section)
		body, err := unwrap(data)
		if err == nil {
			oldest, err = wire.Unmarshal[T](body)
		}
		if err != nil {
			t.Errorf("%s of an earlier release cannot be read: %v", name, err)
			continue
		}
		compare(t, name, describe(&oldest), fields)
		if at := lost(body, wire.Marshal(oldest)); at != "" {
			t.Errorf("%s no longer encodes as it did, at the keys %s", name, at)
		}
	}
	return oldest
}

// sections returns a sample as each release has it, oldest first.
func sections(t *testing.T, name string, create func() string) (found []string) {
	t.Helper()
	for _, path := range must(filepath.Glob("testdata/golden/*.txtar")) {
		for _, file := range must(txtar.ParseFile(path)).Files {
			if file.Name == name {
				found = append(found, strings.ReplaceAll(string(file.Data), "\r\n", "\n"))
			}
		}
	}
	if len(found) == 0 {
		found = []string{create()}
		t.Errorf("no file in testdata/golden has this sample; add it to that of the coming release:\n-- %s --\n%s", name, found[0])
	}
	return found
}

func compare(t *testing.T, name, got, want string) {
	t.Helper()
	if got == want {
		return
	}
	only := func(these, others string) string {
		shared := strings.Split(others, "\n")
		return strings.Join(slices.DeleteFunc(strings.Split(these, "\n"), func(line string) bool { return slices.Contains(shared, line) }), "\n")
	}
	t.Errorf("%s differs from that of an earlier release, which had\n%s\nand now there is\n%s", name, only(want, got), only(got, want))
}

// format writes bytes as lines of hex that start with "> ", and the fields after them.
func format(data []byte, fields string) string {
	var text strings.Builder
	for line := range slices.Chunk(data, 64) {
		fmt.Fprintf(&text, "> %x\n", line)
	}
	return text.String() + fields
}

func parse(t *testing.T, section string) (data []byte, fields string) {
	t.Helper()
	for line := range strings.Lines(section) {
		digits, ok := strings.CutPrefix(line, "> ")
		if !ok {
			fields += line
			continue
		}
		var err error
		if data, err = hex.AppendDecode(data, []byte(strings.TrimSpace(digits))); err != nil {
			t.Fatal(err)
		}
	}
	return data, fields
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
