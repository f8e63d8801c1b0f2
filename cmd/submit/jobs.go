package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/api/client"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/jobs"
)

func jobsCommand(env *session.Env) *cobra.Command {
	var all, asJSON bool
	cmd := &cobra.Command{
		Use:   "jobs",
		Short: "List the jobs that were submitted from this peer",
		Example: `  submit jobs
  submit jobs --all`,
		Args: session.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return env.With(cmd.Context(), session.Reader, func(conn *session.Session) error {
				if all {
					return listAllJobs(cmd.Context(), env, conn, asJSON)
				}
				return listJobs(cmd.Context(), env, conn, asJSON)
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "also list other members' live jobs (default: only this peer's)")
	session.JSONFlag(cmd, &asJSON)
	return cmd
}

func listJobs(ctx context.Context, env *session.Env, conn *session.Session, asJSON bool) error {
	list, err := conn.Jobs(ctx)
	switch {
	case err != nil:
		return err
	case asJSON:
		return terminal.JSONList(env.Terminal, list)
	case len(list) == 0:
		env.Say("no jobs yet")
		return nil
	}
	rows := [][]string{{"ID", "NAME", "STATE", "SUBMITTED", "TIME", "FOLDER"}}
	for _, job := range list {
		row := []string{job.ID, job.Name, stateOf(job), terminal.Time(job.Submitted), terminal.Duration(elapsed(job)), job.Dir}
		if note := noteOn(job); note != "" {
			row, rows[0] = append(row, note), append(rows[0][:len(row)], "NOTE")
		} else {
			row = append(row, "")
		}
		rows = append(rows, row)
	}
	return env.Table(rows)
}

// noteOn gives a job's priority, and the start of why it failed.
func noteOn(job jobs.Summary) string {
	var notes []string
	if job.Priority != 0 {
		notes = append(notes, fmt.Sprintf("priority %d", job.Priority))
	}
	for line := range strings.Lines(job.Error) {
		notes = append(notes, strings.TrimSpace(line))
	}
	const most = 4
	if len(notes) > most {
		notes = append(notes[:most], "...")
	}
	return strings.Join(notes, "; ")
}

// aboutJob makes a subcommand take a job as its first argument, and gives it a session. Its Use may name more.
func aboutJob(env *session.Env, standIn session.StandIn, cmd *cobra.Command, run func(context.Context, *session.Session, string) error) *cobra.Command {
	words := slices.Insert(strings.Fields(cmd.Use), 1, "JOB")
	cmd.Use = strings.Join(words, " ")
	cmd.Long += "\n\nJOB is an ID, the start of one, or \"last\"."
	cmd.Args = session.Args(words[1:]...)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completeJobs(cmd.Context(), env), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == "" {
			return session.Usage("JOB is empty\n  give an ID from submit jobs, or last")
		}
		return env.With(cmd.Context(), standIn, func(conn *session.Session) error { return run(cmd.Context(), conn, args[0]) })
	}
	return cmd
}

// completeJobs asks only a daemon that is up: a press of Tab must start no peer.
func completeJobs(ctx context.Context, env *session.Env) []cobra.Completion {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	choices := []cobra.Completion{"last"}
	if daemon, err := client.Dial(ctx, env.Home()); err == nil {
		list, _ := daemon.Jobs(ctx)
		for _, job := range slices.Backward(list) {
			choices = append(choices, cobra.CompletionWithDesc(job.ID, terminal.Clean(job.Name)+", "+string(job.State)))
		}
	}
	return choices
}
