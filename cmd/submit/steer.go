package main

import (
	"context"
	"regexp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/job/registry"
)

func holdCommand(env *session.Env) *cobra.Command {
	return aboutJob(env, session.Reader, &cobra.Command{
		Use:     "hold",
		Short:   "Start no more of a job's tasks",
		Long:    `Start no more of a job's tasks, until "submit release". Those that run go on, and those that wait on a peer are taken back.`,
		Example: `  submit hold last`,
	}, func(ctx context.Context, conn *session.Session, job string) error {
		steered, err := conn.Hold(ctx, job)
		if err == nil {
			saySteered(env, steered, "is held: running tasks go on, and no more start until: submit release "+steered.ID)
		}
		return err
	})
}

func releaseCommand(env *session.Env) *cobra.Command {
	return aboutJob(env, session.Reader, &cobra.Command{
		Use:     "release",
		Short:   "Let a held job go on",
		Long:    `Let a job that "submit hold" has held start tasks again.`,
		Example: `  submit release last`,
	}, func(ctx context.Context, conn *session.Session, job string) error {
		steered, err := conn.Release(ctx, job)
		if err == nil {
			saySteered(env, steered, "is released")
		}
		return err
	})
}

func priorityCommand(env *session.Env) *cobra.Command {
	var priority int
	cmd := aboutJob(env, session.Reader, &cobra.Command{
		Use:   "priority N",
		Short: "Move a job ahead of your others, or behind them",
		Long: `Give a job another priority. Among your own jobs the higher goes first, and each starts
with 0. It stops no running task, and takes nothing from other members' shares.`,
		Example: `  submit priority last 10
  submit priority last -1`,
	}, func(ctx context.Context, conn *session.Session, job string) error {
		steered, err := conn.SetPriority(ctx, job, priority)
		if err == nil {
			saySteered(env, steered, "has priority "+strconv.Itoa(steered.Priority))
		}
		return err
	})
	check, run := cmd.Args, cmd.RunE
	cmd.Args, cmd.DisableFlagParsing = nil, true
	cmd.RunE = func(cmd *cobra.Command, words []string) error {
		args, err := parseWithNumbers(cmd, words)
		if help, _ := cmd.Flags().GetBool("help"); help {
			return cmd.Help()
		} else if err == nil {
			err = check(cmd, args)
		}
		if err != nil {
			return session.Usage("%w\n  see %s --help", err, cmd.CommandPath())
		}
		if priority, err = strconv.Atoi(args[1]); err != nil {
			return session.Usage("the priority is %q\n  give a whole number, such as 10 or -1", args[1])
		}
		return run(cmd, args)
	}
	return cmd
}

// parseWithNumbers parses a command's flags, and takes a negative number for its last argument.
func parseWithNumbers(cmd *cobra.Command, words []string) ([]string, error) {
	var rest, numbers []string
	negative := regexp.MustCompile(`^-\d`)
	for _, word := range words {
		if negative.MatchString(word) {
			numbers = append(numbers, word)
		} else {
			rest = append(rest, word)
		}
	}
	cmd.Flags().AddFlagSet(cmd.InheritedFlags())
	err := cmd.Flags().Parse(rest)
	return append(cmd.Flags().Args(), numbers...), err
}

func saySteered(env *session.Env, job registry.Steered, text string) {
	env.Say("job %s %s", job.ID, text)
	if len(job.Untold) > 0 {
		env.Warn("not every keeper has been told: %s\n  one that is off learns it from any holder that is on; one of release 0.1 never does",
			terminal.Few(job.Untold, shortList))
	}
}
