package advice

import (
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/jobs"
)

// AppendsUnsent names a file among the results that a command adds to without being sent it, or gives "".
func AppendsUnsent(s jobs.Step, argv []string, results string) string {
	covers := func(pattern, name string) bool { return among(name, []string{path.Clean(pattern)}) }
	for _, name := range shell.OutlineOf(shell.Join(argv), placeholder.Scope{}).Appends {
		name = path.Clean(name)
		if info, err := os.Stat(filepath.Join(results, name)); err == nil && info.Size() > 0 &&
			slices.ContainsFunc(s.Out, func(out string) bool { return covers(out, name) }) &&
			!slices.ContainsFunc(s.In, func(in jobs.Input) bool { return covers(in.Path, name) }) {
			return name
		}
	}
	return ""
}
