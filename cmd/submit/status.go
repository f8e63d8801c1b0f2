package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/jobs"
)

func statusCommand(env *session.Env) *cobra.Command {
	var asJSON bool
	var file reportFile
	cmd := aboutJob(env, session.Reader, &cobra.Command{
		Use:   "status",
		Short: "Show how far a job has come",
		Long:  `Show how far each step of a job has come. With --json, every task is listed.`,
		Example: `  submit status last
  submit status last --json
  submit status last --report report.html`,
	}, func(ctx context.Context, conn *session.Session, job string) error {
		if err := file.check(); err != nil {
			return err
		}
		report, err := conn.Report(ctx, job)
		if err == nil {
			err = file.write(report)
		}
		if err != nil {
			return err
		}
		if asJSON {
			return terminal.JSON(env.Terminal, withEmptyLists(*report))
		}
		return showReport(env, report)
	})
	session.JSONFlag(cmd, &asJSON)
	file.addFlag(cmd.Flags())
	return cmd
}

func showReport(env *session.Env, report *jobs.Report) error {
	text := summary(report)
	if len(report.Keepers) > 0 {
		text += "\n  coordinated by " + terminal.Clean(report.Coordinator) + ", held by " + terminal.Few(report.Keepers, shortList)
	}
	if err := env.Println(text + "\n"); err != nil {
		return err
	}
	rows := [][]string{{"STEP", "TASKS"}}
	for _, step := range report.Steps {
		rows = append(rows, []string{step.Name, terminal.Counts(step)})
	}
	return env.Table(rows)
}
