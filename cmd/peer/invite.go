package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/flagvalue"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/node"
)

// maxUses is as many members as a network can have.
const maxUses = 20_000

func inviteCommand(env *session.Env) *cobra.Command {
	var options node.InviteOptions
	cmd := &cobra.Command{
		Use:   "invite",
		Short: "Print a token that lets another machine join",
		Long: `Print a token that lets another machine join. This peer must be running when
the token is used. Whoever has the token can join, so send it privately.

A member submits jobs and computes, a worker only computes, and an admin also
invites and revokes.`,
		Example: `  peer invite
  peer invite --role worker --uses 30 --expires 2d`,
		Args: session.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error { return invite(cmd.Context(), env, options) },
	}
	cmd.Flags().Var(flagvalue.Choice(&options.Role, "member", "worker", "admin"), "role", "what the new peer may do (default: member)")
	cmd.Flags().Var(flagvalue.Count(&options.Uses, 1, maxUses), "uses", "how many peers may join with it (default: 1)")
	cmd.Flags().Var(flagvalue.Duration(&options.Expires), "expires", "how long it works (default: 7d)")
	return cmd
}

func invite(ctx context.Context, env *session.Env, options node.InviteOptions) error {
	daemon, err := env.Daemon(ctx)
	if err != nil {
		return err
	}
	invitation, err := daemon.Invite(ctx, options)
	if err != nil {
		return err
	}
	if invitation.Warning != "" {
		env.Warn("%s", invitation.Warning)
	}
	return env.Println(invitation.Token)
}
