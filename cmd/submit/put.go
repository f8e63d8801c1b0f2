package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
)

func putCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "put PATH",
		Short: "Store a file or folder, and print its CID",
		Long: `Store a file or folder on this peer, pin and advertise it, and print its CID.
Any member that has the CID can fetch it, or name it as an input of a step.
It stays until "submit unpin".`,
		Example: `  submit put reference/`,
		Args:    session.Args("PATH"),
		RunE:    func(cmd *cobra.Command, args []string) error { return put(cmd.Context(), env, args[0]) },
	}
}

func put(ctx context.Context, env *session.Env, path string) error {
	if _, err := os.Stat(path); err != nil {
		return session.Usage("%w", err)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	return env.With(ctx, session.Offline, func(conn *session.Session) error {
		id, err := conn.Put(ctx, path)
		if err != nil {
			return err
		}
		if conn.ShortLived {
			env.Warn("other peers can fetch this only while a daemon runs here: peer run")
		}
		return env.Println(id)
	})
}
