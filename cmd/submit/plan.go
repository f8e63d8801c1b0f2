package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

func showPlan(ctx context.Context, env *session.Env, conn *session.Session, job *jobs.Job, options jobs.Options) error {
	plan, err := conn.Plan(ctx, job, options)
	if err != nil {
		return err
	}
	var lines []string
	for _, step := range plan.Steps {
		lines = append(lines, describeStep(step)...)
	}
	if len(plan.Inputs) > 0 {
		lines = append(lines, fmt.Sprintf("inputs to send, %s: %s", terminal.Bytes(plan.InputBytes), terminal.Few(plan.Inputs, shortList)))
	}
	if len(plan.Replaces) > 0 {
		lines = append(lines, "to be replaced, if the job writes them: "+terminal.Few(plan.Replaces, longList))
	}
	return env.Println(strings.Join(lines, "\n"))
}

func describeStep(step node.PlannedStep) []string {
	tasks := terminal.Count(step.Tasks, "task")
	if step.Tasks < 0 {
		tasks = "as many tasks as earlier steps call for"
	}
	lines := []string{fmt.Sprintf("step %s: %s", terminal.Clean(step.Name), tasks)}
	list := func(heading string, names []string) {
		if len(names) > 0 {
			lines = append(lines, "  "+heading+": "+terminal.Few(names, shortList))
		}
	}
	list("after", step.After)
	list("needs", step.Needs)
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
