package software

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	format "github.com/moyai-net/moyai/internal/protocol/software"
)

const (
	// maxMention is more than the longest root.
	maxMention = 4<<10 + 1
	// maxShebang is how much of a script's first line Linux reads.
	maxShebang = 255
)

var errNoRoom = fmt.Errorf("%w: with no mounts its paths must change, and one has no room", ErrUnfit)

// relocation puts a folder's path before each mention of some roots. A nil one changes nothing.
type relocation []move

type move struct{ root, to string }

// with adds roots that lie in one folder. An inner root counts before an outer one, as it would be mounted over it.
func (r relocation) with(roots []string, to string) relocation {
	for _, root := range roots {
		r = append(r, move{root, to})
	}
	slices.SortStableFunc(r, func(a, b move) int { return len(b.root) - len(a.root) })
	return r
}

// path moves a whole path.
func (r relocation) path(name string) string {
	for _, m := range r {
		if format.Within(name, m.root) {
			return m.to + name
		}
	}
	return name
}

// text moves the paths that a text mentions.
func (r relocation) text(text string) string {
	if !slices.ContainsFunc(r, func(m move) bool { return strings.Contains(text, m.root) }) {
		return text
	}
	var moved strings.Builder
	_ = r.stream(&moved, bufio.NewReaderSize(strings.NewReader(text), 2*maxMention), false) // neither end can fail
	return moved.String()
}

// file is for the relocation of one package.
func (r relocation) file(to io.Writer, from io.Reader, f format.File) error {
	padded := f.Mentions == format.InStrings
	if padded && f.Room < len(r[0].to) {
		return fmt.Errorf("%w: with no mounts its path grows by %d bytes, and has room for %d; a peer with a shorter path to its home can run it",
			ErrUnfit, len(r[0].to), f.Room)
	}
	in, out := bufio.NewReaderSize(from, 64<<10), bufio.NewWriterSize(to, 64<<10)
	if start, _ := in.Peek(maxMention); !padded && bytes.HasPrefix(start, []byte("#!")) {
		line, _, _ := bytes.Cut(start, []byte("\n"))
		_, _ = out.WriteString(r.shebang(string(line))) // Flush reports a failure
		_, _ = in.Discard(len(line))                    // it has been peeked at
	}
	if err := r.stream(out, in, padded); err != nil {
		return err
	}
	return out.Flush()
}

// shebang has env start an interpreter whose new path the kernel would cut short.
func (r relocation) shebang(line string) string {
	moved := r.text(line)
	if moved == line || len(moved) <= maxShebang && !strings.Contains(r[0].to, " ") {
		return moved
	}
	words := strings.Fields(line[2:])
	if path.Base(words[0]) == "env" {
		words = slices.DeleteFunc(words[1:], func(word string) bool { return word == "-S" })
	}
	// spell quotes each word, and writes a path of the package with place.
	spell := func(place func(string) string) string {
		line := "#!/usr/bin/env -S"
		for _, word := range words {
			if r.path(word) != word {
				word = "'" + place(word) + "'"
			}
			line += " " + word
		}
		return line
	}
	if moved = spell(r.path); len(moved) <= maxShebang {
		return moved
	}
	return spell(path.Base) // the package leads the PATH
}

// stream copies a file and moves its mentions. In a padded one, each takes the place of NULs at the end of its string.
func (r relocation) stream(out io.Writer, in *bufio.Reader, padded bool) error {
	var before position
	owed := 0 // NULs
	for last := false; !last; {
		window, err := in.Peek(in.Size())
		if last = errors.Is(err, io.EOF); err != nil && !last {
			return err
		}
		end, copied := len(window), 0
		if !last {
			end -= maxMention
		}
		for i, c := range window[:end] {
			switch {
			case c == '/' && (padded || before.startsPath()):
				to := r.before(window[i:])
				if to == "" {
					break
				}
				if _, err := fmt.Fprintf(out, "%s%s", window[copied:i], to); err != nil {
					return err
				}
				if copied = i; padded {
					owed += len(to)
				}
			case owed > 0 && c == 0:
				if i+1 == len(window) || window[i+1] != 0 {
					return errNoRoom
				}
				if _, err := out.Write(window[copied:i]); err != nil {
					return err
				}
				copied, owed = i+1, owed-1
			}
			if !padded {
				before = before.after(c)
			}
		}
		if _, err := out.Write(window[copied:end]); err != nil {
			return err
		}
		_, _ = in.Discard(end) // it has been peeked at
	}
	if owed > 0 {
		return errNoRoom
	}
	return nil
}

// before returns what goes before a text, if that starts with a root.
func (r relocation) before(text []byte) string {
	for _, m := range r {
		if n := len(m.root); len(text) >= n && string(text[:n]) == m.root && (len(text) == n || !inName(text[n])) {
			return m.to
		}
	}
	return ""
}

func inName(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c >= 0x80 || strings.IndexByte("._-+~", c) >= 0
}

// position tells a path that starts, as in -L/env, from one that goes on, as in /usr/bin/env and $HOME/env.
type position uint8

const (
	between position = iota
	// inOption is in a word that starts with a dash.
	inOption
	// escaping is after a backslash, whose letter is no part of a name.
	escaping
	inPath
)

func (p position) startsPath() bool { return p != inPath }

func (p position) after(c byte) position {
	switch {
	case c == '\\':
		return escaping
	case c == '/' && p == between: // as in file:///env
		return between
	case c == '/', c == '}', c == ')':
		return inPath
	case !inName(c), p == escaping:
		return between
	case p == inOption, p == between && c == '-':
		return inOption
	}
	return inPath
}
