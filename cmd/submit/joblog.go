package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/jobs"
)

// joblog writes a line for each task that ends, in GNU parallel's format.
type joblog struct {
	file *os.File
	// command gives that of a task, by its number.
	command func(int) string
	err     error
}

// openJoblog adds to the file if a + stands before its name.
func openJoblog(name string, commandOf func(int) string) (*joblog, error) {
	mode := os.O_TRUNC
	if rest, add := strings.CutPrefix(name, "+"); add {
		name, mode = rest, os.O_APPEND
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if err != nil {
		return nil, session.Usage("--joblog: %w", err)
	}
	l := &joblog{file: file, command: commandOf}
	if info, err := file.Stat(); err != nil || info.Size() == 0 {
		_, l.err = file.WriteString("Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n")
	}
	return l, nil
}

func (l *joblog) add(t jobs.TaskReport) {
	if l.err != nil || t.Number == 0 {
		return
	}
	if t.State != jobs.Done {
		t.Exit = cmp.Or(t.Exit, -1)
	}
	_, l.err = fmt.Fprintf(l.file, "%d\t%s\t%.3f\t%10.3f\t0\t%d\t%d\t0\t%s\n", t.Number, cmp.Or(terminal.Clean(t.Peer), ":"),
		float64(max(t.Started.UnixMilli(), 0))/1000, t.Seconds, t.StdoutBytes, t.Exit, strings.ReplaceAll(l.command(t.Number), "\n", "\x00"))
}

func (l *joblog) close() error { return errors.Join(l.err, l.file.Close()) }
