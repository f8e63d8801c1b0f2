package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/p2p/network"
)

func backupCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save this peer's identity and membership",
		Long: `Save this peer's identity and membership to a new file that only you can read.
The daemon may be running. Settings, jobs and stored files are not saved.

The file holds the peer's key, unencrypted: whoever has it can be this peer.`,
		Example: `  peer backup /media/stick/alice.moyai`,
		Args:    session.Args("FILE"),
		RunE: func(_ *cobra.Command, args []string) error {
			saved, err := network.Backup(env.Home(), args[0])
			if err != nil {
				return err
			}
			env.Say("saved %s to %s", describeSaved(saved), terminal.Clean(args[0]))
			env.Warn("the file holds this peer's key: whoever reads it can be this peer, so keep it private")
			return nil
		},
	}
}

func describeSaved(saved network.Saved) string {
	return fmt.Sprintf("%s (%s, with %s)", terminal.Clean(saved.Self.Name), cmp.Or(saved.Self.Role, "revoked"), terminal.Count(saved.Others, "other member"))
}
