package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/p2p/network"
)

func restoreCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring back an identity and a membership from a backup",
		Long: `Bring back the identity and the membership that "peer backup" saved. The home
must be new or that same peer's, and its daemon must be stopped.

The peer's invites are withdrawn, since they may have been used in the meantime.
Never run two machines as one peer: each would cut the other off.`,
		Example: `  peer restore /media/stick/alice.moyai && peer run`,
		Args:    session.Args("FILE"),
		RunE: func(_ *cobra.Command, args []string) error {
			saved, err := network.Restore(env.Home(), args[0], slog.New(slog.NewTextHandler(env.Log(), nil)))
			if err != nil {
				return err
			}
			env.Say("restored %s from a backup of %s", describeSaved(saved), terminal.Time(saved.Made))
			if saved.Withdrawn > 0 {
				env.Say("withdrew %s, which may have been used or withdrawn since; make new ones with: peer invite", terminal.Count(saved.Withdrawn, "open invite"))
			}
			env.Warn("peers that were revoked after the backup count as members here until this peer meets one that knows better\n" +
				"  check with peer list, and revoke them again if no such member is left")
			env.Warn("two machines must not run as one peer: if the old home still exists, do not start it again")
			return nil
		},
	}
}
