package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/api/client"
	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/cli/session"
)

func stopCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the daemon",
		Long: `Stop the daemon, and wait until it has handed its work over. The membership stays,
and a daemon that is installed as a service starts again at the next login.`,
		Example: `  peer stop`,
		Args:    session.Args(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return stop(cmd.Context(), env) },
	}
}

func stop(ctx context.Context, env *session.Env) error {
	defer env.SayIfSlow("waiting for the daemon to hand its work over")()
	for asked := false; ; asked = true {
		// Stop waits for a daemon that is stopping, until it has gone.
		err := client.Stop(ctx, env.Home())
		switch gone := errors.Is(err, client.ErrNoDaemon); {
		case gone && !asked:
			env.Say("no daemon is running in %s", env.Home())
			return nil
		case gone:
			env.Say("stopped")
			return nil
		case err != nil && !errors.Is(err, server.ErrStopped):
			return err
		}
	}
}
