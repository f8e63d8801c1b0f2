package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/flagvalue"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/syntax/labels"
	"github.com/moyai-net/moyai/node"
)

func listCommand(env *session.Env) *cobra.Command {
	var (
		where  map[string]string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the known peers, and the path to each",
		Long: `List the known peers. A path is direct, relayed or none (not connected).
Names and labels are a peer's own claims; its ID is proven.`,
		Example: `  peer list
  peer list --where site=/tokyo --json`,
		Args: session.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error { return list(cmd.Context(), env, where, asJSON) },
	}
	cmd.Flags().Var(flagvalue.Pairs(&where, "KEY=VALUE"), "where", "only peers with this label (repeats; default: all)")
	session.JSONFlag(cmd, &asJSON)
	return cmd
}

func list(ctx context.Context, env *session.Env, where map[string]string, asJSON bool) error {
	daemon, err := env.Daemon(ctx)
	if err != nil {
		return err
	}
	peers, err := daemon.Peers(ctx)
	if err != nil {
		return err
	}
	self, err := daemon.Self(ctx)
	if err != nil {
		return err
	}
	if len(peers) == 1 && self.Network != "" && !asJSON {
		defer env.Say("no other peer is known yet; add one with: peer invite")
	}
	peers = slices.DeleteFunc(peers, func(p node.Peer) bool { return !labels.Match(where, p.Labels) })
	switch {
	case asJSON:
		return terminal.JSONList(env.Terminal, peers)
	case self.Network == "":
		env.Say("%s", notAMember)
		return nil
	case len(peers) == 0:
		env.Say("no known peer has those labels")
		return nil
	}
	rows := [][]string{{"NAME", "ROLE", "PATH", "RTT", "SITE", "LABELS", "ID"}}
	for _, p := range peers {
		if p.ID == self.ID {
			p.Path = "(this peer)"
		}
		rtt := "-"
		if p.RTTMillis > 0 {
			rtt = fmt.Sprintf("%.1fms", p.RTTMillis)
		}
		rows = append(rows, []string{p.Name, p.Role, p.Path, rtt, p.Site, labelText(p.Labels), p.ID})
	}
	return env.Table(rows)
}
