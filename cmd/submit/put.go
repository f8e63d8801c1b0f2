package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/command"
)

func putCommand(env *command.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "put PATH",
		Short: "Store a file or folder, and print its CID",
		Long: `Store a file or folder on this peer, pin and advertise it, and print its CID.
Any member that has the CID can fetch it, or name it as an input of a step.
It stays until "submit unpin".`,
		Example: `  submit put reference/`,
		Args:    command.Args("PATH"),
		RunE:    func(cmd *cobra.Command, args []string) error { return put(cmd.Context(), env, args[0]) },
	}
}

func put(ctx context.Context, env *command.Env, path string) error {
	if _, err := os.Stat(path); err != nil {
		return command.Usage("%w", err)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	return env.With(ctx, command.Offline, func(session *command.Session) error {
		id, err := session.Put(ctx, path)
		if err != nil {
			return err
		}
		if session.ShortLived {
			env.Warn("other peers can fetch this only while a daemon runs here: peer run")
		}
		return env.Println(id.String())
	})
}
