package main

import (
	"encoding/json"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/cli/session"
)

func serveCommand(env *session.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Give a program the local API, with or without a daemon",
		Long: `Print the socket and token of the local API as one line of JSON, and stay until stdin closes.
With no daemon, they are those of a peer that this command starts.`,
		Example: `  sleep 60 | submit serve`,
		Hidden:  true,
		Args:    session.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return env.Embed(cmd.Context(), func(endpoint server.Endpoint) error {
				err := json.NewEncoder(os.Stdout).Encode(endpoint)
				if err == nil {
					_, err = io.Copy(io.Discard, session.Interruptible(cmd.Context(), os.Stdin))
				}
				return err
			})
		},
	}
}
