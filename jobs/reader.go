package jobs

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/labels"
	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
)

const (
	maxFileSize = 4 << 20
	// maxExpanded bounds a file with every alias written out, and with its placeholders filled in.
	maxExpanded = 32 << 20
)

// format is that of job and function files.
var format = yamlfile.Format{MaxExpanded: maxExpanded, Commands: true}

// reader adds the kinds of value that only jobs and functions have.
type reader struct {
	yamlfile.Reader
}

func (r *reader) check(at Position, found *problem) {
	if found != nil {
		r.Fail(at, found.message, found.remedy)
	}
}

// unset reports a key with no value, or with the null that programs write for one.
func unset(n *yamlfile.Node) bool {
	return n.Kind == yamlfile.Blank || n.Plain && (n.Text == "null" || n.Text == "~")
}

// fields returns the keys of a mapping that have values. All must be among known.
func (r *reader) fields(n *yamlfile.Node, what string, known ...string) []yamlfile.Field {
	return slices.DeleteFunc(r.Fields(n, what, known...), func(f yamlfile.Field) bool { return unset(f.Value) && f.Key != "each" })
}

// texts reads a list. It is not nil, even if empty.
func (r *reader) texts(n *yamlfile.Node, key string) []string {
	texts := []string{}
	for _, entry := range n.Entries() {
		if entry.Kind == yamlfile.Blank {
			r.Fail(entry.At, "an entry of "+key+" is empty", `remove it, or write "" for an empty text`)
		}
		texts = append(texts, r.Text(entry, key))
	}
	return texts
}

// words reads a list of names, which hold no spaces and so may share one text.
func (r *reader) words(n *yamlfile.Node, key string) []string {
	words := []string{}
	for _, text := range r.texts(n, key) {
		words = append(words, strings.Fields(strings.ReplaceAll(text, ",", " "))...)
	}
	return words
}

// pairs reads a mapping, or a list of KEY=VALUE.
func (r *reader) pairs(n *yamlfile.Node, key string) []yamlfile.Field {
	if n.Kind == yamlfile.Mapping {
		return n.Fields
	}
	var fields []yamlfile.Field
	for _, entry := range n.Entries() {
		if entry.Kind == yamlfile.Mapping {
			fields = append(fields, entry.Fields...)
			continue
		}
		name, value, err := labels.Parse(entry.Text)
		if err != nil {
			r.Fail(entry.At, key+" takes names with values", "write it like "+key+": {NAME: VALUE}")
		}
		fields = append(fields, yamlfile.Field{Key: name, At: entry.At, Value: &yamlfile.Node{Kind: yamlfile.Scalar, At: entry.At, Text: value}})
	}
	return fields
}

func (r *reader) textMap(n *yamlfile.Node, key string) map[string]string {
	texts := map[string]string{}
	for _, f := range r.pairs(n, key) {
		if f.Value.Kind == yamlfile.Blank && strings.ContainsAny(f.Key, ":=") {
			r.Fail(f.At, fmt.Sprintf("in %s, %q has no value", key, f.Key), "write NAME: VALUE, with a space after the colon")
		}
		texts[f.Key] = r.Text(f.Value, key)
	}
	return texts
}

func (r *reader) number(n *yamlfile.Node, key string, least int) int {
	number, err := strconv.Atoi(strings.TrimSpace(r.Text(n, key)))
	if err != nil || number < least {
		r.Fail(n.At, fmt.Sprintf("%s is %q", key, n.Text), fmt.Sprintf("give a whole number, %d or more", least))
	}
	return number
}

// asJSON gives a value as JSON. An empty object has a space in it, so that it is no placeholder.
func asJSON(n *yamlfile.Node) string {
	var members []string
	switch n.Kind {
	case yamlfile.Blank:
		return "null"
	case yamlfile.List:
		for _, item := range n.Items {
			members = append(members, asJSON(item))
		}
		return "[" + strings.Join(members, ",") + "]"
	case yamlfile.Mapping:
		if len(n.Fields) == 0 {
			return "{ }"
		}
		for _, f := range n.Fields {
			members = append(members, jsonString(f.Key)+":"+asJSON(f.Value))
		}
		return "{" + strings.Join(members, ",") + "}"
	default:
		if n.Plain && json.Valid([]byte(n.Text)) {
			return n.Text
		}
		return jsonString(n.Text)
	}
}

func jsonString(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}
