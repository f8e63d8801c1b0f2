package main

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/job/registry"
)

func debugCommand(env *session.Env) *cobra.Command {
	var which registry.Query
	cmd := &cobra.Command{
		Use:   "debug DIR",
		Short: "Make a folder what a task's was when it failed",
		Long: `Make DIR, which must be missing or empty, the folder of a task as it was when it
failed: its inputs, and what it had written of its outputs. Print the command
line that runs it again there. If several tasks failed, name one.`,
		Example: `  submit debug last look
  submit debug last --step align --item sample7 look`,
	}
	addTaskFlags(cmd.Flags(), &which)
	return aboutJob(env, session.Reader, cmd, func(ctx context.Context, conn *session.Session, job string) error {
		typed := cmd.Flags().Arg(1)
		if typed == "" {
			return session.Usage("DIR is empty\n  name a folder to make")
		}
		dir, err := filepath.Abs(typed)
		if err != nil {
			return err
		}
		debugged, err := conn.Debug(ctx, job, which, dir)
		if err != nil {
			return err
		}
		if len(debugged.Missing) > 0 {
			env.Warn("no online peer has these any longer, so they are missing: %s", terminal.Few(debugged.Missing, longList))
		}
		env.Say("%s is the folder of %s as it was when it failed; run it again with:", terminal.Clean(typed), nameOf(debugged.Task))
		return env.Println("cd " + quote(dir) + " && " + debugged.Command)
	})
}
