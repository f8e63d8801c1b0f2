package executor

import (
	"bytes"
	"cmp"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// maxLogTries bounds the redirections that are looked for, and the files that are read.
const maxLogTries = 32

const shellWord = `((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)`

var (
	// stderrRedirect finds the file in 2> f, &> f, >& f, > f 2>&1, and a pipe of stderr to tee.
	// It is only a hint, so it need not parse bash, and it sees into quoted scripts too.
	stderrRedirect = lazy.Regexp(`(?:2>>?|&>>?|[^2]>&|(?:\|&|2>&1\s*\|)\s*tee\s(?:\s*-\w+\s)*)\s*` + shellWord + `|>\s*` + shellWord + `\s+2>&1`)
	shellVariable  = lazy.Regexp(`\$(?:\w+|\{[^}]*\})`)
	// logNames are the usual names of logs, the likeliest to hold an error first.
	logNames = []func() *regexp.Regexp{
		lazy.Regexp(`(?i)(^|[/._-])(err|errors?|stderr)(\.txt|\.log)?$`),
		lazy.Regexp(`(?i)(^|[/._-])log(\.txt)?$`),
		lazy.Regexp(`(?i)(^|/)logs?/`),
		lazy.Regexp(`(?i)(\.out|(^|[/._-])stdout(\.txt)?)$`),
	}
)

// findLog returns the end of the written file that is likeliest to be the task's log, if any is text.
func findLog(root *os.Root, written []writtenFile, script string) (name string, end []byte) {
	type candidate struct {
		writtenFile
		rank int
	}
	var candidates []candidate
	patterns := stderrTargets(script)
	for _, name := range logNames {
		patterns = append(patterns, name())
	}
	for _, file := range written {
		rank := slices.IndexFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(file.path) })
		if rank >= 0 && file.info.Size() > 0 {
			// Among redirections, the last that was written to is that of the command that failed.
			candidates = append(candidates, candidate{file, max(rank, len(patterns)-len(logNames)-1)})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), b.info.ModTime().Compare(a.info.ModTime()))
	})
	for _, c := range candidates[:min(len(candidates), maxLogTries)] {
		if end := readTextEnd(root, c.writtenFile); len(end) > 0 {
			return c.path, end
		}
	}
	return "", nil
}

// stderrTargets returns a pattern for each path that a script sends stderr to. A variable stands for anything.
func stderrTargets(script string) (patterns []*regexp.Regexp) {
	unquote := strings.NewReplacer(`'`, "", `"`, "", `\`, "")
	for _, match := range stderrRedirect().FindAllStringSubmatch(script[:min(len(script), 1<<20)], maxLogTries) {
		parts := shellVariable().Split(match[1]+match[2], -1)
		for i, part := range parts {
			parts[i] = unquote.Replace(part)
		}
		target := path.Clean(strings.Join(parts, "\x00"))
		if strings.Trim(target, "\x00") == "" || len(target) > maxShown {
			continue
		}
		// The script may have changed folder first.
		if p, err := regexp.Compile(`(^|/)` + strings.ReplaceAll(regexp.QuoteMeta(target), "\x00", ".*") + `$`); err == nil {
			patterns = append(patterns, p)
		}
	}
	return patterns
}

// readTextEnd returns nothing for a file that is not text.
func readTextEnd(root *os.Root, written writtenFile) []byte {
	file, err := root.Open(written.path)
	if err != nil {
		return nil
	}
	defer file.Close()
	size := written.info.Size()
	end := make([]byte, min(size, task.MaxLog))
	if _, err := file.ReadAt(end, size-int64(len(end))); err != nil {
		return nil
	}
	for cut := 0; size > task.MaxLog && cut < utf8.UTFMax-1 && !utf8.RuneStart(end[0]); cut++ {
		end = end[1:]
	}
	// A few bytes that are not UTF-8 may be a name in an older encoding.
	if bytes.IndexByte(end, 0) >= 0 || len(bytes.ToValidUTF8(end, nil)) < len(end)*9/10 {
		return nil
	}
	return end
}
