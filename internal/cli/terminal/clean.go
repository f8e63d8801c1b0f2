package terminal

import (
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"
)

// Clean makes text from a task or a peer safe to show within one line:
// whatever could move the cursor, or reorder or restyle text, is spelt out.
func Clean(text string) string {
	return string(appendClean(nil, []byte(text), false))
}

func appendClean(out, text []byte, keepLayout bool) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case keepLayout && (r == '\n' || r == '\t'):
			out = append(out, text[0])
		case keepLayout && r == '\r':
			// A program's own progress line would overwrite what stands before it.
			if len(text) == 1 || text[1] != '\n' {
				out = append(out, '\n')
			}
		case r == '\n':
			out = append(out, `\n`...)
		case r < ' ' || r == utf8.RuneError && size == 1:
			out = fmt.Appendf(out, `\x%02x`, text[0])
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			// JSON lets these through, and this spelling keeps it valid.
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = append(out, text[:size]...)
		}
		text = text[size:]
	}
	return out
}

// cleanWriter is [Clean] for a stream. It keeps lines and tabs.
type cleanWriter struct {
	w io.Writer
	// held is the end of the last write, if what it means depends on the next.
	held []byte
}

func (c *cleanWriter) Write(p []byte) (int, error) {
	c.held = append(c.held, p...)
	settled := len(c.held) - unsettled(c.held)
	_, err := c.w.Write(appendClean(nil, c.held[:settled], true))
	c.held = append(c.held[:0], c.held[settled:]...)
	return len(p), err
}

func (c *cleanWriter) flush() {
	_, _ = c.w.Write(appendClean(nil, c.held, true))
	c.held = nil
}

// unsettled counts the bytes at the end of text that may begin a character or a CRLF.
func unsettled(text []byte) int {
	for n := 1; n < utf8.UTFMax && n <= len(text); n++ {
		if tail := text[len(text)-n:]; !utf8.FullRune(tail) || string(tail) == "\r" {
			return n
		}
	}
	return 0
}
