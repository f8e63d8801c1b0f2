package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
)

func cancelCommand(env *session.Env) *cobra.Command {
	return aboutJob(env, session.Reader, &cobra.Command{
		Use:     "cancel",
		Short:   "Stop a job on every peer",
		Long:    `Stop a job on every peer. Its finished work stays available to "submit wait" and to --resume.`,
		Example: `  submit cancel last`,
	}, func(ctx context.Context, conn *session.Session, job string) error {
		// By its ID, "last" stays one job while others are submitted.
		status, err := conn.Status(ctx, job)
		if err != nil {
			return err
		}
		if !status.Ended.IsZero() {
			env.Say("job %s has already ended (%s)", status.ID, status.State)
			return nil
		}
		if err := conn.Cancel(ctx, status.ID); err != nil {
			return err
		}
		env.Say("job %s is stopped; collect what it finished with: submit wait %[1]s", status.ID)
		return nil
	})
}
