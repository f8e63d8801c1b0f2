package server

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/cli/config"
	"github.com/moyai-net/moyai/internal/work/executor"
)

// Changing is a list of KEY=VALUE, as "peer set" takes it.
type Changing struct {
	Set []string `json:"set"`
}

// Drainage says what a drain still waits for.
type Drainage = executor.Drainage

// The routes by which the owner changes what a daemon gives.
var (
	Settings = route("GET /v1/peer/settings", Page, func(_ context.Context, c Call, _ None) ([]config.Setting, error) {
		if c.settings == nil {
			return nil, errNotADaemon
		}
		return c.visibleSettings(), nil
	})
	Set = route("POST /v1/peer/settings", Page, func(_ context.Context, c Call, in Changing) ([]config.Setting, error) {
		if c.settings == nil {
			return nil, errNotADaemon
		}
		// This comes before the values are checked, whose errors tell of files.
		for _, pair := range in.Set {
			if key, _, _ := strings.Cut(pair, "="); c.audience == Page && !config.IsLimit(key) {
				return nil, fmt.Errorf("%w: the page's key changes only limits, and not %q", errUnauthorized, key)
			}
		}
		changes, err := config.ParseChanges(in.Set, c.settings.Config().Home)
		if err != nil {
			return nil, badRequest("%v", err)
		} else if len(changes) == 0 {
			return nil, badRequest("set is empty")
		}
		if err := c.settings.Set(changes); err != nil {
			return nil, err
		}
		return c.visibleSettings(), nil
	})

	Drained = route("GET /v1/peer/drain", Page, func(_ context.Context, c Call, _ None) (Drainage, error) {
		return executor.Of(c.Node).Drainage(), nil
	})
	Drain = route("POST /v1/peer/drain", Page, func(_ context.Context, c Call, _ None) (Drainage, error) {
		executor.Of(c.Node).SetDraining(true)
		return executor.Of(c.Node).Drainage(), nil
	})
)

// visibleSettings keeps paths and addresses from the page.
func (c Call) visibleSettings() []config.Setting {
	return slices.DeleteFunc(c.settings.List(), func(s config.Setting) bool { return c.audience == Page && !s.Live })
}
