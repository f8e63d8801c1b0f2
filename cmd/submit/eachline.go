package main

import (
	"errors"
	"fmt"
	"os"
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
	// taken are the flags that GNU parallel would have left to the command.
	taken []string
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
		case isFlag(arg) && (line.takesEveryFlag() || slices.Contains(oursAnywhere, nameOfFlag(arg))):
			if len(line.words) > 0 && (!line.takesEveryFlag() || isLikelyTheCommands(flags, arg)) {
				line.taken = append(line.taken, strings.SplitN(arg, "=", 2)[0])
			}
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

// oursAnywhere are the flags that the first release took out of an unquoted command. No
// other may join them, since a command that has such a flag of its own would lose it.
var oursAnywhere = strings.Fields(`in out null name needs allow-failure where env uses network cpus gpus memory timeout retries
	copies verify dir set keep-order keep-all resume detach wait-for-peers scorer dry-run local offer report home help`)

// nameOfFlag is empty for all but a long flag.
func nameOfFlag(arg string) string {
	name, long := strings.CutPrefix(arg, "--")
	if name, _, _ = strings.Cut(name, "="); !long {
		return ""
	}
	return name
}

// isLikelyTheCommands reports a flag that many programs have too, as in: 'grep -c x' -v
func isLikelyTheCommands(flags *pflag.FlagSet, arg string) bool {
	name := nameOfFlag(arg)
	return name == "" && !strings.ContainsAny(arg[1:2], "0kjCah") && flags.ShorthandLookup(arg[1:2]) != nil ||
		slices.Contains([]string{"verbose", "quote", "link", "delay", "delimiter", "replace", "results"}, name)
}

// notices tell of words that may not be taken as they were meant.
func (l eachLine) notices(flags *pflag.FlagSet) (notices []string) {
	if len(l.taken) > 0 {
		notices = append(notices, "submit takes "+strings.Join(l.taken, ", ")+" for its own, and not for the command's\n"+
			"  put submit's flags before the command, and -- between them if the command has such a flag")
	}
	for _, from := range l.sources {
		if at := slices.IndexFunc(from.items, func(item string) bool { return flags.Lookup(nameOfFlag(item)) != nil }); at >= 0 {
			notices = append(notices, from.items[at]+" is taken for an item; flags stand before :::")
			break
		}
	}
	if slices.ContainsFunc(strings.Fields(os.Getenv("PARALLEL")), func(word string) bool {
		flag := flags.Lookup(nameOfFlag(word))
		return flag == nil || !flag.Hidden
	}) {
		notices = append(notices, "the options in $PARALLEL are GNU parallel's, and are not used; give them on the command line")
	}
	return notices
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

// insteadOf says what does the work of GNU parallel's options that are not supported.
var insteadOf = map[string]string{
	"S sshlogin sshloginfile slf onall nonall filter-hosts hostgroups": "tasks run on the network's peers; --where picks among them",
	"basefile bf transfer transferfile tf":                             "items that name files are sent; --in sends others",
	"return trc cleanup":                                               "--out brings files back, and nothing stays on the peers",
	"workdir wd tmpdir":                                                "each task has a fresh folder, with its items and what --in names",
	"memfree memsuspend":                                               "--memory sets memory aside for each task",
	"load nice noswap":                                                 "each peer's owner says when it works, and tasks run at the lowest priority",
	"retry-failed":                                                     "give the command and its items again, with --resume-failed",
	"files output-as-files":                                            "--results saves what each task prints",
	"rpl parens er extensionreplace bnr dnr bner seqreplace i":         "-I renames {}, and --plus has more placeholders",
	"cat fifo": "with --pipe, a command can read /dev/stdin, or first save it with cat > FILE",
	"csv":      "the table of a job file reads CSV",
}

// explainUnknown names an option that is not supported.
func explainUnknown(err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	name, dashes := unknown.GetSpecifiedName(), "--"
	if unknown.GetSpecifiedShortnames() != "" {
		dashes = "-"
	}
	for names, hint := range insteadOf {
		if slices.Contains(strings.Fields(names), name) {
			return fmt.Errorf("GNU parallel's %s%s is not supported: %s", dashes, name, hint)
		}
	}
	return fmt.Errorf("unknown flag: %s%s; if it is GNU parallel's, it is not supported", dashes, name)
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
