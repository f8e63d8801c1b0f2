package main

import (
	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
)

func unpinCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:     "unpin CID",
		Short:   "Stop keeping a file or folder that was put",
		Long:    `Stop keeping and advertising what "submit put" stored. It is evicted when the space is needed.`,
		Example: `  submit unpin bafkrei...`,
		Args:    session.Args("CID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := parseCID(args[0])
			if err != nil {
				return err
			}
			return env.With(cmd.Context(), session.Offline, func(conn *session.Session) error { return conn.Unpin(cmd.Context(), id) })
		},
	}
}
