package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/syntax/units"
)

func cleanCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "clean",
		Short: "Free the disk space that cache takes",
		Long: `Remove the files that this peer only caches, and compiled wasm. What "submit put"
stored, what running jobs use and results that wait to be collected stay. A later
job fetches or computes again what it misses, also with --resume.`,
		Example: `  peer clean`,
		Args:    session.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			conn, err := env.Open(cmd.Context(), session.Offline)
			if err != nil {
				return err
			}
			freed, err := conn.Clean(cmd.Context())
			if err == nil {
				env.Say("freed %s", units.FormatSize(freed))
			}
			return errors.Join(err, conn.Close())
		},
	}
}
