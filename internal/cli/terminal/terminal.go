// Package terminal writes the commands' output: results, messages, tables and
// progress. Nothing that passes through it can drive the user's terminal.
package terminal

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"golang.org/x/term"
)

// Terminal is a command's stdout and stderr. It is safe for concurrent use.
type Terminal struct {
	stdout, stderr *os.File
	// out and err lead to the two files, and give up on a stalled pipe once interrupted is closed.
	out, err     io.Writer
	interrupted  chan struct{}
	interrupting sync.Once
	// screens are those of the two that were a terminal at the start.
	screens []*os.File
	// stdoutIsScreen is false when a file or a program gets stdout, byte for byte.
	stdoutIsScreen bool
	// canDraw is true when progress bars can have the bottom of the screen.
	canDraw bool
	colour  bool

	mu sync.Mutex
	// cleanOut is stdout's way to the screen, which leads through bars while they are drawn.
	cleanOut cleanWriter
	bars     *bars
	// midLine is true when stdout has left the cursor inside a line.
	midLine bool
}

// New looks at where the two files lead.
func New(stdout, stderr *os.File) *Terminal {
	stderrIsScreen := IsTerminal(stderr)
	smart := stderrIsScreen && os.Getenv("TERM") != "dumb"
	t := &Terminal{
		stdout: stdout, stderr: stderr,
		stdoutIsScreen: IsTerminal(stdout),
		// Bars would erase what the next program of a pipeline prints.
		canDraw: smart && !isPipe(stdout),
		colour:  smart && os.Getenv("NO_COLOR") == "" && enableColour(stderr),
	}
	t.cleanOut.w, t.interrupted = stdout, make(chan struct{})
	t.out, t.err = unlessStalled(stdout, t.interrupted), unlessStalled(stderr, t.interrupted)
	if t.stdoutIsScreen {
		t.screens = append(t.screens, stdout)
	}
	if stderrIsScreen {
		t.screens = append(t.screens, stderr)
	}
	return t
}

// Gone reports whether the user's terminal has been closed.
func (t *Terminal) Gone() bool {
	return slices.ContainsFunc(t.screens, func(f *os.File) bool { return !IsTerminal(f) })
}

// IsTerminal reports whether a person is at the other end of a file.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func isPipe(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
}

// Write writes to stdout.
func (t *Terminal) Write(p []byte) (int, error) {
	if !t.stdoutIsScreen {
		return t.out.Write(p)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(p) > 0 {
		t.midLine = p[len(p)-1] != '\n'
	}
	return t.cleanOut.Write(p)
}

// Close writes what stdout still holds back.
func (t *Terminal) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stdoutIsScreen {
		t.cleanOut.flush()
	}
}

// Println writes a line to stdout.
func (t *Terminal) Println(line string) error {
	_, err := io.WriteString(t, line+"\n")
	return err
}

// JSON writes a value to stdout.
func JSON[T any](t *Terminal, value T) error {
	encoder := json.NewEncoder(t)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// JSONList writes an array to stdout, even an empty one.
func JSONList[T any](t *Terminal, list []T) error {
	return JSON(t, append([]T{}, list...))
}

// Table writes rows to stdout, with their columns lined up.
func (t *Terminal) Table(rows [][]string) error {
	var table strings.Builder
	aligner := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Clean(cell)
		}
		fmt.Fprintln(aligner, strings.Join(cells, "\t"))
	}
	_ = aligner.Flush()
	for line := range strings.Lines(table.String()) {
		if err := t.Println(strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

// Say writes a message to stderr.
func (t *Terminal) Say(format string, args ...any) { t.message("", fmt.Sprintf(format, args...)) }

// Warn writes a message to stderr, with its first line in yellow.
func (t *Terminal) Warn(format string, args ...any) { t.message("33", fmt.Sprintf(format, args...)) }

// Fail writes a message to stderr, with its first line in red.
func (t *Terminal) Fail(format string, args ...any) { t.message("31", fmt.Sprintf(format, args...)) }

func (t *Terminal) message(colour, text string) {
	text = string(appendClean(nil, []byte(text), true))
	first, rest, _ := strings.Cut(strings.TrimSuffix(text, "\n")+"\n", "\n")
	if t.colour && colour != "" {
		first = "\x1b[" + colour + "m" + first + "\x1b[0m"
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.err
	if t.bars != nil {
		w = t.bars.container
	} else if t.midLine {
		first, t.midLine = "\n"+first, false
	}
	_, _ = io.WriteString(w, first+"\n"+rest)
}

// Log returns a writer that passes each write to stderr as a message.
func (t *Terminal) Log() io.Writer { return logWriter{t} }

type logWriter struct{ t *Terminal }

func (w logWriter) Write(p []byte) (int, error) {
	w.t.message("", string(p))
	return len(p), nil
}
