// Package value says how a function's argument that is a value lies in a file.
package value

import (
	"bytes"
	"strings"

	"github.com/moyai-net/moyai/jobs"
)

// MaxSize bounds a value.
const MaxSize = 64 << 20

// Encode ends a value with the line ending that [Decode] takes off.
func Encode(text string) []byte {
	if strings.HasSuffix(text, "\r") {
		return []byte(text + "\r\n")
	}
	return []byte(text + "\n")
}

// Trim takes off the line ending that closes a file.
func Trim(data []byte) []byte {
	if line, ended := bytes.CutSuffix(data, []byte("\n")); ended {
		return bytes.TrimSuffix(line, []byte("\r"))
	}
	return data
}

// Decode checks a file's value against its type. Space around any but a string is dropped, as wc leaves some.
func Decode(data []byte, kind jobs.Type) (string, error) {
	text := string(Trim(data))
	if kind != jobs.TypeString {
		text = strings.TrimSpace(text)
	}
	return text, kind.Check(text)
}
