package shell

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/moyai-net/moyai/internal/syntax/placeholder"
)

// A marker is a placeholder's number between two code points that Unicode
// keeps out of texts. To the parser it is a piece of an ordinary word.
const (
	markerOpen  = "\ufdd0"
	markerClose = "\ufdd1"
)

const (
	// maxLength bounds a script, and with it the depth to which the parser recurses.
	maxLength = 128 << 10
	// maxMarkers bounds the walks from the root of the tree, one for each.
	maxMarkers = 1000
)

// source is a script with markers in the place of its placeholders.
type source struct {
	text  string
	parts []placeholder.Part
}

func mark(text string, scope placeholder.Scope) (*source, error) {
	if len(text) > maxLength {
		return nil, &Error{Message: "the command is longer than the limit of 128 KiB", Remedy: "put it in a file, and list that file under in"}
	}
	if strings.ContainsAny(text, "\x00"+markerOpen+markerClose) {
		return nil, &Error{Message: "the command holds a NUL or another character that is not text", Remedy: "remove it"}
	}
	var (
		marked strings.Builder
		parts  []placeholder.Part
	)
	for _, part := range placeholder.Compile(text, scope).Parts {
		if part.IsPlaceholder() {
			marked.WriteString(markerOpen + strconv.Itoa(len(parts)) + markerClose)
			parts = append(parts, part)
		} else {
			marked.WriteString(part.Text)
		}
	}
	if len(parts) > maxMarkers {
		return nil, &Error{Message: "the command has more than the limit of 1,000 placeholders", Remedy: `assign each value once, as in v={}, and use "$v"`}
	}
	return &source{text: marked.String(), parts: parts}, nil
}

func hasMarker(text string) bool { return strings.Contains(text, markerOpen) }

// cut returns the numbers of the markers in text, and the texts around them.
func cut(text string) (texts []string, markers []int) {
	for {
		before, rest, _ := strings.Cut(text, markerOpen)
		number, after, closed := strings.Cut(rest, markerClose)
		marker, err := strconv.Atoi(number)
		if !closed || err != nil {
			return append(texts, text), markers
		}
		texts, markers, text = append(texts, before), append(markers, marker), after
	}
}

// template turns a piece of the source back into text and placeholders.
func (s *source) template(text string) []placeholder.Part {
	texts, markers := cut(text)
	var parts []placeholder.Part
	for i, text := range texts {
		if text != "" {
			parts = append(parts, placeholder.Part{Text: text})
		}
		if i < len(markers) {
			parts = append(parts, s.parts[markers[i]])
		}
	}
	return parts
}

// unmark gives a piece of the source as its author wrote it.
func (s *source) unmark(text string) string {
	var written strings.Builder
	for _, part := range s.template(text) {
		written.WriteString(part.Text)
	}
	return written.String()
}

func (s *source) errorAt(offset int, message, remedy string) *Error {
	before := s.text[:min(offset, len(s.text))]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return &Error{
		Line:    1 + strings.Count(before, "\n"),
		Column:  1 + utf8.RuneCountInString(s.unmark(line)),
		Message: s.unmark(message),
		Remedy:  remedy,
	}
}

func (s *source) parse() (*syntax.File, error) {
	parser := syntax.NewParser(syntax.Variant(syntax.LangBash), syntax.KeepComments(true))
	file, err := parser.Parse(strings.NewReader(s.text), "")
	if broken, ok := errors.AsType[syntax.ParseError](err); ok {
		remedy := "correct the command; bash needs quotes around ( ) < > | & ; that are meant as text"
		if broken.Incomplete {
			remedy = "finish or close what starts here"
		}
		return nil, s.errorAt(int(broken.Pos.Offset()), "broken shell syntax: "+broken.Text, remedy)
	}
	if foreign, ok := errors.AsType[syntax.LangError](err); ok {
		return nil, s.errorAt(int(foreign.Pos.Offset()), "broken shell syntax: bash has no "+foreign.Feature, "write the command for bash")
	}
	if err != nil {
		return nil, &Error{Message: "broken shell syntax: " + err.Error(), Remedy: "correct the command"}
	}
	return file, nil
}

// unquoteHereDocs rewrites each <<'END' that holds a placeholder as a plain
// <<END with an escaped body, and reports whether there was one. Nothing can be
// quoted inside the first kind, so a value could end the document early.
func (s *source) unquoteHereDocs(file *syntax.File) bool {
	type edit struct {
		from, to int
		text     string
	}
	var edits []edit
	syntax.Walk(file, func(node syntax.Node) bool {
		if substitution, ok := node.(*syntax.CmdSubst); ok && substitution.Backquotes {
			return false // Backslashes count differently there; locate refuses it.
		}
		redirect, ok := node.(*syntax.Redirect)
		if !ok || redirect.Hdoc == nil || !quotedDelimiter(redirect.Word) {
			return true
		}
		word := s.text[redirect.Word.Pos().Offset():redirect.Word.End().Offset()]
		delimiter := strings.NewReplacer(`'`, "", `"`, "", `\`, "").Replace(word)
		start := int(redirect.Hdoc.Pos().Offset())
		start = 1 + strings.LastIndexByte(s.text[:start], '\n')
		length, found := hereDocLength(s.text[start:], delimiter, redirect.Op == syntax.DashHdoc)
		if body := s.text[start : start+length]; found && hasMarker(body) && !hasMarker(word) {
			fresh := "END" + strconv.Itoa(len(edits))
			for strings.Contains(s.text, fresh) {
				fresh += "_" + fresh
			}
			last, _, _ := strings.Cut(s.text[start+length:], "\n")
			edits = append(edits,
				edit{int(redirect.Word.Pos().Offset()), int(redirect.Word.End().Offset()), fresh},
				edit{start, start + length + len(last), hereDocEscaper.Replace(body) + fresh})
		}
		return true
	})
	slices.SortFunc(edits, func(a, b edit) int { return a.from - b.from })
	var text strings.Builder
	done := 0
	for _, e := range edits {
		if e.from < done {
			return false
		}
		text.WriteString(s.text[done:e.from] + e.text)
		done = e.to
	}
	s.text = text.String() + s.text[done:]
	return len(edits) > 0
}

func quotedDelimiter(word *syntax.Word) bool {
	return word.Lit() == "" || strings.Contains(word.Lit(), `\`)
}

// hereDocLength counts the bytes of text before the line that holds delimiter.
func hereDocLength(text, delimiter string, indented bool) (length int, found bool) {
	for line := range strings.Lines(text) {
		content := strings.TrimSuffix(line, "\n")
		if indented {
			content = strings.TrimLeft(content, "\t")
		}
		if content == delimiter {
			return length, true
		}
		length += len(line)
	}
	return length, false
}
