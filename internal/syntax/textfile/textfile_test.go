package textfile_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/syntax/textfile"
)

func read(t *testing.T, data string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(data), 0o600); err != nil {
		t.Fatal(err)
	}
	return textfile.Read(path, 16)
}

func TestEveryWayOfSavingGivesOneText(t *testing.T) {
	for _, data := range []string{
		"a\né\n", "a\r\né\r\n", "a\ré\r", "\ufeffa\r\né\n",
		"\xff\xfea\x00\r\x00\n\x00\xe9\x00\n\x00", "\xfe\xff\x00a\x00\n\x00\xe9\x00\n",
	} {
		if got, err := read(t, data); got != "a\né\n" || err != nil {
			t.Errorf("%q gives %q, %v", data, got, err)
		}
	}
}

func TestOtherEncodingsAreRefusedByLine(t *testing.T) {
	for data, line := range map[string]int{"a\ncaf\xe9\n": 2, "\ufeffa\r\n\x93\xfa": 2, "a\x00\n\x00": 1} {
		text, err := read(t, data)
		if got, ok := errors.AsType[*textfile.EncodingError](err); !ok || got.Line != line {
			t.Errorf("%q gives %q, %v; want an error at line %d", data, text, err, line)
		}
	}
}

func TestLimit(t *testing.T) {
	if _, err := read(t, strings.Repeat("a", 16)); err != nil {
		t.Error(err)
	}
	if _, err := read(t, strings.Repeat("a", 17)); err == nil || !strings.Contains(err.Error(), "limit of 16 B") {
		t.Errorf("one byte more gives %v", err)
	}
}
