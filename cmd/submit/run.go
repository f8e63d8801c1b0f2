package main

import (
	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/jobs"
)

func runCommand(env *session.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run JOB.yaml",
		Short: "Run a job file",
		Long: `Run a job file, print what its tasks print, and write its results. Ctrl-C cancels
the job on every peer and keeps the results that are finished.`,
		Example: `  submit run pipeline.yaml
  submit run pipeline.yaml --set quality=30 --resume
  submit run pipeline.yaml --local 3
  submit run pipeline.yaml --detach`,
		Args: session.Args("JOB.yaml"),

		ValidArgsFunction: cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt),
	}
	l := newLaunch(env)
	l.addFlags(cmd, "beside the job file")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		job, err := jobs.Load(args[0], l.vars)
		if err != nil {
			return err
		}
		return l.start(cmd.Context(), job)
	}
	return cmd
}
