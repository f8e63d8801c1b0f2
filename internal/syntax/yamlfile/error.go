package yamlfile

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/internal/syntax/suggest"
	"github.com/moyai-net/moyai/internal/syntax/textfile"
)

// Position is a place in a file. It has no name of its own and the tags of
// the public jobs.Position, so that each can be assigned to the other.
type Position = struct {
	File   string `cbor:"1,keyasint,omitzero"`
	Line   int    `cbor:"2,keyasint,omitzero"`
	Column int    `cbor:"3,keyasint,omitzero"`
}

// Place gives FILE:LINE:COLUMN, or as much of it as is known.
func Place(at Position) string {
	switch {
	case at.Line == 0:
		return at.File
	case at.Column == 0:
		return fmt.Sprintf("%s:%d", at.File, at.Line)
	default:
		return fmt.Sprintf("%s:%d:%d", at.File, at.Line, at.Column)
	}
}

// Error is a mistake in a file, which its author can put right.
type Error struct {
	At              Position
	Message, Remedy string
}

func (e *Error) Error() string {
	text := e.Message
	if place := Place(e.At); place != "" {
		text = place + ": " + text
	}
	if e.Remedy != "" {
		text += "\n  " + e.Remedy
	}
	return text
}

func mistake(at Position, message, remedy string) error { return &Error{at, message, remedy} }

// ReadText returns the text of a file of at most limit bytes.
func ReadText(path string, limit int64) (string, error) {
	text, err := textfile.Read(path, limit)
	if err != nil {
		return "", Unreadable(path, err)
	}
	return text, nil
}

// Unreadable explains an error of package textfile.
func Unreadable(path string, err error) error {
	if encoding, ok := errors.AsType[*textfile.EncodingError](err); ok {
		return mistake(Position{File: path, Line: encoding.Line}, "this is not UTF-8 text", "save the file as UTF-8")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return mistake(Position{File: path}, "cannot be read: "+pathErr.Err.Error(), "check the path")
	}
	return mistake(Position{File: path}, err.Error(), "split it; a long list fits best in a table")
}

const quoteRemedy = `put the value in quotes, as in "out/{}.txt" or '*.wav': YAML gives { [ * ! and ": " meanings of its own`

// needsQuotes finds a placeholder, a leading wildcard, a second colon, or text after a closing quote.
var needsQuotes = lazy.Regexp(`\{[^{}:,]*\}|[\[,:-] *[*@%` + "`" + `]|: .*:(\s|$)|: *["'\[].*["'\]] *[^\s#]`)

// syntaxError guesses the remedy from the line, since the parser's words rarely suggest one.
func (c *converter) syntaxError(err error) error {
	remedy := "check the indentation, brackets and quotes here and on the line above"
	broken, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return mistake(Position{File: c.file}, "broken YAML: "+err.Error(), remedy)
	}
	mark := broken.Mark
	// What is never closed shows only on a later line.
	if strings.Contains(broken.ContextMsg, "quoted scalar") || strings.Contains(broken.ContextMsg, "simple key") {
		mark = broken.ContextMark
	}
	if broken.Stage == yaml.ReaderStage {
		control := slices.IndexFunc(c.text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
		mark.Line, _ = slices.BinarySearch(c.lineStarts, control+1)
		remedy = `remove it, or write it like "\e" between double quotes`
	}
	line, commands := string(c.from(mark.Line, 1)), ""
	if c.Commands {
		commands = "; a command is easiest below `run: |`"
	}
	switch pasted := suggest.ForLine(string(c.from(mark.Line-1, 1)), line); {
	case strings.Contains(broken.Message, "escape"):
		remedy = `between double quotes YAML takes \ for an escape; use single quotes` + commands
	case pasted != "":
		remedy = pasted
	case strings.Contains(broken.Message, "expected ':'"):
		remedy = "write KEY: VALUE, with a space after the colon; the further lines of a value stand further in than its key"
	case needsQuotes().MatchString(line):
		remedy = quoteRemedy + commands
	}
	return mistake(Position{File: c.file, Line: mark.Line, Column: mark.Column}, "broken YAML: "+broken.Message, remedy)
}
