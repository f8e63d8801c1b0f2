package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/command"
	"github.com/moyai-net/moyai/internal/units"
)

func cleanCommand(env *command.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "clean",
		Short: "Free the disk space that cache takes",
		Long: `Remove the files that this peer only caches, and compiled wasm. What "submit put"
stored, what running jobs use and results that wait to be collected stay. A later
job fetches or computes again what it misses, also with --resume.`,
		Example: `  peer clean`,
		Args:    command.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			session, err := env.Open(cmd.Context(), command.Offline)
			if err != nil {
				return err
			}
			freed, err := session.Clean(cmd.Context())
			if err == nil {
				env.Say("freed %s", units.FormatSize(freed))
			}
			return errors.Join(err, session.Close())
		},
	}
}
