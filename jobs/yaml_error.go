package jobs

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/moyai-net/moyai/internal/syntax/suggest"
)

// needsQuotes finds a placeholder, a leading wildcard, a second colon, or text after a closing quote.
var needsQuotes = regexp.MustCompile(`\{[^{}:,]*\}|[\[,:-] *[*@%` + "`" + `]|: .*:(\s|$)|: *["'\[].*["'\]] *[^\s#]`)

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
	line := string(c.from(mark.Line, 1))
	switch pasted := suggest.ForLine(string(c.from(mark.Line-1, 1)), line); {
	case strings.Contains(broken.Message, "escape"):
		remedy = `between double quotes YAML takes \ for an escape; use single quotes, or write the command below "run: |"`
	case pasted != "":
		remedy = pasted
	case strings.Contains(broken.Message, "expected ':'"):
		remedy = "write KEY: VALUE, with a space after the colon; the lines of a command stand further in than its key"
	case needsQuotes.MatchString(line):
		remedy = quoteRemedy + "; a command is easiest below `run: |`"
	}
	return mistake(Position{File: c.file, Line: mark.Line, Column: mark.Column}, "broken YAML: "+broken.Message, remedy)
}
