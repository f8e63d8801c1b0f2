// Package labels matches what a step asks for in `where` against a peer's labels.
package labels

import (
	"fmt"
	"strings"
)

// Parse splits KEY=VALUE.
func Parse(text string) (key, value string, err error) {
	key, value, ok := strings.Cut(text, "=")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	if !ok || key == "" {
		return "", "", fmt.Errorf("%q is not a label: write KEY=VALUE, such as site=/tokyo/lab", text)
	}
	return key, value, nil
}

// Match reports whether a peer has every label in where.
func Match(where, have map[string]string) bool {
	_, found := Unmet(where, have)
	return !found
}

// Unmet returns the first key of where, in byte order, that a peer's labels do
// not satisfy. A value that starts with a slash is satisfied by any path below it too.
func Unmet(where, have map[string]string) (key string, found bool) {
	for name, wanted := range where {
		if value, ok := have[name]; ok && satisfies(value, wanted) {
			continue
		}
		if !found || name < key {
			key, found = name, true
		}
	}
	return key, found
}

func satisfies(value, wanted string) bool {
	return value == wanted ||
		strings.HasPrefix(wanted, "/") && strings.HasPrefix(value+"/", strings.TrimSuffix(wanted, "/")+"/")
}
