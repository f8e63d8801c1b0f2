package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/job/registry"
)

// showCheckpoints lists the tasks that have a checkpoint, or went on from one.
func showCheckpoints(ctx context.Context, env *session.Env, conn *session.Session, status *registry.Status) error {
	if !status.Checkpoints {
		return nil
	}
	var savings registry.Savings
	for task, err := range conn.Tasks(ctx, status.ID, registry.Query{Brief: true}) {
		if err != nil {
			return err
		}
		savings.Add(task, time.Now())
	}
	if savings.Count == 0 {
		return nil
	}
	rows := [][]string{{"TASK", "STATE", "LAST CHECKPOINT", "RESUMED"}}
	for _, task := range savings.First {
		last, resumed := "none", []string{}
		if task.Seconds > 0 {
			last = fmt.Sprintf("%s ago, at %s", terminal.Seconds(task.Age), terminal.Seconds(task.Seconds))
		}
		for _, r := range task.Resumptions {
			resumed = append(resumed, fmt.Sprintf("at %s on %s", terminal.Seconds(r.Seconds), r.Peer))
		}
		rows = append(rows, []string{strings.TrimSpace(task.Step + " " + task.Item), string(task.State), last, strings.Join(resumed, ", ")})
	}
	if err := env.Println(""); err != nil {
		return err
	}
	if err := env.Table(rows); err != nil || savings.Count == len(savings.First) {
		return err
	}
	return env.Println(fmt.Sprintf("and %d more, which --json lists", savings.Count-len(savings.First)))
}
