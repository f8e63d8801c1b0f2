package yamlfile

import "strings"

// Kind is the shape of a value.
type Kind uint8

// The kinds of value.
const (
	Blank Kind = iota // a key with nothing after it
	Scalar
	List
	Mapping
)

// Node is a YAML value with its aliases and merges resolved. Every scalar is
// kept as the text that was typed, whatever type YAML would give it.
type Node struct {
	Kind Kind
	At   Position
	Text string
	// Plain means that Text had no quotes, Commented that a # ended it, and Null that YAML takes it for no value.
	Plain, Commented, Null bool
	// Braced means that a mapping was written between { and }.
	Braced bool
	// TextAt is where Text starts, if its lines and columns are those of the file.
	TextAt   Position
	Anchored bool
	Items    []*Node
	Fields   []Field
	weight   int
}

// Field is a key of a mapping, with its value.
type Field struct {
	Key   string
	At    Position
	Value *Node
}

// LooksLikePlaceholder reports what YAML makes of a bare {} or {name}.
func (n *Node) LooksLikePlaceholder() bool {
	return n.Braced && (len(n.Fields) == 0 || len(n.Fields) == 1 && n.Fields[0].Value.Kind == Blank)
}

// Get returns the value of a key, or nil.
func (n *Node) Get(key string) *Node {
	for _, f := range n.Fields {
		if f.Key == key {
			return f.Value
		}
	}
	return nil
}

// Entries takes a value that stands alone for a list of one.
func (n *Node) Entries() []*Node {
	if n.Kind == List {
		return n.Items
	}
	return []*Node{n}
}

// Numeric reports a text that could be a part of a list of ranges.
func Numeric(text string) bool { return strings.Trim(text, "-0123456789. ") == "" }

// cutAtComma is the remedy for a key that is the rest of the value before it, if it looks so.
func (n *Node) cutAtComma(key string) string {
	if n.Braced && Numeric(key) {
		return "between { and } a comma ends a value, so put the whole value in quotes"
	}
	return ""
}
