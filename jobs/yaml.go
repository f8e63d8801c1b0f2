package jobs

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/moyai-net/moyai/internal/textfile"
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
	// plain means that text had no quotes.
	plain bool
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
	if encoding, ok := errors.AsType[*textfile.EncodingError](err); ok {
		return "", mistake(Position{File: path, Line: encoding.Line}, "this is not UTF-8 text", "save the file as UTF-8")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return "", mistake(Position{File: path}, "cannot be read: "+pathErr.Err.Error(), "check the path")
	}
	if err != nil {
		return "", mistake(Position{File: path}, err.Error(), "split it, or keep long lists of items in a table")
	}
	return text, nil
}

// converter turns the parser's tree into nodes.
type converter struct {
	file    string
	lines   []string
	anchors map[string]*node
}

// parseYAML reads a file of one document.
func parseYAML(file, text string) (*node, error) {
	c := converter{file: file, lines: strings.Split(text, "\n"), anchors: map[string]*node{}}
	tokens := lexer.Tokenize(text)
	if deep := tooDeep(tokens); deep != nil {
		return nil, mistake(c.position(deep), fmt.Sprintf("values are nested more than %d deep", maxDepth), "flatten them")
	}
	parsed, err := parser.Parse(tokens, 0)
	if err != nil {
		return nil, c.syntaxError(err)
	}
	documents := slices.DeleteFunc(parsed.Docs, func(d *ast.DocumentNode) bool {
		return d.Body == nil || d.Body.Type() == ast.DirectiveType
	})
	switch len(documents) {
	case 0:
		return &node{at: Position{File: file, Line: 1, Column: 1}}, nil
	case 1:
		return c.convert(documents[0].Body)
	default:
		return nil, mistake(c.position(documents[1].Body.GetToken()), "a second YAML document starts here",
			"remove the --- above it, or give it a file of its own")
	}
}

// tooDeep finds nesting that would cost the parser far more than the file's size.
func tooDeep(tokens token.Tokens) *token.Token {
	brackets, prefixes := 0, 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		case token.SequenceEntryType, token.MappingKeyType, token.TagType:
			prefixes++
		default:
			prefixes = 0
		}
		if brackets+prefixes > maxDepth {
			return t
		}
	}
	return nil
}

func (c *converter) position(t *token.Token) Position {
	if t == nil || t.Position == nil {
		return Position{File: c.file}
	}
	return Position{File: c.file, Line: t.Position.Line, Column: t.Position.Column}
}

func (c *converter) line(number int) string {
	if number < 1 || number > len(c.lines) {
		return ""
	}
	return c.lines[number-1]
}

var needsQuotes = regexp.MustCompile(`\{[^{}:,]*\}|[\[,:-] *\*|: .*: |: *["'\[].*["'\]] +\S`)

func (c *converter) syntaxError(err error) error {
	broken, ok := errors.AsType[yaml.Error](err)
	if !ok {
		return mistake(Position{File: c.file}, "broken YAML: "+err.Error(), "check the indentation, brackets and quotes")
	}
	at := c.position(broken.GetToken())
	line := c.line(at.Line)
	remedy := "check the indentation, brackets and quotes here and on the line above"
	switch {
	case strings.Contains(broken.GetMessage(), "already defined"):
		remedy = "remove one of the two; a new step starts with a dash"
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		remedy = "indent with spaces, not tabs"
	case needsQuotes.MatchString(line):
		remedy = quoteRemedy + "; a command is easiest below `run: |`"
	}
	return mistake(at, "broken YAML: "+broken.GetMessage(), remedy)
}

func (c *converter) convert(from ast.Node) (*node, error) {
	if from == nil {
		return &node{at: Position{File: c.file}}, nil
	}
	at := c.position(from.GetToken())
	switch from := from.(type) {
	case *ast.AnchorNode:
		n, err := c.convert(from.Value)
		if err == nil {
			n.anchored = true
			c.anchors[from.Name.GetToken().Value] = n
		}
		return n, err
	case *ast.AliasNode:
		name := from.Value.GetToken().Value
		if n, ok := c.anchors[name]; ok {
			return n, nil
		}
		return nil, mistake(at, fmt.Sprintf("YAML reads *%s as an alias, and no anchor &%[1]s comes before it", name),
			fmt.Sprintf(`if it is a glob, put it in quotes: "*%s"`, name))
	case *ast.TagNode:
		if !strings.HasPrefix(from.Start.Value, "!!") {
			return nil, mistake(at, "YAML reads a leading ! as a tag", quoteRemedy)
		}
		n, err := c.convert(from.Value)
		if err == nil && from.Start.Value == "!!str" {
			n.plain = false
		}
		return n, err
	case *ast.MappingKeyNode:
		return c.convert(from.Value)
	case *ast.SequenceNode:
		return c.list(from, at)
	case *ast.MappingNode:
		if !from.IsFlowStyle && len(from.Values) > 0 {
			at = c.position(from.Values[0].Key.GetToken())
		}
		return c.mapping(from.Values, at)
	case *ast.MappingValueNode:
		return c.mapping([]*ast.MappingValueNode{from}, at)
	case *ast.LiteralNode:
		return c.block(from, at), nil
	default:
		return c.scalar(from.GetToken(), at)
	}
}

func (c *converter) scalar(t *token.Token, at Position) (*node, error) {
	n := &node{kind: textNode, at: at, text: t.Value, weight: nodeWeight + len(t.Value)}
	typed := strings.Trim(t.Origin, " \t\n")
	switch t.Type {
	case token.ImplicitNullType:
		return &node{at: at, weight: nodeWeight}, nil
	case token.SingleQuoteType, token.DoubleQuoteType:
		if len(typed) == len(n.text)+2 && !strings.Contains(typed, "\n") {
			n.textAt = Position{File: at.File, Line: at.Line, Column: at.Column + 1}
		}
	default:
		n.plain = true
		// The parser drops the tabs inside a plain scalar.
		if strings.ReplaceAll(typed, "\t", "") == n.text {
			n.text, n.textAt = typed, at
		}
	}
	if n.plain && n.text != typed && innerTab.MatchString(typed) {
		return nil, mistake(at, "a value of several lines holds a tab", "put the value in quotes, or below a |")
	}
	return n, nil
}

var innerTab = regexp.MustCompile(`\S *\t[ \t]*\S`)

func (c *converter) block(from *ast.LiteralNode, at Position) *node {
	n := &node{kind: textNode, at: at, text: from.Value.Value, weight: nodeWeight + len(from.Value.Value)}
	if strings.HasPrefix(from.Start.Value, "|") {
		first := c.line(at.Line + 1 + len(n.text) - len(strings.TrimLeft(n.text, "\n")))
		n.textAt = Position{File: at.File, Line: at.Line + 1, Column: 1 + len(first) - len(strings.TrimLeft(first, " "))}
	}
	return n
}

func (c *converter) list(from *ast.SequenceNode, at Position) (*node, error) {
	n := &node{kind: listNode, at: at, weight: nodeWeight}
	for _, value := range from.Values {
		item, err := c.convert(value)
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

func (c *converter) mapping(pairs []*ast.MappingValueNode, at Position) (*node, error) {
	n := &node{kind: mapNode, at: at, weight: nodeWeight}
	var merged []*node
	seen := map[string]bool{}
	for _, pair := range pairs {
		key, err := c.convert(pair.Key)
		if err != nil {
			return nil, err
		}
		value, err := c.convert(pair.Value)
		if err != nil {
			return nil, err
		}
		if err := n.grow(key.weight + value.weight); err != nil {
			return nil, err
		}
		switch {
		case pair.Key.IsMergeKey() && value.kind == listNode:
			merged = append(merged, value.items...)
		case pair.Key.IsMergeKey():
			merged = append(merged, value)
		case key.kind != textNode:
			return nil, mistake(key.at, "a key must be a word", quoteRemedy)
		case seen[key.text]:
			return nil, mistake(key.at, fmt.Sprintf("the key %q is given twice", key.text), "remove one of the two")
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
