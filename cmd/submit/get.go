package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/ipfs/go-cid"
	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
)

func getCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:     "get CID PATH",
		Short:   "Fetch a file or folder from any peer that holds it",
		Long:    `Fetch a file or folder from any peer that holds it. It appears at PATH whole or not at all.`,
		Example: `  submit get bafkrei... reference`,
		Args:    session.Args("CID", "PATH"),
		RunE:    func(cmd *cobra.Command, args []string) error { return get(cmd.Context(), env, args[0], args[1]) },
	}
}

func get(ctx context.Context, env *session.Env, text, path string) error {
	id, err := parseCID(text)
	if err != nil {
		return err
	}
	// Replacing a folder would lose all that is in it, and "get CID ." is an easy slip.
	if entries, _ := os.ReadDir(path); len(entries) > 0 {
		return session.Usage("%s is a folder with files in it\n  give the path that the fetched file or folder should have", path)
	}
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	return env.With(ctx, session.Reader, func(conn *session.Session) error { return conn.Get(ctx, id, path) })
}

func parseCID(text string) (string, error) {
	id, err := cid.Decode(strings.TrimSpace(text))
	if err != nil {
		return "", session.Usage("%q is not a CID\n  give what submit put printed", text)
	}
	return id.String(), nil
}
