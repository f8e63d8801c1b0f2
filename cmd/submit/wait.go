package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
)

func waitCommand(env *session.Env) *cobra.Command {
	f := &follower{env: env}
	cmd := aboutJob(env, session.Submitter, &cobra.Command{
		Use:   "wait",
		Short: "Wait for a job, and write its results",
		Long: `Wait for a job, print what its tasks print, and write its results where it was
asked to. If they have been written before, only what is missing is. The exit
status is the job's. Ctrl-C ends only the waiting.`,
		Example: `  job=$(submit run pipeline.yaml --detach)
  submit wait $job`,
	}, func(ctx context.Context, conn *session.Session, job string) error {
		if err := f.report.check(); err != nil {
			return err
		}
		// By its ID, "last" stays one job while others are submitted.
		status, err := conn.Status(ctx, job)
		if err != nil {
			return err
		}
		if status.Held && conn.ShortLived {
			env.Warn("no daemon runs here, so end this command with Ctrl-C before you release the job")
		}
		return f.follow(ctx, conn, status.ID)
	})
	f.report.addFlag(cmd.Flags())
	return cmd
}
