// Package textfile reads text as editors and spreadsheets save it.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/moyai-net/moyai/internal/syntax/units"
)

// EncodingError reports bytes that are not text in a known encoding.
type EncodingError struct{ Line int }

func (e *EncodingError) Error() string {
	return fmt.Sprintf("line %d is not UTF-8 text; save the file as UTF-8", e.Line)
}

// Read returns the text of a file of at most limit bytes, as [Decode] gives it.
func Read(path string, limit int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return ReadFrom(file, limit)
}

// ReadFrom is [Read] for a file that is open.
func ReadFrom(file io.Reader, limit int64) (string, error) {
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return "", err
	}
	if int64(len(data)) > limit {
		return "", fmt.Errorf("the file is larger than the limit of %s", units.FormatSize(limit))
	}
	return Decode(data)
}

// Normalize turns UTF-8, or UTF-16 with a byte-order mark, into UTF-8 with no
// mark and with lines that end in \n. Other bytes stay as they are.
func Normalize(data []byte) string {
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		data = decoded
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
}

// Decode is [Normalize] for what must be text.
func Decode(data []byte) (string, error) {
	text := Normalize(data)
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", &EncodingError{Line: number}
		}
	}
	return text, nil
}
