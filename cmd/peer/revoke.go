package main

import (
	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
)

func revokeCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME_OR_ID",
		Short: "Put a peer out of the network",
		Long: `Put a peer out of the network, and cut its connections. Peers that are off learn
of it when they return. Only the founder and admins may revoke. A name that
several peers claim is refused: give the ID from "peer list".

The invite that the peer used stops working. Revoking an admin also puts out
every peer that joined through it, and lists them.`,
		Example: `  peer revoke old-laptop`,
		Args:    session.Args("NAME_OR_ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return env.With(cmd.Context(), session.Visitor, func(conn *session.Session) error {
				invitees, err := conn.Revoke(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				env.Say("revoked %s", terminal.Clean(args[0]))
				if len(invitees) > 0 {
					env.Say("these joined through it, so they are out too and need a new invite to come back:")
				}
				for _, invitee := range invitees {
					env.Say("  %s (%s) %s", terminal.Clean(invitee.Name), invitee.Role, invitee.ID)
				}
				return nil
			})
		},
	}
}
