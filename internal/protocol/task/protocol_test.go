package task

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/testing/golden"
)

func TestDamagedMessagesAreRefusedOrUsable(t *testing.T) {
	t.Run("Announcement", func(t *testing.T) {
		damage(t, golden.Message[Announcement](t, "Call"), func(a Announcement) {
			if a.Warrants("stranger") {
				t.Errorf("%+v lets a stranger coordinate", a)
			}
		})
	})
	t.Run("Up", func(t *testing.T) {
		damage(t, golden.Message[Up](t, "Up"), func(up Up) {
			if up.Receipt == nil {
				return
			}
			if _, err := up.Receipt.Open(); err == nil {
				t.Errorf("%+v opens, though nobody signed it", up.Receipt)
			}
		})
	})
	t.Run("Down", func(t *testing.T) {
		damage(t, golden.Message[Down](t, "Down"), func(down Down) {
			if down.Assign != nil {
				KeyOf(down.Assign.Spec, Need{}) // it must not panic
			}
		})
	})
}

// damage checks that no truncation of a message decodes, and that whatever decodes
// after random changes can be passed on and read again. It gives each of those to use.
func damage[T any](t *testing.T, message T, use func(T)) {
	whole := wire.Marshal(message)
	for length := range whole {
		if _, err := wire.Unmarshal[T](whole[:length]); err == nil {
			t.Fatalf("its first %d bytes decode", length)
		}
	}
	random, decoded := rand.New(rand.NewPCG(1, 2)), 0
	for range 2000 {
		data := slices.Clone(whole)
		for range 1 + random.IntN(3) {
			data[random.IntN(len(data))] = byte(random.Uint32())
		}
		if got, err := wire.Unmarshal[T](data); err == nil {
			decoded++
			use(got)
			if _, err := wire.Unmarshal[T](wire.Marshal(got)); err != nil {
				t.Fatalf("%x decodes, but not once it is passed on: %v", data, err)
			}
		}
	}
	if decoded == 0 {
		t.Error("no changed message decoded, so none was tried")
	}
}

func TestMaxMessage(t *testing.T) {
	size := func(inputs int) int {
		files := slices.Repeat([]File{fileOf("samples/batch-0123/reads-0123456.fastq.gz", "content")}, inputs)
		return len(wire.Marshal(Down{Assign: &Assign{Spec: Spec{Inputs: files}}}))
	}
	if million := (size(2000) - size(1000)) * 1000; million > MaxMessage {
		t.Errorf("a task with a million inputs takes %d bytes", million)
	}
	header := bytes.NewReader(binary.AppendUvarint(nil, MaxMessage+1))
	if _, err := wire.Read[Down](bufio.NewReader(header), MaxMessage); !errors.Is(err, wire.ErrTooLarge) {
		t.Errorf("a longer message gives %v", err)
	}
}

func TestKeysOfLaterReleasesAreIgnored(t *testing.T) {
	down, err := wire.Unmarshal[Down](wire.Marshal(map[int]any{7: true, 999: "new"}))
	if err != nil || !down.End {
		t.Errorf("got %+v, with the error %v", down, err)
	}
	if lacks := Understood.Lacks(Features{FeatureRecords, "later"}); lacks != "later" {
		t.Errorf("this release lacks %q", lacks)
	}
	if lacks := Features(nil).Lacks(nil); lacks != "" {
		t.Errorf("the first release lacks %q for a job that needs nothing", lacks)
	}
}

func TestTailIsBounded(t *testing.T) {
	for _, c := range []struct {
		length int
		end    int64
		want   bool
	}{{0, 0, true}, {MaxTail, MaxTail, true}, {MaxTail + 1, 1 << 40, false}, {2, 1, false}, {0, -1, false}} {
		if got := (Tail{Data: make([]byte, c.length), End: c.end}).Valid(); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

// kind stands for jobs.Type.
type kind string

func (k kind) Check(text string) (err error) {
	if k == "int" {
		_, err = strconv.Atoi(text)
	}
	return err
}

func TestValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var text strings.Builder
		for range random.IntN(5) {
			text.WriteByte("a \r\n\x00"[random.IntN(5)])
		}
		if got, err := DecodeValue(EncodeValue(text.String()), kind("string")); err != nil || got != text.String() {
			t.Fatalf("%q comes back as %q, with the error %v", &text, got, err)
		}
	}
	if got, err := DecodeValue([]byte("  42 \r\n"), kind("int")); err != nil || got != "42" {
		t.Errorf("a padded number is %q, with the error %v", got, err)
	}
	if _, err := DecodeValue([]byte("4\n2\n"), kind("int")); err == nil {
		t.Error("two lines pass for a number")
	}
}

func TestOnlyWholeContentIsInline(t *testing.T) {
	file := fileOf("a", "text")
	for data, want := range map[string]bool{"": false, "te": false, "text": true} {
		if file.Data = []byte(data); file.Inline() != want {
			t.Errorf("with the data %q, Inline is %v", data, !want)
		}
	}
	if folder := (File{Entry: blocks.Entry{Kind: blocks.Dir, CID: file.Entry.CID}}); folder.Inline() {
		t.Error("a folder of empty files needs no fetch")
	}
}

func TestLackingListsInputsThatLeftAFolder(t *testing.T) {
	folder := func(path string, names ...string) File {
		f := File{Entry: blocks.Entry{Path: path, Kind: blocks.Dir}}
		for _, name := range names {
			f.Contents = append(f.Contents, blocks.Entry{Path: name})
		}
		return f
	}
	got := Lacking(folder("d", "a", "new"), []File{folder("d", "a", "b"), fileOf("d/c", ""), fileOf("d2/e", ""), fileOf("f", "")})
	if want := []string{"d/b", "d/c"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
