package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/internal/syntax/textfile"
	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
)

// A config file is edited as text, since writing YAML out again would lose its layout.

var lineBreak = lazy.Regexp("\r\n|\r|\n")

// encodeLike gives a text the encoding and the line breaks of the file that it came from.
func encodeLike(original []byte, text string) ([]byte, error) {
	like := encoding.Nop
	switch {
	case bytes.HasPrefix(original, []byte("\xef\xbb\xbf")):
		like = unicode.UTF8BOM
	case bytes.HasPrefix(original, []byte("\xff\xfe")):
		like = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(original, []byte("\xfe\xff")):
		like = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	decoded, err := like.NewDecoder().Bytes(original)
	if err != nil {
		return nil, err
	}
	newline := cmp.Or(string(lineBreak().Find(decoded)), "\n")
	return like.NewEncoder().Bytes([]byte(strings.ReplaceAll(textfile.Normalize([]byte(text)), "\n", newline)))
}

func keyName(key string) string { return strings.ReplaceAll(key, "_", "-") }

// withValue returns the text, whose tree is root, with a new value for a key. An empty one removes the key.
func withValue(text string, root *yamlfile.Node, key, value string) string {
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	fields := slices.SortedFunc(slices.Values(root.Fields), func(a, b yamlfile.Field) int {
		return cmp.Compare(offset(text, a.At), offset(text, b.At))
	})
	has := func(f yamlfile.Field) bool { return keyName(f.Key) == key }
	first := slices.IndexFunc(fields, has)
	if first < 0 && value != "" {
		return withNewKey(text, root, fields, key, value)
	}
	// Working backwards leaves the earlier offsets true.
	end := endOf(text, root)
	for i, f := range slices.Backward(fields) {
		start := offset(text, f.At)
		if has(f) {
			now := ""
			if i == first {
				now = value
			}
			if root.Braced {
				text = text[:start] + replaceBraced(text[start:end], now) + text[end:]
			} else {
				start = strings.LastIndexByte(text[:start], '\n') + 1
				text = text[:start] + replaceLines(text[start:end], now) + text[end:]
			}
		}
		if end = offset(text, f.At); !root.Braced {
			end = strings.LastIndexByte(text[:end], '\n') + 1
		}
	}
	return text
}

func offset(text string, at yamlfile.Position) (bytes int) {
	for range at.Line - 1 {
		bytes += strings.IndexByte(text[bytes:], '\n') + 1
	}
	column := 1
	for i := range text[bytes:] {
		if column++; column > at.Column {
			return bytes + i
		}
	}
	return len(text)
}

var (
	// afterBrace and afterValue are what may follow the last brace of a file, and a value between braces.
	afterBrace = lazy.Regexp(`}(\s|#.*\n)*$`)
	afterValue = lazy.Regexp(`(,|\s|\s#.*\n)*$`)
	// notAValue is a line that belongs to no value.
	notAValue    = lazy.Regexp(`^\s*(#.*)?\n$|^(---|\.\.\.)(\s.*)?\n$`)
	keyAndColon  = lazy.Regexp(`^[^:]*:[ \t]*`)
	commentStart = lazy.Regexp(`[ \t]+#`)
	documentEnd  = lazy.Regexp(`(?m)^\.\.\.(\s|#.*\n)*\z`)
)

// endOf is where the last value must end.
func endOf(text string, root *yamlfile.Node) int {
	last := documentEnd
	if root.Braced {
		last = afterBrace
	}
	if found := last().FindStringIndex(text); found != nil {
		return found[0]
	}
	return len(text)
}

func withNewKey(text string, root *yamlfile.Node, fields []yamlfile.Field, key, value string) string {
	if !root.Braced {
		indent, end := 0, endOf(text, root)
		if len(fields) > 0 {
			indent = fields[len(fields)-1].At.Column - 1
		}
		return text[:end] + strings.Repeat(" ", indent) + key + ": " + value + "\n" + text[end:]
	}
	entry := quoted(key) + ": " + value
	if len(fields) == 0 {
		end := endOf(text, root)
		return text[:end] + entry + text[end:]
	}
	at, gap := offset(text, fields[0].At), " "
	if before := text[strings.LastIndexByte(text[:at], '\n')+1 : at]; strings.TrimSpace(before) == "" {
		gap = "\n" + before
	}
	return text[:at] + entry + "," + gap + text[at:]
}

// replaceBraced takes an entry with all that follows it up to the next. A null is as good as no key, and spares the commas.
func replaceBraced(entry, value string) string {
	return keyAndColon().FindString(entry) + cmp.Or(value, "null") + afterValue().FindString(entry)
}

// replaceLines takes the lines from a key up to the next, and keeps their comments.
func replaceLines(entry, value string) string {
	var out, read strings.Builder
	indent := entry[:len(entry)-len(strings.TrimLeft(entry, " "))]
	for line := range strings.Lines(entry) {
		comment := commentOf(read.String(), line, entry[read.Len()+len(line):])
		switch {
		case read.Len() == 0 && value != "":
			key := keyAndColon().FindString(line)
			if rest := strings.TrimSpace(line[len(key):]); rest == "" || rest[0] == '#' {
				key = strings.TrimRight(key, " \t") + " "
			}
			out.WriteString(key + value + comment + "\n")
		case notAValue().MatchString(line):
			out.WriteString(line)
		case comment != "":
			out.WriteString(indent + strings.TrimSpace(comment) + "\n")
		}
		read.WriteString(line)
	}
	return out.String()
}

// commentOf finds the first # of a line whose removal, with all after it, changes nothing. One in quotes is no comment.
func commentOf(before, line, after string) string {
	whole, err := format.Parse("", before+line+after)
	for _, found := range commentStart().FindAllStringIndex(line, -1) {
		cut, cutErr := format.Parse("", before+line[:found[0]]+"\n"+after)
		if err != nil || cutErr == nil && slices.Equal(words(cut), words(whole)) {
			return strings.TrimSuffix(line[found[0]:], "\n")
		}
	}
	return ""
}

// words lists a value's texts, with a mapping's as KEY=VALUE.
func words(n *yamlfile.Node) (all []string) {
	if n.Kind == yamlfile.Scalar && !n.Null {
		return []string{strings.TrimSpace(n.Text)}
	}
	for _, item := range n.Items {
		all = append(all, words(item)...)
	}
	for _, f := range n.Fields {
		for _, word := range words(f.Value) {
			all = append(all, f.Key+"="+word)
		}
	}
	return all
}

// spell writes values as YAML on one line, in quotes only if they need them or the file may be JSON.
func spell(values []string, asJSON bool) string {
	var spelled []string
	for _, value := range values {
		trial := "k: " + value
		if len(values) > 1 {
			trial = "k: [" + value + "]"
		}
		root, err := format.Parse("", trial)
		if asJSON || err != nil || strings.Contains(value, "\n") || !slices.Equal(words(root), []string{"k=" + value}) {
			value = quoted(value)
		}
		spelled = append(spelled, value)
	}
	if len(spelled) > 1 {
		return "[" + strings.Join(spelled, ", ") + "]"
	}
	return strings.Join(spelled, "")
}

func quoted(text string) string {
	spelled, _ := json.Marshal(text) // a string always can be
	return string(spelled)
}
