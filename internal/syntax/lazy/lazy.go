// Package lazy keeps work out of a program's start, which every submit and every slot's helper pays for.
package lazy

import (
	"regexp"
	"sync"
	"testing"
)

// Regexp compiles expr when it is first needed. In a test it does so at once, so that no mistake lies hidden.
func Regexp(expr string) func() *regexp.Regexp {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
	if testing.Testing() {
		compiled()
	}
	return compiled
}
