package scenario

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/moyai-net/moyai/internal/syntax/suggest"
	"github.com/moyai-net/moyai/internal/syntax/textfile"
	"github.com/moyai-net/moyai/jobs"
)

// reader takes values out of a YAML file. It keeps the first mistake and then
// gives harmless values, so that its callers need not check each call.
type reader struct {
	file string
	err  error
}

func mistake(file string, line int, message, remedy string) error {
	return &jobs.Error{Position: jobs.Position{File: file, Line: line}, Message: message, Remedy: remedy}
}

func readText(path string, limit int64) (string, error) {
	text, err := textfile.Read(path, limit)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return "", mistake(path, 0, "cannot be read: "+pathErr.Err.Error(), "")
	}
	if err != nil {
		return "", mistake(path, 0, err.Error(), "")
	}
	return text, nil
}

// parse returns the file's one document.
func (r *reader) parse(text string) (root *yaml.Node) {
	for documents := yaml.NewDecoder(strings.NewReader(text)); r.err == nil; {
		var document yaml.Node
		err := documents.Decode(&document)
		switch broken, located := errors.AsType[*yaml.LoadError](err); {
		case errors.Is(err, io.EOF) && root != nil:
			return root
		case errors.Is(err, io.EOF):
			r.keep(mistake(r.file, 0, "the file is empty", "a scenario needs peers and steps"))
		case located:
			r.keep(mistake(r.file, broken.Mark.Line, "broken YAML: "+broken.Message,
				"check the indentation (spaces, not tabs), brackets and quotes here and on the line above"))
		case err != nil:
			r.keep(mistake(r.file, 0, "broken YAML: "+err.Error(), ""))
		case blank(document.Content[0]):
		case root != nil:
			r.fail(document.Content[0], "a second YAML document starts here", "give it a file of its own")
		default:
			root = document.Content[0]
		}
	}
	return nil
}

func blank(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func (r *reader) keep(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *reader) fail(n *yaml.Node, message, remedy string) {
	if n != nil {
		r.keep(&jobs.Error{Position: jobs.Position{File: r.file, Line: n.Line, Column: n.Column}, Message: message, Remedy: remedy})
	}
}

func (r *reader) refuse(n *yaml.Node, key, remedy string) {
	r.fail(n, fmt.Sprintf("%s is %.60q", key, r.text(n, key)), remedy)
}

// resolve looks through an alias. Where there is no value, or after a mistake, it gives one of no kind.
func (r *reader) resolve(n *yaml.Node) *yaml.Node {
	switch {
	case n == nil || r.err != nil:
		return &yaml.Node{}
	case n.Kind == yaml.AliasNode:
		return n.Alias
	}
	return n
}

func (r *reader) isMapping(n *yaml.Node) bool { return r.resolve(n).Kind == yaml.MappingNode }

// mapping holds the keys that were given values.
type mapping struct {
	r      *reader
	at     *yaml.Node
	what   string
	keys   []string
	values map[string]*yaml.Node
}

func (m mapping) has(key string) bool       { return m.values[key] != nil }
func (m mapping) get(key string) *yaml.Node { return m.values[key] }

func (m mapping) need(key string) *yaml.Node {
	if !m.has(key) {
		m.r.fail(m.at, fmt.Sprintf("%s lacks %q", m.what, key), "")
	}
	return m.get(key)
}

// mapping reads a mapping whose keys are among known, if any are given. Nil is an empty one.
func (r *reader) mapping(n *yaml.Node, what string, known ...string) mapping {
	m := mapping{r: r, at: n, what: what, values: map[string]*yaml.Node{}}
	r.addPairs(&m, n, known, 0)
	return m
}

func (r *reader) addPairs(m *mapping, n *yaml.Node, known []string, merges int) {
	if !r.isMapping(n) || merges > maxMerges {
		r.fail(n, m.what+" must be a set of `key: value` pairs", "a space follows each colon")
		return
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(r.resolve(n).Content, 2) {
		key := r.text(pair[0], "a key")
		switch {
		case seen[key]:
			r.fail(pair[0], fmt.Sprintf("the key %.60q is given twice", key), "remove one of the two; a new entry of a list starts with a dash")
		case key == "<<":
			defer r.addPairs(m, pair[1], known, merges+1) // the mapping's own keys win
		case len(known) > 0 && !slices.Contains(known, key):
			r.fail(pair[0], fmt.Sprintf("unknown key %.60q in %s", key, m.what), oneOf(key, known))
		case !blank(pair[1]) && !m.has(key):
			m.keys, m.values[key] = append(m.keys, key), pair[1]
		}
		seen[key] = true
	}
}

func oneOf(word string, known []string) string {
	if meant, ok := suggest.Closest(word, known); ok {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return "use one of: " + strings.Join(known, ", ")
}

// list takes a value that stands alone for a list of one.
func (r *reader) list(n *yaml.Node, key string) []*yaml.Node {
	list := r.resolve(n)
	if list.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	if len(list.Content) == 0 {
		r.fail(n, key+" is empty", "give it an entry")
	}
	return list.Content
}

// text returns a value as it was typed, whatever type YAML would give it.
func (r *reader) text(n *yaml.Node, key string) string {
	value := r.resolve(n)
	if value.Kind != yaml.ScalarNode {
		r.fail(n, key+" takes one value, not a list or a mapping", "")
	}
	return strings.TrimSpace(value.Value)
}
