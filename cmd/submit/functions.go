package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func functionsCommand(env *session.Env) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "functions [NAME]",
		Short: "List the functions that the network offers, or describe one",
		Example: `  submit functions
  submit functions upper`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return env.With(cmd.Context(), session.Submitter, func(conn *session.Session) error {
				return showFunctions(cmd.Context(), env, conn, strings.Join(args, ""), asJSON)
			})
		},
	}
	session.JSONFlag(cmd, &asJSON)
	return cmd
}

func showFunctions(ctx context.Context, env *session.Env, conn *session.Session, name string, asJSON bool) error {
	offered, err := conn.Functions(ctx, name)
	switch {
	case err != nil:
		return err
	case name != "" && len(offered) == 0:
		return fmt.Errorf("%w: none offers a function %q\n  list them with: submit functions", jobs.ErrNoPeer, name)
	case asJSON:
		return terminal.JSONList(env.Terminal, offered)
	case len(offered) == 0:
		env.Say("no peer that takes tasks is connected")
		return nil
	case name != "":
		return env.Table(interfaceRows(offered))
	}
	rows := [][]string{{"FUNCTION", "VERSION", "PROVIDERS", "ABOUT"}}
	for _, f := range offered {
		about, _, _ := strings.Cut(f.Doc, "\n")
		rows = append(rows, []string{f.Signature(), f.Version, terminal.Few(f.Providers, shortList), about})
	}
	return env.Table(rows)
}

// interfaceRows describes each of the interfaces that peers offer under one name.
func interfaceRows(offered []node.Offered) (rows [][]string) {
	for i, f := range offered {
		if i > 0 {
			rows = append(rows, nil)
		}
		rows = append(rows, []string{f.Name + " " + f.Version})
		for line := range strings.Lines(f.Doc) {
			rows = append(rows, []string{strings.TrimSpace(line)})
		}
		for _, p := range f.Params {
			rows = append(rows, []string{"", p.Name, string(p.Mode), string(p.Type), p.Doc})
		}
		rows = append(rows, []string{"offered by " + strings.Join(f.Providers, ", ")})
	}
	return rows
}
