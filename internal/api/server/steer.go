package server

import (
	"context"

	"github.com/moyai-net/moyai/internal/job/registry"
)

// Prioritizing is the argument of [Priority].
type Prioritizing struct {
	Ref
	Priority *int `json:"priority"`
}

// The routes that steer a job.
var (
	Hold = route("POST /v1/jobs/{id}/hold", Page, func(ctx context.Context, c Call, job Ref) (registry.Steered, error) {
		return c.Registry().SetHeld(ctx, job.ID, true)
	})
	Release = route("POST /v1/jobs/{id}/release", Page, func(ctx context.Context, c Call, job Ref) (registry.Steered, error) {
		return c.Registry().SetHeld(ctx, job.ID, false)
	})
	Priority = route("POST /v1/jobs/{id}/priority", Page, func(ctx context.Context, c Call, p Prioritizing) (registry.Steered, error) {
		if p.Priority == nil {
			return registry.Steered{}, badRequest("priority is missing")
		}
		return c.Registry().SetPriority(ctx, p.ID, *p.Priority)
	})
)
