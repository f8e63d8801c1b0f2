package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/command"
	"github.com/moyai-net/moyai/internal/flagvalue"
	"github.com/moyai-net/moyai/internal/placeholder"
	"github.com/moyai-net/moyai/jobs"
)

type eachOptions struct {
	*launch
	step jobs.Step
	name string
	// null is true when NULs, not newlines, end the items in a file.
	null bool
}

func eachCommand(env *command.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "each COMMAND [::: ITEM... | :::: FILE]",
		Short: "Run a command once for each item, as GNU parallel does",
		Long: `Run a bash command once for each item, and print each task's stdout whole. Items
follow :::, or are the lines of the file after ::::, or of stdin. An item that
names a file or folder is sent with its task. Name other inputs with --in, and
what should come back with --out.

  {}    the item            {/}   its base name      {//}  its folder
  {.}   without extension   {/.}  both               {#}   its number, from 1

A command with no placeholder gets the item as its last argument.

Flags may stand before or after a command in quotes. In an unquoted command the
long flags below are still this program's; put -- first to give them to the
command. Everything after ::: is an item.`,
		Example: `  submit each 'ffmpeg -i {} mp3/{/.}.mp3' --out 'mp3/{/.}.mp3' ::: wav/*.wav
  submit each -k wc -l ::: *.txt
  seq 100 | submit each --in sim.py 'python3 sim.py --seed {}'
  find . -name '*.log' -print0 | submit each -0 'grep -c ERROR'`,
		// Only the order of the words tells the command's flags from ours.
		DisableFlagParsing: true,
	}
	o := &eachOptions{step: jobs.Step{Name: "each", Lenient: true}}
	f := cmd.Flags()
	f.Var(flagvalue.Func("PATH", func(path string) error {
		o.step.In = append(o.step.In, jobs.Input{Path: path})
		return nil
	}), "in", "a file, folder or glob that the command reads (repeats; default: only the item)")
	f.StringArrayVar(&o.step.Out, "out", nil, "a `PATH` or glob that the command writes, to bring back (repeats; default: none)")
	f.BoolVarP(&o.null, "null", "0", false, "items from stdin or a file end with NUL (default: with a newline)")
	f.StringVar(&o.name, "name", "", "the job's `NAME` (default: the command's first word)")
	f.StringSliceVar(&o.step.Needs, "needs", nil, "a `PROGRAM` that the peer must have (repeats; default: read from the command)")
	f.BoolVar(&o.step.AllowFailure, "allow-failure", false, "as in a job file; the other items run either way (default: no)")
	addStepFlags(f, &o.step)
	o.launch = newLaunch(env, cmd, "the working folder")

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
			return command.Usage("%w\n  see submit each --help", err)
		}
		if flag, found := line.flagAmongItems(f); found {
			env.Warn("%s is taken for an item; flags stand before :::", flag)
		}
		return each(cmd.Context(), o, line)
	}
	return cmd
}

func each(ctx context.Context, o *eachOptions, line eachLine) error {
	script := strings.TrimSpace(strings.Join(line.words, " "))
	if script == "" {
		return command.Usage("COMMAND is missing\n  for example: submit each 'wc -l {}' ::: *.txt")
	}
	items, err := readItems(ctx, o.env, line.sources, o.null)
	if err != nil {
		return err
	}
	if len(items) == 0 {
		o.env.Warn("there are no items, so nothing runs")
	}
	scope := placeholder.Scope{Item: true, Names: slices.Collect(maps.Keys(o.vars))}
	if !placeholder.Compile(script, scope).UsesItem() {
		script += " {}"
	}
	o.step.Run, o.step.Each = script, &jobs.Each{Values: items, SendFiles: true}
	return o.startStep(ctx, cmp.Or(o.name, defaultName(script)), o.step)
}

func defaultName(script string) string {
	const longest = 40
	word := []rune(strings.Fields(script)[0])
	return string(word[:min(len(word), longest)])
}
