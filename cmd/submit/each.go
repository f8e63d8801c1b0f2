package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/flagvalue"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/jobs"
)

type eachOptions struct {
	*launch
	parallelOptions
	step jobs.Step
	name string
	// null is true when NULs, not newlines, end the items in a file.
	null bool
}

func eachCommand(env *session.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "each COMMAND [::: ITEM... | :::: FILE...]...",
		Short: "Run a command once for each item, as GNU parallel does",
		Long: `Run a bash command once for each item, and print each task's stdout whole. Items
follow :::, or are the lines of the file after ::::, or of stdin. An item that
names a file or folder is sent with its task. Name other inputs with --in, and
what should come back with --out.

  {}    the item            {/}   its base name      {//}  its folder
  {.}   without extension   {/.}  both               {#}   its number, from 1

Several sources give every combination; :::+ pairs a source with the one before.
{1}, {2.}, {-1/} and so on are the value of one source, or of one column.
A command with no placeholder gets the item as its last argument.

Flags may stand before or after a command in quotes. In an unquoted command the
long flags below, down to --report, are still this program's; put -- first to
give them to the command. Everything after ::: is an item.`,
		Example: `  submit each 'ffmpeg -i {} mp3/{/.}.mp3' --out 'mp3/{/.}.mp3' ::: wav/*.wav
  submit each -k wc -l ::: *.txt
  submit each -j 8 --tag 'python3 sim.py {1} {2}' --in sim.py ::: 0.1 0.2 ::: $(seq 10)
  submit each --header : --colsep , --joblog log 'gzip -{level} < {file} | wc -c' :::: runs.csv
  submit each -k --pipe --block 10M 'grep ERROR' < big.log
  seq 100 | submit each --in sim.py 'python3 sim.py --seed {}'
  find . -name '*.log' -print0 | submit each -0 'grep -c ERROR'`,
		// Only the order of the words tells the command's flags from ours.
		DisableFlagParsing: true,
	}
	o := &eachOptions{launch: newLaunch(env), step: jobs.Step{Name: "each", Lenient: true}}
	f := cmd.Flags()
	f.Var(flagvalue.Func("PATH", func(path string) error {
		o.step.In = append(o.step.In, jobs.Input{Path: path})
		return nil
	}), "in", "a file, folder or glob that the command reads (repeats; default: only the item)")
	f.StringArrayVar(&o.step.Out, "out", nil, "a `PATH` or glob that the command writes, to bring back (repeats; default: none)")
	f.BoolVarP(&o.null, "null", "0", false, "items from stdin or a file end with NUL (default: with a newline)")
	f.StringVar(&o.name, "name", "", "the job's `NAME`, which all members see (default: the command's first word, of which they see only the program)")
	f.StringSliceVar(&o.step.Needs, "needs", nil, "a `PROGRAM` that the peer must have (repeats; default: read from the command)")
	f.BoolVar(&o.step.AllowFailure, "allow-failure", false, "as in a job file; the other items run either way (default: no)")
	addSoftwareFlags(f, &o.step)
	addStepFlags(f, &o.step, &o.vars)
	o.addFlags(cmd, "the working folder")
	o.ifNothing = "the tasks printed nothing to stdout, and any files that they wrote are dropped; name those with --out"
	o.addParallelFlags(f)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		f.AddFlagSet(cmd.InheritedFlags())
		line, err := splitLine(f, args)
		if err == nil {
			err = f.Parse(line.flags)
		}
		if help, _ := f.GetBool("help"); help {
			return cmd.Help()
		}
		if err != nil {
			return session.Usage("%w\n  see submit each --help", err)
		}
		if flag, found := line.flagAmongItems(f); found {
			env.Warn("%s is taken for an item; flags stand before :::", flag)
		}
		line.sources = append(o.argFiles, line.sources...)
		return each(cmd.Context(), o, line)
	}
	return cmd
}

func each(ctx context.Context, o *eachOptions, line eachLine) (err error) {
	script := strings.TrimSpace(strings.Join(line.words, " "))
	if script == "" {
		return session.Usage("COMMAND is missing\n  for example: submit each 'wc -l {}' ::: *.txt")
	}
	if err := o.checkParallel(line.sources); err != nil {
		return err
	}
	name := cmp.Or(o.name, defaultName(script))
	var list items
	if o.pipe {
		dir, err := os.MkdirTemp("", "moyai-blocks-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		blocks, err := writeBlocks(session.Interruptible(ctx, os.Stdin), dir, cmp.Or(o.block, defaultBlock), o.header)
		if err != nil {
			return err
		}
		script, list.rows = list.respell(script), make([][]string, len(blocks))
		o.step.Run, o.step.Each = "exec < {}; "+script, &jobs.Each{Values: blocks, SendFiles: true}
	} else {
		if list, err = o.readItems(ctx, line.sources); err != nil {
			return err
		}
		if err := o.checkNames(script, list); err != nil {
			return err
		}
		if !list.usedBy(script) {
			script += " {}"
		}
		script = list.respell(script)
		o.step.Run, o.step.Each = script, list.each()
	}
	if len(list.rows) == 0 {
		o.env.Warn("there are no items, so nothing runs")
	}
	o.respellFiles(list)
	o.step.Halt = o.halt.of(len(list.rows))
	if o.joblog != "" && !o.dryRun {
		log, openErr := openJoblog(o.joblog, o.commands(script, list))
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, log.close()) }()
		o.ended = log.add
	}
	return o.startStep(ctx, name, o.step)
}

// checkNames catches a header that is not what the command expects, whose braces would be left alone.
func (o *eachOptions) checkNames(script string, list items) error {
	if o.header == 0 {
		return nil
	}
	scope := list.scope()
	scope.Names = slices.AppendSeq(scope.Names, maps.Keys(o.vars))
	if stray, found := shell.Stray(script, scope); found {
		return session.Usage("the command uses %s, but the header names %.60q\n"+
			"  check --colsep, and that the names stand on the first line with no quotes", stray, list.names[:min(len(list.names), shortList)])
	}
	return nil
}

func (o *eachOptions) respellFiles(list items) {
	for i, in := range o.step.In {
		o.step.In[i].Path = list.respell(in.Path)
	}
	for i, out := range o.step.Out {
		o.step.Out[i] = list.respell(out)
	}
	for i, path := range o.step.Checkpoint {
		o.step.Checkpoint[i] = list.respell(path)
	}
	for name, value := range o.step.Env {
		o.step.Env[name] = list.respell(value)
	}
}

// commands gives the command of a task, by its number, with the items as they were typed.
func (o *eachOptions) commands(script string, list items) func(int) string {
	scope, vars := placeholder.Scope{Item: true, Names: list.numbers()}, []string{}
	for name, value := range o.vars {
		scope.Names, vars = append(scope.Names, name), append(vars, value)
	}
	compiled, err := shell.Compile(script, scope)
	return func(number int) string {
		if err != nil || number < 1 || number > len(list.rows) {
			return script
		}
		row := list.rows[number-1]
		text, _ := compiled.Text(placeholder.Values{Item: strings.Join(row, " "), Number: number, CPUs: o.step.CPUs, Named: slices.Concat(row, vars)})
		return cmp.Or(text, script)
	}
}

func defaultName(script string) string {
	const longest = 40
	word := []rune(strings.Fields(script)[0])
	return string(word[:min(len(word), longest)])
}
