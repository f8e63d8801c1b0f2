package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/api/client"
	"github.com/moyai-net/moyai/internal/cli/autostart"
	"github.com/moyai-net/moyai/internal/cli/config"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
)

func setCommand(env *session.Env) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "set [KEY=VALUE...]",
		Short: "Change settings, with no task ended",
		Long: `Check settings, write them to ` + config.FileName + `, and apply them to the daemon if one runs.
The keys are the flags of "peer run". An empty value returns a key to its default, and a
key that repeats gets just the values given here. With no argument, list the settings.

slots, when, hours, allow-sleep and the four max- limits change at once; the others at the next start.
Running tasks keep the cores, memory and disk that they started with.`,
		Example: `  peer set slots=4 max-memory=8G
  peer set hours="mon-fri 19:00-07:00, sat-sun"
  peer set label=site=/tokyo label=gpu=yes
  peer set max-upload=              # no limit again`,
		RunE: func(cmd *cobra.Command, args []string) error { return set(cmd.Context(), env, args, asJSON) },
	}
	session.JSONFlag(cmd, &asJSON)
	return cmd
}

func set(ctx context.Context, env *session.Env, pairs []string, asJSON bool) error {
	changes, err := config.ParseChanges(pairs, "")
	if err != nil {
		return session.Usage("%w", err)
	}
	var settings []config.Setting
	daemon, err := env.Running(ctx)
	switch {
	case errors.Is(err, client.ErrNoDaemon):
		settings, err = setWithoutDaemon(env, changes)
	case err != nil:
	case len(changes) == 0:
		settings, err = daemon.Settings(ctx)
	default:
		settings, err = daemon.Set(ctx, changes)
	}
	if err != nil {
		return err
	}
	for _, change := range changes {
		if at := slices.IndexFunc(settings, func(s config.Setting) bool { return s.Key == change.Key }); at >= 0 {
			explainChange(env, settings[at], daemon != nil)
		}
	}
	if daemon != nil && slices.ContainsFunc(changes, func(c config.Change) bool { return c.Key == "when" || c.Key == "hours" }) {
		if status, err := daemon.Self(ctx); err == nil && status.Busy != "" {
			env.Say("it takes no tasks just now: %s", status.Busy)
		}
	}
	if asJSON {
		return terminal.JSON(env.Terminal, settings)
	} else if len(changes) == 0 {
		return env.Table(settingRows(settings))
	}
	return nil
}

func setWithoutDaemon(env *session.Env, changes []config.Change) ([]config.Setting, error) {
	settings := config.New()
	load := func(*config.Settings) error {
		if err := settings.Load(env.Home()); err != nil {
			return session.Usage("%w", err)
		}
		return nil
	}
	var err error
	if len(changes) == 0 {
		err = load(nil)
	} else {
		err = config.Store(env.Home(), changes, load)
	}
	return settings.List(), err
}

func explainChange(env *session.Env, s config.Setting, daemon bool) {
	stored, variable := fmt.Sprintf("%s is %s", s.Key, valueText(s.Stored)), config.Variable(s.Key)
	switch {
	case s.Source == config.FromFlag:
		env.Warn("%s in %s, but the daemon's --%s overrides that with %s\n  restart it without the flag", stored, config.FileName, s.Key, valueText(s.Values))
	case s.Source == config.FromVariable && daemon:
		env.Warn("%s in %s, but the daemon's $%s overrides that with %s\n  restart it without the variable", stored, config.FileName, variable, valueText(s.Values))
	case s.Source == config.FromVariable:
		env.Warn("%s in %s, but $%s overrides that with %s for a daemon that is started from here", stored, config.FileName, variable, valueText(s.Values))
	case !daemon:
		env.Say("%s once the daemon starts", stored)
	case s.Pending:
		env.Say("%s after a restart of the daemon; peer drain first lets its tasks end", stored)
	default:
		env.Say("%s now", stored)
	}
	if service, err := autostart.For(runtime.GOOS, daemonOf(env)); err == nil && service.Sets(variable) {
		env.Warn("the installed service has $%s, which overrides %s\n  unset it, and run again: peer service install", variable, config.FileName)
	}
}

func valueText(values []string) string {
	return terminal.Clean(cmp.Or(strings.Join(values, ", "), "at its default"))
}

func settingRows(settings []config.Setting) (rows [][]string) {
	for _, s := range settings {
		source := string(s.Source)
		if s.Pending {
			source += "; after a restart, " + valueText(s.Stored)
		}
		rows = append(rows, []string{s.Key, cmp.Or(strings.Join(s.Values, ", "), "-"), source})
	}
	return rows
}
