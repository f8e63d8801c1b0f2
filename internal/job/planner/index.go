package planner

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// index is a radix tree from text to values. It finds the keys that begin a
// path, and those that a path begins, without looking at any other.
type index[T any] struct {
	key      string      // all of it, so that a walk builds no strings
	children []*index[T] // in byte order
	values   []T
}

// child finds where the way to key, which is longer than x.key, leaves x.
func (x *index[T]) child(key string) (int, bool) {
	at := len(x.key)
	return slices.BinarySearchFunc(x.children, key[at], func(c *index[T], b byte) int {
		return cmp.Compare(c.key[at], b)
	})
}

// branch returns the node for key, making it if need be. A node never moves.
func (x *index[T]) branch(key string) *index[T] {
	for len(x.key) < len(key) {
		i, found := x.child(key)
		if !found {
			x.children = slices.Insert(x.children, i, &index[T]{key: key})
		} else if next := x.children[i]; !strings.HasPrefix(key, next.key) {
			x.children[i] = &index[T]{key: commonPrefix(key, next.key), children: []*index[T]{next}}
		}
		x = x.children[i]
	}
	return x
}

// along yields the nodes with values whose keys begin text, shortest first.
func (x *index[T]) along(text string) iter.Seq[*index[T]] {
	return func(yield func(*index[T]) bool) {
		for at := x; strings.HasPrefix(text, at.key); {
			if len(at.values) > 0 && !yield(at) || len(at.key) == len(text) {
				return
			}
			i, found := at.child(text)
			if !found {
				return
			}
			at = at.children[i]
		}
	}
}

// from yields the nodes with values whose keys begin with prefix, in byte order.
func (x *index[T]) from(prefix string) iter.Seq[*index[T]] {
	return func(yield func(*index[T]) bool) {
		at := x
		for len(at.key) < len(prefix) {
			i, found := at.child(prefix)
			if !found {
				return
			}
			at = at.children[i]
		}
		if strings.HasPrefix(at.key, prefix) {
			at.walk(yield)
		}
	}
}

func (x *index[T]) walk(yield func(*index[T]) bool) bool {
	if len(x.values) > 0 && !yield(x) {
		return false
	}
	for _, child := range x.children {
		if !child.walk(yield) {
			return false
		}
	}
	return true
}

// around yields, once each, the nodes along text and those from prefix, which text begins.
func (x *index[T]) around(text, prefix string) iter.Seq[*index[T]] {
	return func(yield func(*index[T]) bool) {
		for at := range x.along(text) {
			if len(at.key) < len(prefix) && !yield(at) {
				return
			}
		}
		x.from(prefix)(yield)
	}
}

// near yields the nodes whose keys could be, or begin, a path that overlaps the pattern.
func (x *index[T]) near(p pattern) iter.Seq[*index[T]] {
	if p.glob != nil {
		return x.around(p.glob.prefix, p.glob.prefix)
	}
	return x.around(p.text, below(p.text))
}

func commonPrefix(a, b string) string {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return a[:n]
}
