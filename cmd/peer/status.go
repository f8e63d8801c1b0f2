package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/node"
)

const notAMember = "this peer is no longer a member; see: peer doctor"

func statusCommand(env *session.Env) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show this peer: reachability, sandbox, load, tasks, disk",
		Long:  `Show this peer. The exit status is 0 only when the daemon is up and has tried its known peers.`,
		Example: `  peer status
  peer status --json`,
		Args: session.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error { return showStatus(cmd.Context(), env, asJSON) },
	}
	session.JSONFlag(cmd, &asJSON)
	return cmd
}

func showStatus(ctx context.Context, env *session.Env, asJSON bool) error {
	daemon, err := env.Daemon(ctx)
	if err != nil {
		return err
	}
	status, err := daemon.Self(ctx)
	if err != nil {
		return err
	}
	if asJSON {
		return terminal.JSON(env.Terminal, status)
	}
	return env.Table(statusRows(status))
}

func statusRows(s node.Status) [][]string {
	network := notAMember
	if s.Network != "" {
		network = fmt.Sprintf("%s (%s), %s connected", s.Network, s.Role, terminal.Count(s.Peers, "other peer"))
	}
	rows := [][]string{
		{"name", s.Name},
		{"id", s.ID},
		{"network", network},
		{"labels", labelText(s.Labels)},
		{"reachability", s.Reachability},
	}
	rows = appendRows(rows, "addresses", s.Addrs)
	if s.Slots == 0 {
		rows = append(rows, []string{"slots", "0: this peer takes no tasks"})
	} else {
		rows = append(rows, workerRows(s)...)
	}
	if s.Slots > 0 || len(s.Tasks) > 0 {
		rows = appendRows(rows, "tasks", taskLines(s.Tasks))
	}
	disk := terminal.Bytes(s.DiskUsed)
	if s.DiskLimit > 0 {
		disk += " of " + terminal.Bytes(s.DiskLimit)
	}
	rows = append(rows,
		[]string{"load", fmt.Sprintf("%.0f%% of the CPU", 100*s.Load)},
		[]string{"disk", disk},
		[]string{"CPU time", terminal.Seconds(s.CPUSecondsGiven) + " given, " + terminal.Seconds(s.CPUSecondsReceived) + " received"},
		[]string{"blocks", terminal.Bytes(s.BytesSent) + " sent, " + terminal.Bytes(s.BytesReceived) + " received"},
	)
	if len(s.Given) > 0 {
		rows = appendRows(rows, "given to", giftLines(s.Given))
	}
	return rows
}

func giftLines(gifts []node.Gift) (lines []string) {
	const mostShown = 10
	namesakes := map[string]int{}
	for _, g := range gifts {
		namesakes[g.Submitter]++
	}
	for _, g := range gifts[:min(len(gifts), mostShown)] {
		who := cmp.Or(g.Submitter, "others")
		if namesakes[g.Submitter] > 1 && g.ID != "" {
			who += " (" + g.ID + ")"
		}
		line := fmt.Sprintf("%s: %s of CPU", who, terminal.Seconds(g.CPUSeconds))
		if g.Tasks > 0 {
			line += ", " + terminal.Count(g.Tasks, "task")
		}
		lines = append(lines, line)
	}
	if len(gifts) > mostShown {
		lines = append(lines, fmt.Sprintf("and %d more; see --json", len(gifts)-mostShown))
	}
	return lines
}

func workerRows(s node.Status) [][]string {
	taking := "yes"
	if s.Network == "" {
		taking = "no: it is not a member"
	} else if s.Busy != "" {
		taking = "no: " + s.Busy
	}
	awake := "no"
	if s.Awake {
		awake = "yes"
	}
	if s.AwakeNote != "" {
		awake += ": " + s.AwakeNote
	}
	sandbox := s.Sandbox
	if s.SandboxNote != "" {
		sandbox += ": " + s.SandboxNote
	}
	rows := [][]string{
		{"slots", fmt.Sprintf("%d, --when %s", s.Slots, s.When)},
		{"takes tasks", taking},
		{"stays awake", awake},
		{"sandbox", sandbox},
		{"functions", strings.Join(s.Functions, ", ")},
	}
	if s.Cgroup != "" {
		rows = append(rows, []string{"cgroup", s.Cgroup})
	}
	if len(s.GPUs) > 0 {
		rows = append(rows, []string{"GPUs", strings.Join(s.GPUs, ", ")})
	}
	if len(s.MissingSensors) > 0 {
		rows = append(rows, []string{"cannot sense", strings.Join(s.MissingSensors, ", ")})
	}
	return rows
}

func taskLines(tasks []node.RunningTask) (lines []string) {
	for _, t := range tasks {
		lines = append(lines, fmt.Sprintf("%s of %s, for %s, %s so far",
			strings.TrimSpace(t.Step+" "+t.Item), t.JobName, t.Submitter, terminal.Duration(time.Since(t.Since))))
	}
	return lines
}

// appendRows adds a row for each value, under one heading.
func appendRows(rows [][]string, heading string, values []string) [][]string {
	if len(values) == 0 {
		values = []string{"none"}
	}
	for _, value := range values {
		rows, heading = append(rows, []string{heading, value}), ""
	}
	return rows
}

// labelText leaves out the name, which is shown by itself.
func labelText(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if key != "name" {
			pairs = append(pairs, key+"="+labels[key])
		}
	}
	return strings.Join(pairs, " ")
}
