package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/flagvalue"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
)

const maxLogEntries = 1_000_000

func logCommand(env *session.Env) *cobra.Command {
	limit, asJSON := 50, false
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Show what has run on this machine, and for whom",
		Example: `  peer log
  peer log -n 1000 --json`,
		Args: session.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return env.With(cmd.Context(), session.Offline, func(conn *session.Session) error {
				return showLog(cmd.Context(), env, conn, limit, asJSON)
			})
		},
	}
	cmd.Flags().VarP(flagvalue.Count(&limit, 1, maxLogEntries), "last", "n", "how many of the latest tasks to show (default: 50)")
	session.JSONFlag(cmd, &asJSON)
	return cmd
}

func showLog(ctx context.Context, env *session.Env, conn *session.Session, limit int, asJSON bool) error {
	entries, err := conn.Log(ctx, limit)
	switch {
	case err != nil:
		return err
	case asJSON:
		return terminal.JSONList(env.Terminal, entries)
	case len(entries) == 0:
		env.Say("no task has run on this machine")
		return nil
	}
	rows := [][]string{{"TIME", "FOR", "JOB", "STEP", "OUTCOME", "TOOK", "CPU", "COMMAND"}}
	for _, e := range entries {
		rows = append(rows, []string{
			terminal.Time(e.Since), e.Submitter, e.JobName, e.Step, e.Outcome,
			terminal.Seconds(e.Seconds), terminal.Seconds(e.CPUSeconds), e.Command,
		})
	}
	return env.Table(rows)
}
