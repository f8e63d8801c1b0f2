package main

import (
	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
)

func withdrawCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "withdraw INVITE",
		Short: "Make an invite's token stop working",
		Long: `Make the token of one of this peer's invites stop working. Those who have joined
with it stay. INVITE is the token, an ID from "peer invites", or the start of one.`,
		Example: `  peer withdraw 3f9a`,
		Args:    session.Args("INVITE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return env.With(cmd.Context(), session.Visitor, func(conn *session.Session) error {
				invite, err := conn.Withdraw(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				env.Say("withdrew the invite %s", invite.ID)
				if len(invite.UsedBy) > 0 {
					env.Say("these have joined with it, and stay until they are revoked: %s", terminal.Few(invite.UsedBy, fewGuests))
				}
				return nil
			})
		},
	}
}
