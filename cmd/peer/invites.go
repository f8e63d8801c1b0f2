package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/node"
)

// fewGuests is how many of those who used an invite are named.
const fewGuests = 5

func invitesCommand(env *session.Env) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "invites",
		Short: "List the invites that this peer has made",
		Long: `List the invites that this peer has made, and who joined with each. Other admins
have their own. A token is not stored, so it cannot be shown again.`,
		Example: `  peer invites`,
		Args:    session.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return env.With(cmd.Context(), session.Visitor, func(conn *session.Session) error {
				invites, err := conn.Invites(cmd.Context())
				switch {
				case err != nil:
					return err
				case asJSON:
					return terminal.JSONList(env.Terminal, invites)
				}
				return showInvites(env, invites)
			})
		},
	}
	session.JSONFlag(cmd, &asJSON)
	return cmd
}

func showInvites(env *session.Env, invites []node.IssuedInvite) error {
	if len(invites) == 0 {
		env.Say("this peer has no invites; make one with: peer invite")
		return nil
	}
	rows := [][]string{{"ID", "ROLE", "STATE", "USED", "EXPIRES", "JOINED"}}
	for _, i := range invites {
		rows = append(rows, []string{i.ID, i.Role, i.State, fmt.Sprintf("%d/%d", len(i.UsedBy), i.Uses), terminal.Time(i.Expires), terminal.Few(i.UsedBy, fewGuests)})
	}
	return env.Table(rows)
}
