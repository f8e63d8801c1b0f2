package task

import (
	"bytes"
	"strings"
)

// MaxValue bounds a value.
const MaxValue = 64 << 20

// EncodeValue ends a value with the line ending that [DecodeValue] takes off.
func EncodeValue(text string) []byte {
	if strings.HasSuffix(text, "\r") {
		return []byte(text + "\r\n")
	}
	return []byte(text + "\n")
}

// TrimValue takes off the line ending that closes a file.
func TrimValue(data []byte) []byte {
	if line, ended := bytes.CutSuffix(data, []byte("\n")); ended {
		return bytes.TrimSuffix(line, []byte("\r"))
	}
	return data
}

// valueType is jobs.Type, whose package lies above this one.
type valueType interface {
	~string
	Check(text string) error
}

// DecodeValue checks a file's value against its type. Space around any but a string is dropped, as wc leaves some.
func DecodeValue[T valueType](data []byte, kind T) (string, error) {
	text := string(TrimValue(data))
	if kind != "string" {
		text = strings.TrimSpace(text)
	}
	return text, kind.Check(text)
}
