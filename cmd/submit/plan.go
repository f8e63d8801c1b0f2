package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/jobs"
)

func showPlan(ctx context.Context, env *session.Env, conn *session.Session, job *jobs.Job, options registry.Options) error {
	plan, err := conn.Plan(ctx, job, options)
	if err != nil {
		return err
	}
	var lines []string
	for _, step := range plan.Steps {
		lines = append(lines, describeStep(step, options.Resume || len(options.Redo) > 0)...)
	}
	if len(plan.Inputs) > 0 {
		lines = append(lines, fmt.Sprintf("inputs to send, %s: %s", terminal.Bytes(plan.InputBytes), terminal.Few(plan.Inputs, shortList)))
	}
	for _, p := range plan.Software {
		line := fmt.Sprintf("software to send, %s: %s", terminal.Bytes(p.Bytes), terminal.Clean(p.Name))
		if p.Needs != "" {
			line += " (for " + terminal.Clean(p.Needs) + ")"
		}
		if p.Digest != "" {
			line += ", which is " + terminal.Clean(p.Digest)
		}
		lines = append(lines, line)
	}
	if len(plan.Replaces) > 0 {
		lines = append(lines, "to be replaced, if the job writes them: "+terminal.Few(plan.Replaces, longList))
	}
	return env.Println(strings.Join(lines, "\n"))
}

func describeStep(step registry.PlannedStep, resumed bool) []string {
	tasks := terminal.Count(step.Tasks, "task")
	if step.Tasks < 0 {
		tasks = "as many tasks as earlier steps call for"
	}
	if resumed && (step.Tasks >= 0 || step.Cached > 0) {
		tasks += fmt.Sprintf(", %d cached", step.Cached)
	}
	lines := []string{fmt.Sprintf("step %s: %s", terminal.Clean(step.Name), tasks)}
	for _, rerun := range step.Reruns {
		which := "its tasks"
		if rerun.Tasks > 0 {
			which = terminal.Count(rerun.Tasks, "task")
		}
		if slices.ContainsFunc(rerun.Items, func(item string) bool { return item != "" }) {
			which += " (" + terminal.FewOf(rerun.Items, rerun.Tasks, shortList) + ")"
		}
		lines = append(lines, "  "+which+" will run: "+terminal.Clean(rerun.Reason))
	}
	list := func(heading string, names []string) {
		if len(names) > 0 {
			lines = append(lines, "  "+heading+": "+terminal.Few(names, shortList))
		}
	}
	list("after", step.After)
	list("needs", step.Needs)
	list("software", step.Software)
	list("results", step.Results)
	list("intermediates", step.Intermediates)
	for _, text := range step.Commands {
		lines = append(lines, "  $ "+strings.TrimSpace(terminal.Indent("    ", text)))
	}
	if more := step.Tasks - len(step.Commands); more > 0 && len(step.Commands) > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	return lines
}
