package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ipfs/go-cid"
	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/job/results"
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
	before := setAsideFrom(path)
	err = env.With(ctx, session.Reader, func(conn *session.Session) error { return conn.Get(ctx, id, path) })
	for _, name := range setAsideFrom(path) {
		if !slices.Contains(before, name) {
			env.Warn("what was in the way is set aside as %s", terminal.Clean(name))
		}
	}
	return err
}

// setAsideFrom lists the names that delivery has given to what stood at a path.
func setAsideFrom(path string) (names []string) {
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), filepath.Base(path)+results.AsideSuffix) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func parseCID(text string) (string, error) {
	id, err := cid.Decode(strings.TrimSpace(text))
	if err != nil {
		return "", session.Usage("%q is not a CID\n  give what submit put printed", text)
	}
	return id.String(), nil
}
