package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/cli/flagvalue"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/syntax/labels"
)

func listCommand(env *session.Env) *cobra.Command {
	var (
		where  map[string]string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the known peers, with the load of each and the path to it",
		Long: `List the known peers. A path is direct, relayed or none (not connected).
STATE says why a peer takes no tasks, or why its load is not known.
Only its ID and role are proven: the rest is a peer's own claim.`,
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
	view, err := daemon.Pool(ctx)
	if err != nil {
		return err
	}
	peers := view.Peers
	self, err := daemon.Self(ctx)
	if err != nil {
		return err
	}
	if len(peers) == 1 && self.Network != "" && !asJSON {
		defer env.Say("no other peer is known yet; add one with: peer invite")
	}
	peers = slices.DeleteFunc(peers, func(p server.PoolPeer) bool { return !labels.Match(where, p.Labels) })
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
	rows := [][]string{{"NAME", "ROLE", "PATH", "RTT", "SITE", "SLOTS", "RUNNING", "STATE", "VERSION", "LABELS", "ID"}}
	for _, p := range peers {
		if p.ID == self.ID {
			p.Path = "(this peer)"
		}
		rtt := "-"
		if p.RTTMillis > 0 {
			rtt = fmt.Sprintf("%.1fms", p.RTTMillis)
		}
		slots, running := "-", "-"
		if p.Answered {
			slots, running = strconv.Itoa(p.Slots), strconv.Itoa(p.Running)
		}
		rows = append(rows, []string{p.Name, p.Role, p.Path, rtt, p.Site, slots, running, cmp.Or(p.State, "takes tasks"), cmp.Or(p.Version, "-"),
			labelText(p.Labels), p.ID})
	}
	return env.Table(rows)
}
