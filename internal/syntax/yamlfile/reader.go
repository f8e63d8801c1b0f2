package yamlfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/suggest"
)

// Reader takes values out of nodes. It keeps the first mistake and then goes
// on with harmless values, so that its callers need not check each call.
type Reader struct {
	Err error
}

// Fail notes a mistake, unless there is one already.
func (r *Reader) Fail(at Position, message, remedy string) {
	if r.Err == nil {
		r.Err = mistake(at, message, remedy)
	}
}

// Fields returns the keys of a mapping. If any are known, all must be among them.
func (r *Reader) Fields(n *Node, what string, known ...string) []Field {
	if n.Kind != Mapping {
		remedy := "a space follows each colon"
		if len(known) > 0 {
			remedy = "its keys are " + strings.Join(known, ", ") + "; " + remedy
		}
		r.Fail(n.At, what+" must be a set of `key: value` pairs", remedy)
	}
	for _, f := range n.Fields {
		if len(known) > 0 && !slices.Contains(known, f.Key) {
			r.Fail(f.At, fmt.Sprintf("unknown key %.80q in %s", f.Key, what),
				cmp.Or(n.cutAtComma(f.Key), suggest.ForLine("", f.Key), suggest.OneOf(f.Key, known)))
			return nil
		}
	}
	return slices.Clone(n.Fields)
}

// Text returns a single value as it was typed.
func (r *Reader) Text(n *Node, key string) string {
	switch {
	case n.LooksLikePlaceholder():
		written := "{}"
		if len(n.Fields) > 0 {
			written = "{" + n.Fields[0].Key + "}"
		}
		r.Fail(n.At, fmt.Sprintf("in %s, YAML reads a bare %s as a mapping", key, written), fmt.Sprintf("put it in quotes: %q", written))
	case n.Kind == Mapping:
		r.Fail(n.At, key+" takes a text here, not a mapping", quoteRemedy)
	case n.Kind == List:
		r.Fail(n.At, key+" takes one value here, not a list", "give one value; if the brackets are part of it, put it in quotes")
	}
	return n.Text
}

// Flag reads true, yes or on, or one of their opposites.
func (r *Reader) Flag(n *Node, key string) bool {
	switch strings.ToLower(r.Text(n, key)) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		r.Fail(n.At, fmt.Sprintf("%s is %q", key, n.Text), "write true or false")
	}
	return false
}
