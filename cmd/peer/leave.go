package main

import (
	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
)

func leaveCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "leave",
		Short: "End this peer's membership",
		Long: `End this peer's membership. Coming back takes a new token. A daemon that is
running stays up, alone in a fresh network. It first lets its tasks save their
checkpoints, and waits up to a minute for other peers to fetch what only it holds.`,
		Example: `  peer leave`,
		Args:    session.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return env.With(cmd.Context(), session.Visitor, func(conn *session.Session) error {
				if err := conn.Leave(cmd.Context()); err != nil {
					return err
				}
				env.Say("left the network")
				return nil
			})
		},
	}
}
