package main

import (
	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
)

func resumeCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:     "resume",
		Short:   "End a pause or a drain",
		Long:    `End a pause or a drain. The rules of --when and --hours still hold.`,
		Example: `  peer resume`,
		Args:    session.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return env.With(cmd.Context(), session.Offline, func(conn *session.Session) error {
				if err := conn.Resume(cmd.Context()); err != nil {
					return err
				}
				env.Say("resumed")
				return nil
			})
		},
	}
}
