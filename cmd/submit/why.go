package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/advice"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/jobs"
)

func whyCommand(env *session.Env) *cobra.Command {
	var asJSON bool
	cmd := aboutJob(env, session.Reader, &cobra.Command{
		Use:     "why",
		Short:   "Explain why a job's tasks wait",
		Long:    `Explain why tasks have not started: what they wait for, or why each peer does not take them.`,
		Example: `  submit why last`,
	}, func(ctx context.Context, conn *session.Session, job string) error {
		holds, err := conn.Why(ctx, job)
		switch {
		case err != nil:
			return err
		case asJSON:
			return terminal.JSONList(env.Terminal, holds)
		}
		status, err := conn.Status(ctx, job)
		if err != nil {
			return err
		}
		var rows [][]string
		if status.Held || status.Priority != 0 && status.Ended.IsZero() {
			rows = append(rows, []string{fmt.Sprintf("the job is %s, and has priority %d", stateOf(status.Summary), status.Priority)})
		}
		if len(holds) == 0 {
			rows = append(rows, []string{"no task is waiting"})
		}
		return env.Table(append(rows, holdRows(holds)...))
	})
	session.JSONFlag(cmd, &asJSON)
	return cmd
}

func holdRows(holds []jobs.Hold) (rows [][]string) {
	for _, hold := range holds {
		tasks := terminal.Count(hold.Tasks, "task")
		if items := terminal.Few(hold.Items, shortList); items != "" {
			if hold.Tasks > len(hold.Items) {
				items += ", ..."
			}
			tasks += " (" + items + ")"
		}
		rows = append(rows, []string{fmt.Sprintf("step %s, %s: %s", hold.Step, tasks, hold.Reason)})
		var reasons []string
		for _, peer := range hold.Peers {
			rows, reasons = append(rows, []string{"", peer.Peer, peer.Reason}), append(reasons, peer.Reason)
		}
		for _, hint := range advice.Lacking(&jobs.Job{}, hold.Step, strings.Join(reasons, "\n")) {
			rows = append(rows, []string{"  hint: " + hint})
		}
	}
	return rows
}
