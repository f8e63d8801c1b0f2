package placeholder

import (
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// InAnyCase returns the place of the one name that differs from another at most in letter case, or -1.
func InAnyCase(names []string, name string) int {
	alike := func(other string) bool { return strings.EqualFold(name, other) }
	at := slices.IndexFunc(names, alike)
	if slices.ContainsFunc(names[at+1:], alike) {
		return -1
	}
	return at
}

var braces = lazy.Regexp(`\$?\{[^{}]+\}`)

// MatchCase spells as its column each {NAME} that scope lacks, and that differs from a column only in letter case.
func MatchCase(text string, scope Scope, columns []string) string {
	return braces().ReplaceAllStringFunc(text, func(typed string) string {
		if _, known := scope.leading(typed); typed[0] == '$' || known {
			return typed
		}
		for _, piece := range []Kind{Item, Folder, BaseNoExt, Base, NoExt} {
			if name, cut := strings.CutSuffix(typed[1:], piece.Suffix()+"}"); cut && InAnyCase(columns, name) >= 0 {
				return "{" + columns[InAnyCase(columns, name)] + piece.Suffix() + "}"
			}
		}
		return typed
	})
}
