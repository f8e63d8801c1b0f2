package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// Items and paths are bytes, and need not be UTF-8. In JSON a stray byte 0xNN is
// written \udcNN, which is how Python holds it too. Package json would spoil
// both, so while it works the byte is the private-use rune standIns+0xNN.
const standIns = 0x10ff00

func isStandIn(r rune) bool { return r >= standIns+utf8.RuneSelf }

// hide replaces stray bytes with their stand-ins. A rune that looks like one counts as four stray bytes.
func hide(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, isStandIn) {
		return text
	}
	var hidden []byte
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || isStandIn(r) {
			r, size = standIns+rune(text[0]), 1
		}
		hidden, text = utf8.AppendRune(hidden, r), text[size:]
	}
	return string(hidden)
}

func reveal(text string) string {
	var raw []byte
	for _, r := range text {
		if isStandIn(r) {
			raw = append(raw, byte(r-standIns))
		} else {
			raw = utf8.AppendRune(raw, r)
		}
	}
	return string(raw)
}

// marshal gives a line of JSON, in which no list or map is null.
func marshal(value any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	hid := false
	err := encoder.Encode(rewrite(reflect.ValueOf(value), true, func(text string) string {
		hidden := hide(text)
		hid = hid || hidden != text
		return hidden
	}).Interface())
	if !hid {
		return line.Bytes(), err
	}
	var escaped []byte
	for _, r := range line.String() {
		if isStandIn(r) {
			escaped = fmt.Appendf(escaped, `\udc%02x`, r-standIns)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped, err
}

// escapes finds a stray byte, and what must not be taken for one: a backslash, and the second half of a pair.
var escapes = lazy.Regexp(`(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|\\udc[89a-f][0-9a-f]`)

// decode has read take the JSON in data into value, with no byte lost.
func decode(data []byte, value any, read func([]byte) error) error {
	if utf8.Valid(data) && !bytes.Contains(data, []byte(`\ud`)) && !bytes.Contains(data, []byte(`\uD`)) {
		return read(data)
	}
	err := read([]byte(escapes().ReplaceAllStringFunc(hide(string(data)), func(escape string) string {
		if stray, err := strconv.ParseUint(escape[2:], 16, 16); err == nil {
			return string(standIns + rune(byte(stray)))
		}
		if pair := ""; json.Unmarshal([]byte(`"`+escape+`"`), &pair) == nil && pair != `\` {
			return hide(pair)
		}
		return escape
	})))
	target := reflect.ValueOf(value).Elem()
	target.Set(rewrite(target, false, reveal))
	return err
}

// Unmarshal reads an answer, which may have keys that value lacks.
func Unmarshal(data []byte, value any) error {
	return decode(data, value, func(data []byte) error { return json.Unmarshal(data, value) })
}

// unmarshalStrictly reads a request, of which nothing may be ignored.
func unmarshalStrictly(data []byte, value any) error {
	return decode(data, value, func(data []byte) error {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(value); err != nil || !decoder.More() {
			return err
		}
		return errors.New("something follows the object")
	})
}

// rewrite copies a value, with each of its texts changed. With fill, nil lists and maps become empty ones.
func rewrite(v reflect.Value, fill bool, change func(string) string) reflect.Value {
	var visit func(reflect.Value)
	visit = func(v reflect.Value) {
		switch kind := v.Kind(); {
		case !v.CanSet():
		case kind == reflect.String:
			v.SetString(change(v.String()))
		case kind == reflect.Struct:
			for i := range v.NumField() {
				visit(v.Field(i))
			}
		case kind == reflect.Pointer && !v.IsNil():
			v.Set(rewrite(v.Elem(), fill, change).Addr())
		case kind == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8 && (fill || !v.IsNil()):
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
			for i := range v.Len() {
				visit(v.Index(i))
			}
		case kind == reflect.Map && (fill || !v.IsNil()):
			copied := reflect.MakeMap(v.Type())
			for key, value := range v.Seq2() {
				copied.SetMapIndex(rewrite(key, fill, change), rewrite(value, fill, change))
			}
			v.Set(copied)
		}
	}
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	visit(copied)
	return copied
}
