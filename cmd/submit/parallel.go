package main

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/moyai-net/moyai/internal/cli/flagvalue"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/jobs"
)

// leadsOnly marks the flags that, as in GNU parallel, are the command's own once an unquoted one has begun.
const leadsOnly = "leads-only"

const defaultBlock = 1 << 20

// parallelOptions are GNU parallel's, with its meaning.
type parallelOptions struct {
	colsep *regexp.Regexp
	// header counts the lines that are no items.
	header int
	pipe   bool
	block  int64
	joblog string
	halt   haltRule
	// argFiles are sources that stand before those on the command line.
	argFiles []source
}

func (o *eachOptions) addParallelFlags(to *pflag.FlagSet) {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.SortFlags = false
	f.VarP(flagvalue.Func("N", func(text string) error {
		if text == "100%" || text == "+0" {
			text = "0"
		} else if strings.ContainsAny(text, "+-%") {
			return errors.New("give a number: it counts the tasks on all peers together, and not by any one's cores")
		}
		return flagvalue.Count(&o.step.AtOnce, 0, jobs.MaxTasks).Set(text)
	}), "jobs", "j", "run at most this many tasks at once, on all peers together (default: one for each slot)")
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
	f.VarP(flagvalue.Func("FILE", func(file string) error {
		if o.argFiles = append(o.argFiles, source{file: file}); file == "" {
			return errors.New("it must name a file")
		}
		return nil
	}), "arg-file", "a", "take items from the lines of a file, as :::: does (repeats; default: none)")
	// Scripts have these, and what they ask for happens anyway.
	for _, name := range []string{"bar", "eta", "progress", "group", "will-cite", "no-notice"} {
		f.Bool(name, false, "")
		f.Lookup(name).Hidden = true
	}
	f.BoolVar(&o.options.Tag, "tag", false, "start each line that a task prints with its item and a tab (default: no)")
	f.StringVar(&o.joblog, "joblog", "", "write a line for each task that ends to this `FILE`; +FILE adds to it (default: none)")
	f.Var(flagvalue.Func("WHEN,WHY=N", o.halt.set), "halt", "stop now or soon, after N or N% of the tasks fail, are a success or are done: soon,fail=1 (default: never)")
	f.BoolVar(&o.pipe, "pipe", false, "cut stdin between lines into blocks, each the stdin of a task (default: its lines are items)")
	f.Var(flagvalue.Func("SIZE", o.setBlock), "block", "the size of a block for --pipe; 1k is 1000 and 1K is 1024 (default: 1M)")
	f.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{leadsOnly: nil} })
	to.AddFlagSet(f)

	retries := to.Lookup("retries")
	retries.Usage = "how often a failing task is tried in all (default: 3)"
	further := retries.Value
	retries.Value = flagvalue.Func("N", func(text string) error {
		err := further.Set(text)
		*o.step.Retries = max(*o.step.Retries-1, 0)
		return err
	})
}

func (o *parallelOptions) setBlock(text string) error {
	if err := flagvalue.Size(&o.block).Set(text); err != nil {
		return err
	}
	if power := 1 + strings.IndexByte("kmgt", text[len(text)-1]); power > 0 {
		o.block = int64(math.Round(float64(o.block) * math.Pow(1000.0/1024, float64(power))))
	}
	if o.block < 1 {
		return errors.New("it must be at least one byte")
	}
	return nil
}

func (o *eachOptions) checkParallel(sources []source) error {
	switch {
	case o.pipe && (len(sources) > 0 || o.null || o.colsep != nil):
		return session.Usage("--pipe reads lines from stdin, and cannot go with :::, ::::, -0 or --colsep")
	case o.pipe && o.resumes():
		return session.Usage("%s cannot go with --pipe\n  cut the input with split(1), and give the files as items", o.resumeFlag())
	case !o.pipe && o.block > 0:
		return session.Usage("--block is for --pipe")
	case !o.pipe && o.header > 1:
		return session.Usage("a header of %d lines is for --pipe\n  to name the columns, write: --header :", o.header)
	case o.joblog != "" && o.options.Detach:
		return session.Usage("--joblog cannot go with --detach\n  ask for a report later: submit wait JOB --report FILE")
	}
	return o.check()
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
