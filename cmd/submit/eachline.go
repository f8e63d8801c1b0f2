package main

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/moyai-net/moyai/internal/command"
	"github.com/moyai-net/moyai/internal/terminal"
	"github.com/moyai-net/moyai/jobs"
)

// maxItemBytes bounds what is read from a source that never ends.
const maxItemBytes = 256 << 20

// eachLine is the command line of "submit each", taken apart.
type eachLine struct {
	flags []string
	// words make up the command.
	words   []string
	sources []source
}

// source is a file of items, or else the items themselves.
type source struct {
	file  string
	items []string
}

func isSeparator(arg string) bool {
	return slices.Contains([]string{":::", "::::", ":::+", "::::+"}, arg)
}

func splitLine(flags *pflag.FlagSet, args []string) (line eachLine, err error) {
	end := slices.IndexFunc(args, isSeparator)
	if end < 0 {
		end = len(args)
	}
	for head := args[:end]; len(head) > 0; {
		arg, taken := head[0], 1
		switch {
		case arg == "--" && line.takesEveryFlag():
			line.words, taken = append(line.words, head[1:]...), len(head)
		case isFlag(arg) && (line.takesEveryFlag() || isKnownLongFlag(flags, arg)):
			if wantsValue(flags, arg) && len(head) > 1 {
				taken = 2
			}
			line.flags = append(line.flags, head[:taken]...)
		default:
			line.words = append(line.words, arg)
		}
		head = head[taken:]
	}
	line.sources, err = splitSources(args[end:])
	return line, err
}

// takesEveryFlag is false within an unquoted command, which has flags of its own.
func (l eachLine) takesEveryFlag() bool {
	return len(l.words) == 0 || len(l.words) == 1 && strings.ContainsAny(l.words[0], " \t\n")
}

func (l eachLine) flagAmongItems(flags *pflag.FlagSet) (string, bool) {
	for _, from := range l.sources {
		for _, item := range from.items {
			if isKnownLongFlag(flags, item) {
				return item, true
			}
		}
	}
	return "", false
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

func isKnownLongFlag(flags *pflag.FlagSet, arg string) bool {
	name, long := strings.CutPrefix(arg, "--")
	name, _, _ = strings.Cut(name, "=")
	return long && flags.Lookup(name) != nil
}

// wantsValue reports whether the next argument belongs to a flag.
func wantsValue(flags *pflag.FlagSet, arg string) bool {
	name, long := strings.CutPrefix(arg, "--")
	flag := flags.Lookup(name)
	if !long {
		flag = flags.ShorthandLookup(arg[len(arg)-1:])
	}
	return flag != nil && flag.NoOptDefVal == ""
}

// splitSources takes arguments that begin with a separator.
func splitSources(args []string) (sources []source, err error) {
	for len(args) > 0 {
		separator, values := args[0], args[1:]
		if next := slices.IndexFunc(values, isSeparator); next >= 0 {
			values = values[:next]
		}
		args = args[1+len(values):]
		if !strings.HasPrefix(separator, "::::") {
			sources = append(sources, source{items: values})
			continue
		}
		if len(values) == 0 || slices.Contains(values, "") {
			return nil, errors.New(":::: must be followed by the name of a file")
		}
		for _, file := range values {
			sources = append(sources, source{file: file})
		}
	}
	return sources, nil
}

func readItems(ctx context.Context, env *command.Env, sources []source, null bool) ([]string, error) {
	if len(sources) > 1 {
		return nil, command.Usage("submit each takes one source of items, and got %d\n"+
			"  put flags before ::: or ::::; for every combination of several lists, use a grid in a job file", len(sources))
	}
	from := source{file: "-"}
	if len(sources) == 1 {
		from = sources[0]
	}
	if from.file == "" {
		return from.items, nil
	}
	file := os.Stdin
	if from.file != "-" {
		var err error
		if file, err = os.Open(from.file); err != nil {
			return nil, command.Usage("cannot read the items: %w", err)
		}
		defer file.Close()
	}
	if terminal.IsTerminal(file) {
		env.Say("type an item a line, then Ctrl-D; or give the items after :::")
	}
	text, err := command.ReadAll(ctx, io.LimitReader(file, maxItemBytes+1))
	if err != nil {
		return nil, command.Usage("cannot read the items: %w", err)
	}
	return splitItems(text, null)
}

func splitItems(text string, null bool) ([]string, error) {
	end := "\n"
	if null {
		end = "\x00"
	}
	switch {
	case text == "":
		return nil, nil
	case len(text) > maxItemBytes || strings.Count(text, end) > jobs.MaxTasks:
		return nil, command.Usage("too many items: a job takes up to %s, in %s\n  give each task several, or split the list",
			terminal.Count(jobs.MaxTasks, "item"), terminal.Bytes(maxItemBytes))
	case !null && strings.Contains(text, "\x00"):
		return nil, command.Usage("the items hold a NUL byte\n  if NULs separate them, as from find -print0, give -0")
	case !null:
		text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	}
	return strings.Split(strings.TrimSuffix(text, end), end), nil
}
