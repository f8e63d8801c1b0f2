package main

import (
	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/command"
)

func resumeCommand(env *command.Env) *cobra.Command {
	return &cobra.Command{
		Use:     "resume",
		Short:   "End a pause",
		Long:    `End a pause. The rules of --when and --hours still hold.`,
		Example: `  peer resume`,
		Args:    command.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return env.With(cmd.Context(), command.Offline, func(session *command.Session) error {
				if err := session.Resume(cmd.Context()); err != nil {
					return err
				}
				env.Say("resumed")
				return nil
			})
		},
	}
}
