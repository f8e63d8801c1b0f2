package pool

import (
	"runtime/debug"
	"sync"
)

const module = "github.com/moyai-net/moyai"

// version is that of Moyai, also in a program that embeds it.
var version = sync.OnceValue(func() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&build.Main}, build.Deps...) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
})
