// Package yamlfile reads the YAML files that people write: jobs, functions,
// scenarios and settings. Every value and every mistake has its position.
package yamlfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

const (
	maxDepth = 64
	// maxMerged bounds the keys that the merges of one file copy.
	maxMerged = 2 << 20
	// nodeWeight is what a value counts towards MaxExpanded, besides its text.
	nodeWeight = 16
)

// Format says how a kind of file differs from the others.
type Format struct {
	// MaxExpanded bounds a file's size with every alias written out. Zero leaves that to the caller.
	MaxExpanded int
	// Commands means that values may be shell commands, so a leading ! is refused.
	Commands bool
	// Repeats lets a key come twice, and reads several documents as one mapping.
	Repeats bool
	// Loose trims the spaces around keys and values, and lets a merge fill in a key that has no value.
	Loose bool
}

// converter turns the parser's tree into nodes.
type converter struct {
	Format
	file string
	text []rune
	// lineStarts has one more element than the text has lines.
	lineStarts []int
	anchors    map[*yaml.Node]*Node
	merged     int
}

// Parse reads the text of a file. An empty one is [Blank]. A mistake is an [*Error].
func (f Format) Parse(file, text string) (*Node, error) {
	if json.Valid([]byte(text)) {
		text = surrogatePair().ReplaceAllStringFunc(text, unescapePair)
	}
	c := converter{Format: f, file: file, text: []rune(text), lineStarts: []int{0}, anchors: map[*yaml.Node]*Node{}}
	for i, r := range c.text {
		if r == '\n' {
			c.lineStarts = append(c.lineStarts, i+1)
		}
	}
	c.lineStarts = append(c.lineStarts, len(c.text))

	root := &Node{At: Position{File: file, Line: 1, Column: 1}, Null: true}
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
		case n.Kind == Blank || n.Null && !f.Commands:
		case root.Kind == Blank:
			root = n
		case f.Repeats && root.Kind == Mapping && n.Kind == Mapping:
			root.Fields = append(root.Fields, n.Fields...)
		default:
			return nil, mistake(n.At, "a second YAML document starts here", "remove the --- above it, or give it a file of its own")
		}
	}
}

// surrogatePair is how JSON may write an emoji, and YAML may not. An escaped backslash starts none.
var surrogatePair = lazy.Regexp(`\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..`)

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

func (c *converter) convert(from *yaml.Node, depth int) (n *Node, err error) {
	at := Position{File: c.file, Line: from.Line, Column: from.Column}
	switch {
	case depth > maxDepth:
		return nil, mistake(at, fmt.Sprintf("values are nested more than the limit of %d deep", maxDepth), "flatten them")
	case c.Commands && c.typed(at, "!") && !c.typed(at, "!!"):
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
		n.Anchored, c.anchors[from] = true, n
	}
	return n, err
}

func (c *converter) scalar(from *yaml.Node, at Position) *Node {
	n := &Node{Kind: Scalar, At: at, Text: from.Value, weight: nodeWeight + len(from.Value)}
	n.Plain = from.Style == 0 || from.Style == yaml.TaggedStyle && from.ShortTag() != "!!str"
	n.Null = from.ShortTag() == "!!null"
	n.Commented = n.Plain && from.LineComment != ""
	afterQuote := Position{File: at.File, Line: at.Line, Column: at.Column + 1}
	switch {
	case n.Plain && n.Text == "":
		n.Kind = Blank
	case from.Style&yaml.LiteralStyle != 0:
		body := strings.TrimLeft(n.Text, "\n")
		first := string(c.from(at.Line+1+len(n.Text)-len(body), 1))
		n.TextAt = Position{File: at.File, Line: at.Line + 1, Column: 1 + indentation(first) - indentation(body)}
	case c.typed(at, n.Text):
		n.TextAt = at
	case c.typed(afterQuote, n.Text):
		n.TextAt = afterQuote
	}
	if c.Loose {
		n.Text = strings.TrimSpace(n.Text)
	}
	return n
}

func indentation(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

func (c *converter) list(from *yaml.Node, at Position, depth int) (*Node, error) {
	n := &Node{Kind: List, At: at, weight: nodeWeight}
	for _, value := range from.Content {
		item, err := c.convert(value, depth+1)
		if err != nil {
			return nil, err
		}
		if n.weight += item.weight; c.MaxExpanded > 0 && n.weight > c.MaxExpanded {
			return nil, mistake(at, fmt.Sprintf("with its aliases written out, the file is larger than the limit of %d MiB", c.MaxExpanded>>20),
				"use fewer aliases of aliases")
		}
		n.Items = append(n.Items, item)
	}
	return n, nil
}

func (c *converter) mapping(from *yaml.Node, at Position, depth int) (*Node, error) {
	n, err := c.list(from, at, depth)
	if err != nil {
		return nil, err
	}
	pairs := n.Items
	n.Kind, n.Items, n.Braced = Mapping, nil, from.Style&yaml.FlowStyle != 0
	var merged []*Node
	index := map[string]int{}
	for pair := range slices.Chunk(pairs, 2) {
		key, value := pair[0], pair[1]
		switch _, seen := index[key.Text]; {
		case key.Text == "<<" && (key.Plain || c.Loose):
			merged = append(merged, value.Entries()...)
		case key.Kind != Scalar:
			return nil, mistake(key.At, "a key must be a word", quoteRemedy)
		case seen && !c.Repeats:
			return nil, mistake(key.At, fmt.Sprintf("the key %.80q is given twice", key.Text),
				cmp.Or(n.cutAtComma(key.Text), "remove one of the two; a new entry of a list starts with a dash"))
		default:
			index[key.Text] = len(n.Fields)
			n.Fields = append(n.Fields, Field{Key: key.Text, At: key.At, Value: value})
		}
	}
	for _, source := range merged {
		if source.Kind != Mapping {
			return nil, mistake(source.At, "<< merges only mappings", "write <<: *NAME, where &NAME stands before some keys")
		}
		if c.merged += len(source.Fields); c.merged > maxMerged {
			return nil, mistake(at, "the file merges too many keys", "use fewer merges of merges")
		}
		for _, f := range source.Fields {
			if i, seen := index[f.Key]; !seen {
				index[f.Key] = len(n.Fields)
				n.Fields = append(n.Fields, f)
			} else if c.Loose && n.Fields[i].Value.Null {
				n.Fields[i] = f
			}
		}
	}
	return n, nil
}
