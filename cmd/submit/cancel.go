package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/command"
)

func cancelCommand(env *command.Env) *cobra.Command {
	return aboutJob(env, command.Reader, &cobra.Command{
		Use:     "cancel",
		Short:   "Stop a job on every peer",
		Long:    `Stop a job on every peer. Its finished work stays available to "submit wait" and to --resume.`,
		Example: `  submit cancel last`,
	}, func(ctx context.Context, session *command.Session, job string) error {
		return session.Cancel(ctx, job)
	})
}
