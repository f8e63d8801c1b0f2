package jobs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/labels"
	"github.com/moyai-net/moyai/internal/syntax/suggest"
)

// reader takes typed values out of nodes. It keeps the first mistake and then
// gives zero values, so that its callers need not check each call.
type reader struct {
	err error
}

func (r *reader) fail(at Position, message, remedy string) {
	if r.err == nil {
		r.err = mistake(at, message, remedy)
	}
}

func (r *reader) check(at Position, found *problem) {
	if found != nil {
		r.fail(at, found.message, found.remedy)
	}
}

// unset reports a key with no value, or with the null that programs write for one.
func (n *node) unset() bool {
	return n.kind == blankNode || n.plain && (n.text == "null" || n.text == "~")
}

// looksLikePlaceholder reports what YAML makes of a bare {} or {name}.
func (n *node) looksLikePlaceholder() bool {
	return n.braced && (len(n.fields) == 0 || len(n.fields) == 1 && n.fields[0].value.kind == blankNode)
}

func (n *node) field(key string) *node {
	for _, f := range n.fields {
		if f.key == key {
			return f.value
		}
	}
	return nil
}

// entries takes a value that stands alone for a list of one.
func (n *node) entries() []*node {
	if n.kind == listNode {
		return n.items
	}
	return []*node{n}
}

// fields returns the keys of a mapping that have values. All must be among known.
func (r *reader) fields(n *node, what string, known ...string) []field {
	if n.kind != mapNode {
		r.fail(n.at, what+" must be a set of `key: value` pairs", "its keys are "+strings.Join(known, ", ")+"; a space follows each colon")
		return nil
	}
	var set []field
	for _, f := range n.fields {
		if !slices.Contains(known, f.key) {
			r.fail(f.at, fmt.Sprintf("unknown key %.80q in %s", f.key, what), cmp.Or(cutAtComma(n, f.key), suggest.ForLine("", f.key), oneOf(f.key, known)))
		} else if !f.value.unset() || f.key == "each" {
			set = append(set, f)
		}
	}
	return set
}

func numeric(text string) bool { return strings.Trim(text, "-0123456789. ") == "" }

// cutAtComma is the remedy for a key that is the rest of the value before it, if it looks so.
func cutAtComma(mapping *node, key string) string {
	if mapping.braced && numeric(key) {
		return `between { and } a comma ends a value, so put it in quotes: "1..3,7"`
	}
	return ""
}

func (r *reader) text(n *node, key string) string {
	switch {
	case n.looksLikePlaceholder():
		written := "{}"
		if len(n.fields) > 0 {
			written = "{" + n.fields[0].key + "}"
		}
		r.fail(n.at, fmt.Sprintf("in %s, YAML reads a bare %s as a mapping", key, written), fmt.Sprintf("put it in quotes: %q", written))
	case n.kind == mapNode:
		r.fail(n.at, key+" takes a text here, not a mapping", quoteRemedy)
	case n.kind == listNode:
		r.fail(n.at, key+" takes one value here, not a list", "give one value; if the brackets are part of it, put it in quotes")
	}
	return n.text
}

// texts reads a list. It is not nil, even if empty.
func (r *reader) texts(n *node, key string) []string {
	texts := []string{}
	for _, entry := range n.entries() {
		if entry.kind == blankNode {
			r.fail(entry.at, "an entry of "+key+" is empty", `remove it, or write "" for an empty text`)
		}
		texts = append(texts, r.text(entry, key))
	}
	return texts
}

// words reads a list of names, which hold no spaces and so may share one text.
func (r *reader) words(n *node, key string) []string {
	words := []string{}
	for _, text := range r.texts(n, key) {
		words = append(words, strings.Fields(strings.ReplaceAll(text, ",", " "))...)
	}
	return words
}

// pairs reads a mapping, or a list of KEY=VALUE.
func (r *reader) pairs(n *node, key string) []field {
	if n.kind == mapNode {
		return n.fields
	}
	var fields []field
	for _, entry := range n.entries() {
		if entry.kind == mapNode {
			fields = append(fields, entry.fields...)
			continue
		}
		name, value, err := labels.Parse(entry.text)
		if err != nil {
			r.fail(entry.at, key+" takes names with values", "write it like "+key+": {NAME: VALUE}")
		}
		fields = append(fields, field{key: name, at: entry.at, value: &node{kind: textNode, at: entry.at, text: value}})
	}
	return fields
}

func (r *reader) textMap(n *node, key string) map[string]string {
	texts := map[string]string{}
	for _, f := range r.pairs(n, key) {
		if f.value.kind == blankNode && strings.ContainsAny(f.key, ":=") {
			r.fail(f.at, fmt.Sprintf("in %s, %q has no value", key, f.key), "write NAME: VALUE, with a space after the colon")
		}
		texts[f.key] = r.text(f.value, key)
	}
	return texts
}

func (r *reader) flag(n *node, key string) bool {
	switch strings.ToLower(r.text(n, key)) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		r.fail(n.at, fmt.Sprintf("%s is %q", key, n.text), "write true or false")
	}
	return false
}

func (r *reader) number(n *node, key string, least int) int {
	number, err := strconv.Atoi(strings.TrimSpace(r.text(n, key)))
	if err != nil || number < least {
		r.fail(n.at, fmt.Sprintf("%s is %q", key, n.text), fmt.Sprintf("give a whole number, %d or more", least))
	}
	return number
}

// json gives a value as JSON. An empty object has a space in it, so that it is no placeholder.
func (n *node) json() string {
	var members []string
	switch n.kind {
	case blankNode:
		return "null"
	case listNode:
		for _, item := range n.items {
			members = append(members, item.json())
		}
		return "[" + strings.Join(members, ",") + "]"
	case mapNode:
		if len(n.fields) == 0 {
			return "{ }"
		}
		for _, f := range n.fields {
			members = append(members, jsonString(f.key)+":"+f.value.json())
		}
		return "{" + strings.Join(members, ",") + "}"
	default:
		if n.plain && json.Valid([]byte(n.text)) {
			return n.text
		}
		return jsonString(n.text)
	}
}

func jsonString(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}
