package terminal

import (
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		"plain 日本語 é 🙂":       "plain 日本語 é 🙂",
		"\x1b[2J\x1b]0;x\x07": `\x1b[2J\x1b]0;x\x07`,
		"a\nb\rc\td\b":        `a\nb\x0dc\x09d\x08`,
		"\x9b\u009b\x7f":      `\x9b\u009b\u007f`,
		"txt.\u202eexe":       `txt.\u202eexe`,
	} {
		if got := Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
}

func cleanInChunks(text string, size int) string {
	var out strings.Builder
	w := cleanWriter{w: &out}
	for chunk := range slices.Chunk([]byte(text), size) {
		_, _ = w.Write(chunk)
	}
	w.flush()
	return out.String()
}

func TestStreamKeepsLinesButOverwritesNone(t *testing.T) {
	if got, want := cleanInChunks("a\tb\r\n10%\r20%\r", 1), "a\tb\n10%\n20%\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A task decides where its output is cut, so no cut may let a control through.
func FuzzStream(f *testing.F) {
	for _, seed := range []string{"日本語\r\n🙂", "\xc2\x9b2J", "\xe2\x80\xae", "\xe2\x80", "\r\r\n\x1b\xf0\x9f\r\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		whole := cleanInChunks(text, len(text)+1)
		drives := func(r rune) bool {
			return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control)
		}
		if !utf8.ValidString(whole) || strings.ContainsFunc(whole, drives) {
			t.Errorf("%q comes out as %q", text, whole)
		}
		for size := 1; size <= utf8.UTFMax; size++ {
			if got := cleanInChunks(text, size); got != whole {
				t.Errorf("in chunks of %d, %q comes out as %q, and whole as %q", size, text, got, whole)
			}
		}
	})
}
