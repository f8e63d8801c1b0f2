package main

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/moyai-net/moyai/internal/cli/flagvalue"
	"github.com/moyai-net/moyai/internal/cli/parallel"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/internal/syntax/units"
	"github.com/moyai-net/moyai/jobs"
)

// parallelOptions are GNU parallel's, with its meaning.
type parallelOptions struct {
	// argFiles are sources that stand before those on the command line.
	argFiles []source
	// delimiter ends each item. Empty means a line ending of any kind.
	delimiter      string
	link, nonEmpty bool
	colsep         *regexp.Regexp
	// header counts the lines that are no items.
	header int

	// most is the items or records of a task, or -1 if no option has said.
	most                   int
	repeat, many, xargs    bool
	repeatEach             bool
	replace                string
	plus, quote            bool
	functions              []string
	pipe, pipePart         bool
	records                parallel.Records
	recordStart, recordEnd *string
	blocksForEachSlot      int
	jobs                   jobsRule
	halt                   haltRule
	resumeFailed, show     bool
	tag, echo, trace       bool
	lineBuffer, ungroup    bool
	tagString              *string
	joblog, resultsWhere   string
}

// otherNames are GNU parallel's further spellings of an option.
var otherNames = map[string]string{
	"maxprocs": "max-procs", "col-sep": "colsep", "argfile": "arg-file", "keeporder": "keep-order",
	"xapply": "link", "norunifempty": "no-run-if-empty", "maxargs": "max-args", "maxreplaceargs": "max-replace-args",
	"maxlines": "max-lines", "tag-string": "tagstring", "dr": "dryrun", "jl": "joblog", "result": "results", "res": "results",
	"line-buffered": "line-buffer", "linebuffer": "line-buffer", "linebuffered": "line-buffer", "lb": "line-buffer",
	"resumefailed": "resume-failed", "halt-on-error": "halt", "haltonerror": "halt", "spreadstdin": "pipe", "pipe-part": "pipepart",
	"block-size": "block", "blocksize": "block", "removerecsep": "remove-rec-sep", "rrs": "remove-rec-sep",
	"willcite": "will-cite", "nonotice": "no-notice", "nn": "no-notice",
}

func (o *eachOptions) addParallelFlags(f *pflag.FlagSet) {
	o.addItemFlags(f)
	o.addRunFlags(f)
	o.addOutputFlags(f)
	o.addPipeFlags(f)
	// Scripts have these, and what they ask for happens anyway.
	for _, name := range []string{"bar", "eta", "progress", "group", "will-cite", "no-notice"} {
		f.Bool(name, false, "")
		f.Lookup(name).Hidden = true
	}
	f.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if usual, other := otherNames[name]; other {
			name = usual
		}
		return pflag.NormalizedName(name)
	})
}

func nonEmpty(kind string, set func(string)) pflag.Value {
	return flagvalue.Func(kind, func(text string) error {
		if text == "" {
			return errors.New("it must not be empty")
		}
		set(text)
		return nil
	})
}

func (o *eachOptions) addItemFlags(f *pflag.FlagSet) {
	f.VarP(nonEmpty("FILE", func(file string) { o.argFiles = append(o.argFiles, source{file: file}) }),
		"arg-file", "a", "take items from the lines of a file, as :::: does (repeats; default: none)")
	f.VarP(nonEmpty("TEXT", func(text string) { o.delimiter = unescape(text) }),
		"delimiter", "d", `what ends an item, such as , or \t (default: a newline)`)
	f.BoolVarP(&o.nonEmpty, "no-run-if-empty", "r", false, "skip the items that are blank (default: no)")
	f.BoolVar(&o.link, "link", false, "take one item of each source for a task; shorter sources start again (default: every combination)")
	f.VarP(flagvalue.Func("REGEXP", func(text string) (err error) {
		o.colsep, err = regexp.Compile(text)
		return err
	}), "colsep", "C", "split each item into {1}, {2} and so on (default: no columns; with --header, at tabs)")
	f.Var(flagvalue.Func(":", func(text string) error {
		if flagvalue.Count(&o.header, 0, math.MaxInt16).Set(strings.Replace(text, ":", "1", 1)) != nil {
			return errors.New(`write "--header :" or, with --pipe, a number of lines`)
		}
		return nil
	}), "header", "the first item of each source names its columns; with --pipe, the first line starts every block (default: no header)")

	o.most = -1
	most := flagvalue.Func("N", func(text string) error {
		count, err := parseQuantity(text)
		if o.most = int(min(count, math.MaxInt32)); err != nil {
			return errors.New("give a number, such as 100 or 10k")
		}
		return nil
	})
	f.VarP(most, "max-args", "n", "give each task this many items or, with --pipe, records (default: 1)")
	f.VarP(flagvalue.Func("N", func(text string) error {
		o.repeat = true
		return most.Set(text)
	}), "max-replace-args", "N", "as -n, and repeat the word around {} for each item (default: 1)")
	f.BoolVarP(&o.many, "many", "m", false, "give each task many items, and share them evenly among the slots (default: no)")
	f.BoolVarP(&o.repeatEach, "many-words", "X", false, "as -m, and repeat the word around {} for each item (default: no)")
	f.BoolVar(&o.xargs, "xargs", false, "give each task as many items as its command has room for (default: no)")
	f.VarP(nonEmpty("TEXT", func(text string) { o.replace = text }), "replace", "I", "the placeholder for the item (default: {})")
	f.BoolVar(&o.plus, "plus", false, "more placeholders: {..} {+.} {+/} {##} {0#} {:-DEFAULT} {#PREFIX} {%SUFFIX} {/OLD/NEW}… (default: no)")
	f.BoolVarP(&o.quote, "quote", "q", false, "each word of the command is one argument, and no shell syntax (default: no)")
}

func (o *eachOptions) addRunFlags(f *pflag.FlagSet) {
	jobs := flagvalue.Func("N", o.jobs.set)
	f.VarP(jobs, "jobs", "j", "run at most N tasks at once on all peers together; N%, +N and -N go by their slots (default: one for each slot)")
	f.VarP(jobs, "max-procs", "P", "the same as --jobs (default: one for each slot)")
	f.Var(flagvalue.Func("DURATION", func(text string) (err error) {
		o.step.Delay, err = units.ParseDuration(text)
		return err
	}), "delay", "the least time between the starts of two tasks (default: none)")
	f.Var(flagvalue.Func("WHEN,WHY=N", o.halt.set), "halt", "stop now or soon, after N or N% of the tasks fail, are a success or are done: soon,fail=1 (default: never)")
	f.BoolVar(&o.resumeFailed, "resume-failed", false, "run only the tasks that --joblog does not show to have succeeded (default: all)")
	f.BoolVar(&o.show, "dryrun", false, "print each task's command, and run nothing (default: run)")

	retries := f.Lookup("retries")
	retries.Usage = "how often a failing task is tried in all (default: 3)"
	further := retries.Value
	retries.Value = flagvalue.Func("N", func(text string) error {
		err := further.Set(text)
		*o.step.Retries = max(*o.step.Retries-1, 0)
		return err
	})

	env := f.Lookup("env")
	variables := env.Value
	env.Value = flagvalue.Func(variables.Type(), func(text string) error {
		if text == "" || strings.Contains(text, "=") {
			return variables.Set(text)
		}
		for name := range strings.SplitSeq(text, ",") {
			if name == "_" {
				o.env.Warn("--env _ passes on only the variable _, and not all that GNU parallel would; name each one")
			}
			if parallel.IsFunction(name) {
				o.functions = append(o.functions, name)
			} else if err := variables.Set(name); err != nil {
				return err
			}
		}
		return nil
	})
}

func (o *eachOptions) addOutputFlags(f *pflag.FlagSet) {
	f.BoolVar(&o.tag, "tag", false, "start each line that a task prints with its item and a tab (default: no)")
	f.Var(flagvalue.Func("TEXT", func(text string) error {
		o.tagString = new(unescape(text))
		return nil
	}), "tagstring", "as --tag, with this text and its placeholders for the item (default: none)")
	f.BoolVar(&o.lineBuffer, "line-buffer", false, "print each line as soon as a task has written it (default: a task's output when it ends)")
	f.BoolVarP(&o.ungroup, "ungroup", "u", false, "print all as it is written, even half a line (default: no)")
	f.BoolVarP(&o.trace, "verbose", "t", false, "print each task's command on stderr, before its output (default: no)")
	f.BoolVarP(&o.echo, "echo", "v", false, "print each task's command on stdout, before its output (default: no)")
	f.StringVar(&o.joblog, "joblog", "", "write a line for each task that ends to this `FILE`; +FILE adds to it (default: none)")
	f.Var(nonEmpty("DIR", func(name string) { o.resultsWhere = name }), "results",
		"save what tasks print under this folder, in files that its placeholders name, or in a .csv or .tsv file (default: print it)")
}

func (o *eachOptions) addPipeFlags(f *pflag.FlagSet) {
	text := func(to **string) pflag.Value {
		return flagvalue.Func("TEXT", func(text string) error {
			*to = new(unescape(text))
			return nil
		})
	}
	f.BoolVar(&o.pipe, "pipe", false, "cut stdin between records into blocks, each the stdin of a task (default: its lines are items)")
	f.BoolVar(&o.pipePart, "pipepart", false, "as --pipe, for the files after -a or :::: (default: no)")
	f.Var(flagvalue.Func("SIZE", func(text string) (err error) {
		if count, relative := strings.CutPrefix(text, "-"); relative {
			return flagvalue.Count(&o.blocksForEachSlot, 1, jobs.MaxTasks).Set(count)
		}
		if o.records.Size, err = parseQuantity(text); err == nil && o.records.Size < 1 {
			return errors.New("it must be at least one byte")
		}
		return err
	}), "block", "the size of a block; 1k is 1000 and 1K is 1024. With --pipepart, -N gives each slot N blocks (default: 1M)")
	f.Var(text(&o.recordStart), "recstart", "what a record starts with, such as > (default: anything)")
	f.Var(text(&o.recordEnd), "recend", "what a record ends with (default: a newline; with --recstart, anything)")
	f.VarP(flagvalue.Count(&o.records.Lines, 1, math.MaxInt32), "max-lines", "L", "with --pipe, the lines of a record (default: 1)")
	f.BoolVar(&o.records.Bare, "remove-rec-sep", false, "with --pipe, take the records' starts and ends out (default: no)")
}

var escapeSequence = lazy.Regexp(`\\([tnr]|[0-3][0-7]{2}|[0-7])`)

// unescape reads \t, \n, \r and octal bytes.
func unescape(text string) string {
	return escapeSequence().ReplaceAllStringFunc(text, func(escape string) string {
		if at := strings.IndexByte("tnr", escape[1]); at >= 0 {
			return "\t\n\r"[at : at+1]
		}
		code, _ := strconv.ParseUint(escape[1:], 8, 8)
		return string([]byte{byte(code)})
	})
}

// parseQuantity takes 1k for 1000, and 1K for 1024.
func parseQuantity(text string) (int64, error) {
	size, err := units.ParseSize(text)
	if err != nil {
		return 0, err
	}
	if power := 1 + strings.IndexByte("kmgt", text[len(text)-1]); power > 0 {
		size = int64(math.Round(float64(size) * math.Pow(1000.0/1024, float64(power))))
	}
	return size, nil
}

func (o *parallelOptions) cuts() bool { return o.pipe || o.pipePart }

func (o *parallelOptions) groups() bool {
	return !o.cuts() && (o.most >= 0 || o.many || o.repeatEach || o.xargs)
}

func (o *parallelOptions) live() bool { return o.lineBuffer || o.ungroup }

// firstGiven returns the first of some options that the command line has, as it is written, or "".
func firstGiven(f *pflag.FlagSet, names ...string) string {
	at := slices.IndexFunc(names, f.Changed)
	if at < 0 {
		return ""
	} else if short := f.Lookup(names[at]).Shorthand; short != "" {
		return "-" + short
	}
	return "--" + names[at]
}

func (o *eachOptions) checkParallel(f *pflag.FlagSet, sources []source) error {
	ofItems := firstGiven(f, "null", "colsep", "delimiter", "no-run-if-empty", "link", "many", "many-words", "xargs")
	ofBlocks := firstGiven(f, "block", "recstart", "recend", "remove-rec-sep", "max-lines")
	ofStdin := firstGiven(f, "pipe", "max-args", "max-replace-args", "max-lines", "remove-rec-sep")
	watching := firstGiven(f, "joblog", "results", "tagstring", "verbose", "echo", "line-buffer", "ungroup")
	switch {
	case o.pipePart && ofStdin != "":
		return session.Usage("--pipepart cuts files by size, and cannot go with %s", ofStdin)
	case o.pipePart && (len(sources) == 0 || slices.ContainsFunc(sources, func(s source) bool { return s.file == "" || s.file == "-" })):
		return session.Usage("--pipepart cuts the files after -a or ::::, and cannot go with ::: or stdin\n  for stdin there is --pipe")
	case o.pipe && len(sources) > 0:
		return session.Usage("--pipe reads stdin, and cannot go with :::, :::: or -a\n  for a file there is --pipepart")
	case o.cuts() && ofItems != "":
		return session.Usage("%s is for items, and cannot go with --pipe or --pipepart", ofItems)
	case o.cuts() && o.resumes():
		return session.Usage("%s cannot go with --pipe or --pipepart\n  give --joblog FILE --resume-failed", o.resumeFlag())
	case o.pipe && o.blocksForEachSlot > 0:
		return session.Usage("a negative --block is for --pipepart, which knows the size of its input")
	case o.pipe && o.most == 0:
		return session.Usage("with --pipe, a task needs at least one record")
	case o.records.Lines > 0 && (o.recordStart != nil || o.recordEnd != nil):
		return session.Usage("-L counts lines, and cannot go with --recstart or --recend")
	case !o.cuts() && ofBlocks == "-L":
		return session.Usage("-L is supported only with --pipe\n  to give a task several items: -N %d", o.records.Lines)
	case !o.cuts() && ofBlocks != "":
		return session.Usage("%s is for --pipe", ofBlocks)
	case !o.cuts() && o.header > 1:
		return session.Usage("a header of %d lines is for --pipe\n  to name the columns, write: --header :", o.header)
	case o.resumeFailed && o.joblog == "":
		return session.Usage("--resume-failed needs --joblog\n  with no log, --resume also runs only what has not succeeded")
	case o.resultsWhere != "" && o.live():
		return session.Usage("--results saves the output, and cannot go with --line-buffer or -u, which print it")
	case o.options.Detach && watching != "":
		return session.Usage("%s cannot go with --detach\n  ask for a report later: submit wait JOB --report FILE", watching)
	}
	return o.check()
}

// jobsRule is a number of tasks, or a change to the number of slots.
type jobsRule struct {
	count             int
	percent, relative bool
}

var jobsSyntax = lazy.Regexp(`^(?:([+-]?)(\d{1,7})|(\d{1,7})%)$`)

func (j *jobsRule) set(text string) error {
	match := jobsSyntax().FindStringSubmatch(text)
	if match == nil {
		return errors.New("give a number, or a share or a change of the slots of all peers together: 8, 50% or -1")
	}
	count, err := strconv.Atoi(strings.TrimSuffix(text, "%"))
	if *j = (jobsRule{count: count, percent: match[3] != "", relative: match[1] != ""}); text == "100%" || j.relative && count == 0 {
		*j = jobsRule{} // all slots, also those of peers that come later
	}
	return err
}

func (j jobsRule) needsSlots() bool { return j.percent || j.relative }

// of gives 0 for no cap.
func (j jobsRule) of(slots int) int {
	switch {
	case j.percent:
		j.count = max((slots*j.count+99)/100, 1)
	case j.relative:
		j.count = max(slots+j.count, 1)
	}
	return min(j.count, jobs.MaxTasks)
}

type haltRule struct {
	now, percent bool
	why          string
	limit        float64
}

func (h *haltRule) set(text string) error {
	switch text {
	case "never", "0":
		*h = haltRule{}
		return nil
	case "1":
		text = "soon,fail=1"
	case "2":
		text = "now,fail=1"
	}
	match := regexp.MustCompile(`^(now|soon),(fail|success|done)=([1-9]\d{0,8}|0\.\d*[1-9])(%?)$`).FindStringSubmatch(text)
	if match == nil {
		return errors.New("write now or soon, then fail, success or done with a count or a share: now,fail=1 or soon,fail=20%")
	}
	limit, err := strconv.ParseFloat(match[3], 64)
	*h = haltRule{now: match[1] == "now", why: match[2], limit: limit, percent: match[4] != ""}
	return err
}

func (h haltRule) of(tasks int) jobs.Halt {
	if h.percent {
		h.limit = h.limit * float64(tasks) / 100
	}
	switch count := int(math.Ceil(h.limit)); h.why {
	case "fail":
		return jobs.Halt{Now: h.now, Failed: count}
	case "success":
		return jobs.Halt{Now: h.now, Succeeded: count}
	default:
		return jobs.Halt{Now: h.now, Ended: count}
	}
}
