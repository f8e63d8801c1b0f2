package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/command"
)

func logsCommand(env *command.Env) *cobra.Command {
	return aboutJob(env, command.Reader, &cobra.Command{
		Use:     "logs",
		Short:   "Print what a job's tasks printed",
		Long:    `Print the stdout, the end of the stderr and the failures of the tasks that have ended.`,
		Example: `  submit logs last`,
	}, func(ctx context.Context, session *command.Session, job string) error {
		return session.Logs(ctx, job, newWatcher(env, env.Terminal))
	})
}
