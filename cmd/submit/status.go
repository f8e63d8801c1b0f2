package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/job/registry"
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
		status, err := conn.Status(ctx, job)
		if err == nil {
			err = file.write(ctx, conn, status)
		}
		switch {
		case err != nil:
			return err
		case asJSON:
			return writeJSON(ctx, env.Terminal, conn, status)
		}
		if err := showJob(env, status, voice{env: env, job: status.ID}.summary(ctx, conn, status)); err != nil {
			return err
		}
		return showCheckpoints(ctx, env, conn, status)
	})
	session.JSONFlag(cmd, &asJSON)
	file.addFlag(cmd.Flags())
	return cmd
}

func showJob(env *session.Env, status *registry.Status, text string) error {
	if status.Error != "" {
		text += "\n" + terminal.Indent("  ", status.Error)
	}
	if !status.Ended.IsZero() && !status.Delivered && status.Dir != "" && totalOf(status).Done > 0 {
		text += "\n  its results are not all written yet; collect them with: submit wait " + status.ID
	}
	if len(status.Keepers) > 0 {
		text += "\n  coordinated by " + terminal.Clean(status.Coordinator) + ", held by " + terminal.Few(status.Keepers, shortList)
	}
	if err := env.Println(text + "\n"); err != nil {
		return err
	}
	rows := [][]string{{"STEP", "TASKS"}}
	for _, step := range status.Steps {
		rows = append(rows, []string{step.Name, terminal.Counts(step)})
	}
	return env.Table(rows)
}
