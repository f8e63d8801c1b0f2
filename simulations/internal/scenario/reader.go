package scenario

import (
	"fmt"

	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
)

// format needs no limit on aliases, since peers, tasks and sessions have theirs.
var format = yamlfile.Format{Loose: true}

// reader adds the kinds of value that only scenarios have.
type reader struct {
	yamlfile.Reader
}

func mistake(file string, line int, message, remedy string) error {
	return &yamlfile.Error{At: yamlfile.Position{File: file, Line: line}, Message: message, Remedy: remedy}
}

func (r *reader) refuse(n *yamlfile.Node, key, remedy string) {
	r.Fail(n.At, fmt.Sprintf("%s is %.60q", key, r.Text(n, key)), remedy)
}

// mapping holds the keys that were given values.
type mapping struct {
	r      *reader
	at     *yamlfile.Node
	what   string
	keys   []string
	values map[string]*yamlfile.Node
}

func (m mapping) has(key string) bool           { return m.values[key] != nil }
func (m mapping) get(key string) *yamlfile.Node { return m.values[key] }

// need is get for a key that must be there. It never returns nil.
func (m mapping) need(key string) *yamlfile.Node {
	if !m.has(key) {
		m.r.Fail(m.at.At, fmt.Sprintf("%s lacks %q", m.what, key), "")
		return m.at
	}
	return m.get(key)
}

// mapping reads a mapping whose keys are among known, if any are given.
// It is empty for nil, and after a mistake, so that no more work is done.
func (r *reader) mapping(n *yamlfile.Node, what string, known ...string) mapping {
	m := mapping{r: r, at: n, what: what, values: map[string]*yamlfile.Node{}}
	if n == nil || r.Err != nil {
		return m
	}
	for _, f := range r.Fields(n, what, known...) {
		if !f.Value.Null {
			m.keys, m.values[f.Key] = append(m.keys, f.Key), f.Value
		}
	}
	return m
}

// list takes a value that stands alone for a list of one.
func (r *reader) list(n *yamlfile.Node, key string) []*yamlfile.Node {
	if len(n.Entries()) == 0 {
		r.Fail(n.At, key+" is empty", "give it an entry")
	}
	return n.Entries()
}
