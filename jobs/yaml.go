package jobs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/moyai-net/moyai/internal/syntax/textfile"
)

const (
	maxFileSize = 4 << 20
	maxDepth    = 64
	// maxExpanded bounds a file's weight with every alias written out.
	maxExpanded = 32 << 20
	nodeWeight  = 16
)

const quoteRemedy = `put the value in quotes, as in "out/{}.txt" or '*.wav': YAML gives { [ * ! and ": " meanings of its own`

type nodeKind uint8

const (
	blankNode nodeKind = iota // a key with nothing after it
	textNode
	listNode
	mapNode
)

// node is a YAML value with its aliases and merges resolved. Every scalar is
// kept as the text that was typed, whatever type YAML would give it.
type node struct {
	kind nodeKind
	at   Position
	text string
	// plain means that text had no quotes, and commented that a # ended it.
	plain, commented bool
	// braced means that a mapping was written between { and }.
	braced bool
	// textAt is where text starts, if its lines and columns are those of the file.
	textAt   Position
	anchored bool
	items    []*node
	fields   []field
	weight   int
}

type field struct {
	key   string
	at    Position
	value *node
}

func readText(path string, limit int64) (string, error) {
	text, err := textfile.Read(path, limit)
	if err != nil {
		return "", unreadable(path, err)
	}
	return text, nil
}

func unreadable(path string, err error) error {
	if encoding, ok := errors.AsType[*textfile.EncodingError](err); ok {
		return mistake(Position{File: path, Line: encoding.Line}, "this is not UTF-8 text", "save the file as UTF-8")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return mistake(Position{File: path}, "cannot be read: "+pathErr.Err.Error(), "check the path")
	}
	return mistake(Position{File: path}, err.Error(), "split it; a long list of items fits best in a table")
}

// converter turns the parser's tree into nodes.
type converter struct {
	file string
	text []rune
	// lineStarts has one more element than the text has lines.
	lineStarts []int
	anchors    map[*yaml.Node]*node
}

// parseYAML reads a file of one document.
func parseYAML(file, text string) (*node, error) {
	if json.Valid([]byte(text)) {
		text = surrogatePair.ReplaceAllStringFunc(text, unescapePair)
	}
	c := converter{file: file, text: []rune(text), lineStarts: []int{0}, anchors: map[*yaml.Node]*node{}}
	for i, r := range c.text {
		if r == '\n' {
			c.lineStarts = append(c.lineStarts, i+1)
		}
	}
	c.lineStarts = append(c.lineStarts, len(c.text))

	root := &node{at: Position{File: file, Line: 1, Column: 1}}
	for documents := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, c.syntaxError(err)
		}
		switch n, err := c.convert(document.Content[0], 0); {
		case err != nil:
			return nil, err
		case n.kind == blankNode:
		case root.kind == blankNode:
			root = n
		default:
			return nil, mistake(n.at, "a second YAML document starts here", "remove the --- above it, or give it a file of its own")
		}
	}
}

// surrogatePair is how JSON may write an emoji, and YAML may not. An escaped backslash starts none.
var surrogatePair = regexp.MustCompile(`\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..`)

func unescapePair(escape string) string {
	var character string
	if json.Unmarshal([]byte(`"`+escape+`"`), &character) != nil || character == `\` {
		return escape
	}
	return character
}

// from returns a line from a column on, or nothing if there is no such place.
func (c *converter) from(line, column int) []rune {
	if line < 1 || line >= len(c.lineStarts) || column < 1 {
		return nil
	}
	end := c.lineStarts[line]
	return c.text[min(c.lineStarts[line-1]+column-1, end):end]
}

// typed reports whether the file has this very text at a place.
func (c *converter) typed(at Position, text string) bool {
	wanted, there := []rune(text), c.from(at.Line, at.Column)
	return slices.Equal(wanted, there[:min(len(there), len(wanted))])
}

func (c *converter) convert(from *yaml.Node, depth int) (n *node, err error) {
	at := Position{File: c.file, Line: from.Line, Column: from.Column}
	switch {
	case depth > maxDepth:
		return nil, mistake(at, fmt.Sprintf("values are nested more than the limit of %d deep", maxDepth), "flatten them")
	case c.typed(at, "!") && !c.typed(at, "!!"):
		// The parser drops the ! of "! grep", which would turn the command round.
		return nil, mistake(at, "YAML reads a leading ! as a tag", quoteRemedy)
	case from.Kind == yaml.AliasNode:
		if n = c.anchors[from.Alias]; n == nil {
			err = mistake(at, fmt.Sprintf("*%s stands inside the value that it names", from.Value), "remove it")
		}
	case from.Kind == yaml.SequenceNode:
		n, err = c.list(from, at, depth)
	case from.Kind == yaml.MappingNode:
		n, err = c.mapping(from, at, depth)
	default:
		n = c.scalar(from, at)
	}
	if err == nil && from.Anchor != "" {
		n.anchored, c.anchors[from] = true, n
	}
	return n, err
}

func (c *converter) scalar(from *yaml.Node, at Position) *node {
	n := &node{kind: textNode, at: at, text: from.Value, weight: nodeWeight + len(from.Value)}
	n.plain = from.Style == 0 || from.Style == yaml.TaggedStyle && from.ShortTag() != "!!str"
	n.commented = n.plain && from.LineComment != ""
	afterQuote := Position{File: at.File, Line: at.Line, Column: at.Column + 1}
	switch {
	case n.plain && n.text == "":
		n.kind = blankNode
	case from.Style&yaml.LiteralStyle != 0:
		body := strings.TrimLeft(n.text, "\n")
		first := string(c.from(at.Line+1+len(n.text)-len(body), 1))
		n.textAt = Position{File: at.File, Line: at.Line + 1, Column: 1 + indentation(first) - indentation(body)}
	case c.typed(at, n.text):
		n.textAt = at
	case c.typed(afterQuote, n.text):
		n.textAt = afterQuote
	}
	return n
}

func indentation(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

func (c *converter) list(from *yaml.Node, at Position, depth int) (*node, error) {
	n := &node{kind: listNode, at: at, weight: nodeWeight}
	for _, value := range from.Content {
		item, err := c.convert(value, depth+1)
		if err != nil {
			return nil, err
		}
		if err := n.grow(item.weight); err != nil {
			return nil, err
		}
		n.items = append(n.items, item)
	}
	return n, nil
}

func (c *converter) mapping(from *yaml.Node, at Position, depth int) (*node, error) {
	n, err := c.list(from, at, depth)
	if err != nil {
		return nil, err
	}
	pairs := n.items
	n.kind, n.items, n.braced = mapNode, nil, from.Style&yaml.FlowStyle != 0
	var merged []*node
	seen := map[string]bool{}
	for pair := range slices.Chunk(pairs, 2) {
		switch key, value := pair[0], pair[1]; {
		case key.plain && key.text == "<<":
			merged = append(merged, value.entries()...)
		case key.kind != textNode:
			return nil, mistake(key.at, "a key must be a word", quoteRemedy)
		case seen[key.text]:
			return nil, mistake(key.at, fmt.Sprintf("the key %q is given twice", key.text),
				cmp.Or(cutAtComma(n, key.text), "remove one of the two; a new step starts with a dash"))
		default:
			seen[key.text] = true
			n.fields = append(n.fields, field{key: key.text, at: key.at, value: value})
		}
	}
	for _, source := range merged {
		if source.kind != mapNode {
			return nil, mistake(source.at, "<< merges only mappings", "write <<: *NAME, where &NAME stands before some keys")
		}
		for _, f := range source.fields {
			if !seen[f.key] {
				seen[f.key] = true
				n.fields = append(n.fields, f)
			}
		}
	}
	return n, nil
}

func (n *node) grow(weight int) error {
	if n.weight += weight; n.weight > maxExpanded {
		return mistake(n.at, fmt.Sprintf("with its aliases written out, the file is larger than the limit of %d MiB", maxExpanded>>20),
			"use fewer aliases of aliases")
	}
	return nil
}
