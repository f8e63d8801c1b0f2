package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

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
	// linked pairs its items with those of the source before it.
	linked bool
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
		case isFlag(arg) && (line.takesEveryFlag() || isOursAnywhere(longFlag(flags, arg))):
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
			if longFlag(flags, item) != nil {
				return item, true
			}
		}
	}
	return "", false
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

func longFlag(flags *pflag.FlagSet, arg string) *pflag.Flag {
	name, long := strings.CutPrefix(arg, "--")
	if name, _, _ = strings.Cut(name, "="); !long {
		return nil
	}
	return flags.Lookup(name)
}

func isOursAnywhere(flag *pflag.Flag) bool {
	if flag == nil {
		return false
	}
	_, onlyFirst := flag.Annotations[leadsOnly]
	return !onlyFirst
}

// wantsValue reports whether the next argument belongs to a flag.
func wantsValue(flags *pflag.FlagSet, arg string) bool {
	name, long := strings.CutPrefix(arg, "--")
	takesValue := func(flag *pflag.Flag) bool { return flag != nil && flag.NoOptDefVal == "" }
	if long {
		return takesValue(flags.Lookup(name))
	}
	for i := 1; i < len(arg); i++ {
		if takesValue(flags.ShorthandLookup(arg[i : i+1])) {
			return i == len(arg)-1
		}
	}
	return false
}

// splitSources takes arguments that begin with a separator.
func splitSources(args []string) (sources []source, err error) {
	for len(args) > 0 {
		separator, values := args[0], args[1:]
		if next := slices.IndexFunc(values, isSeparator); next >= 0 {
			values = values[:next]
		}
		args = args[1+len(values):]
		linked := strings.HasSuffix(separator, "+")
		if !strings.HasPrefix(separator, "::::") {
			sources = append(sources, source{items: values, linked: linked})
			continue
		}
		if len(values) == 0 || slices.Contains(values, "") {
			return nil, errors.New(":::: must be followed by the name of a file")
		}
		for _, file := range values {
			sources = append(sources, source{file: file, linked: linked})
		}
	}
	return sources, nil
}
