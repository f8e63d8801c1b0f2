package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/moyai-net/moyai/internal/cli/advice"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/jobs"
)

const stderrLines = 20

// voice tells the user of one job's tasks, and of the commands that show more.
type voice struct {
	env *session.Env
	job string
	// spec is nil unless this command submitted the job.
	spec *jobs.Job
	// throwAway is true when no later command can ask about the job.
	throwAway bool
}

func (v voice) notice(text string) { v.env.Warn("%s", text+adviceOn(v.spec, text)) }

// adviceOn gives the lines to add to an account of steps that no peer takes.
func adviceOn(spec *jobs.Job, account string) (lines string) {
	for _, hint := range advice.Unserved(cmp.Or(spec, &jobs.Job{}), account) {
		lines += "\n  hint: " + terminal.Clean(hint)
	}
	return lines
}

func withAdvice(spec *jobs.Job, err error) error {
	if errors.Is(err, jobs.ErrNoPeer) {
		return fmt.Errorf("%w%s", err, adviceOn(spec, err.Error()))
	}
	return err
}

// task shows the stderr of a task that has ended, or how it failed.
func (v voice) task(t jobs.TaskReport) {
	switch {
	case t.State == jobs.Failed:
		v.failure(t)
	case isCut(t):
		v.env.Say("%s", t.Stderr)
		v.env.Warn("%s", v.cutNote(t))
	case t.Stderr != "":
		v.env.Say("%s", t.Stderr)
	}
}

// isCut goes by the limit for a peer of the first release, which sends only the end and no length.
func isCut(t jobs.TaskReport) bool {
	return t.Stderr != "" && (t.StderrBytes > int64(len(t.Stderr)) || t.StderrBytes == task.MaxStderr)
}

func (v voice) cutNote(t jobs.TaskReport) string {
	if t.StderrBytes == task.MaxStderr {
		return "(earlier stderr may be cut: a peer of the first release sends only the last 16 KiB)"
	} else if v.throwAway {
		return "(earlier stderr is cut; without --local, submit logs has all of it)"
	}
	return "(earlier stderr is cut; see all of it with: " + v.command("logs", t.Step, t.Item) + ")"
}

// command is the line that runs a subcommand on one task.
func (v voice) command(subcommand, step, item string) string {
	words := append(append([]string{"submit", subcommand}, v.env.HomeArgs()...), v.job, "--step", step)
	if item != "" {
		words = append(words, "--item", item)
	}
	for i, word := range words {
		words[i] = quote(word)
	}
	return strings.Join(words, " ")
}

// quote spells a word for bash, in characters that a terminal shows as they are.
func quote(word string) string {
	if terminal.Clean(word) == word {
		return shell.Quote(word)
	}
	escaped := []byte("$'")
	for _, b := range []byte(word) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			escaped = fmt.Appendf(escaped, `\x%02x`, b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped) + "'"
}

func nameOf(t jobs.TaskReport) string {
	if t.Item == "" {
		return fmt.Sprintf("step %q", t.Step)
	}
	return fmt.Sprintf("step %q, item %q,", t.Step, t.Item)
}

func (v voice) failure(t jobs.TaskReport) {
	text := nameOf(t) + " failed"
	if t.Peer != "" {
		text += " on " + terminal.Clean(t.Peer)
	}
	exit := fmt.Sprintf("exit status %d", t.Exit)
	if t.Exit != 0 && !strings.Contains(t.Error, exit) {
		text += " with " + exit
	}
	if t.Attempts > 1 {
		text += fmt.Sprintf(" (tried %d times)", t.Attempts)
	}
	if t.Error != "" {
		text += ": " + strings.TrimSpace(terminal.Indent("  ", t.Error))
	}
	if stderr := strings.TrimRight(t.Stderr, "\r\n"); stderr != "" && stderr != t.Error && !strings.HasPrefix(t.Error, stderr+"; ") {
		end, cut := lastLines(stderr)
		if text += end; cut || isCut(t) {
			text += "\n  " + v.cutNote(t)
		}
	} else if t.Log != "" {
		end, _ := lastLines(t.Log)
		text += "\n  it wrote nothing to stderr, and " + terminal.Clean(t.LogPath) + " ends:" + end
	}
	v.env.Fail("%s", text)
}

func lastLines(text string) (end string, cut bool) {
	lines := strings.Split(terminal.Indent("  | ", text), "\n")
	return "\n" + strings.Join(lines[max(0, len(lines)-stderrLines):], "\n"), len(lines) > stderrLines
}
