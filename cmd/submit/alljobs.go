package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/moyai-net/moyai/internal/api/server"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/p2p/pool"
	"github.com/moyai-net/moyai/jobs"
)

// listedJob is any member's job. Only this peer's own have a summary, and only live ones have counts.
type listedJob struct {
	ID          string     `json:"id"`
	Name        string     `json:"name"`
	Submitter   string     `json:"submitter"`
	SubmitterID string     `json:"submitter_id"`
	State       jobs.State `json:"state"`
	*pool.Counts
	Partial bool `json:"partial,omitempty"`
	*jobs.Summary
}

func listAllJobs(ctx context.Context, env *session.Env, conn *session.Session, asJSON bool) error {
	self, err := conn.Self(ctx)
	if err != nil {
		return err
	}
	view, err := conn.Pool(ctx)
	if err != nil {
		return err
	}
	own, err := conn.Jobs(ctx)
	if err != nil {
		return err
	}
	var list []listedJob
	for _, j := range own {
		list = append(list, listedJob{ID: j.ID, Name: j.Name, Submitter: self.Name, SubmitterID: self.ID, State: j.State, Summary: &j})
	}
	for _, j := range view.Jobs {
		if j.SubmitterID != self.ID {
			list = append(list, listedJob{ID: j.ID, Name: j.Name, Submitter: j.Submitter, SubmitterID: j.SubmitterID, State: j.State, Counts: &j.Counts, Partial: j.Partial})
		} else if at := slices.IndexFunc(own, func(s jobs.Summary) bool { return s.ID == j.ID && s.Ended.IsZero() }); at >= 0 {
			list[at].State, list[at].Counts, list[at].Partial = j.State, &j.Counts, j.Partial
		}
	}
	defer warnOfGaps(env, view.Peers)
	switch {
	case asJSON:
		return terminal.JSONList(env.Terminal, list)
	case len(list) == 0:
		env.Say("no member has a live job, and this peer has submitted none")
		return nil
	}
	rows := [][]string{{"ID", "NAME", "SUBMITTER", "STATE", "TASKS"}}
	for _, j := range list {
		state := stateOf(jobs.Summary{State: j.State, Held: j.Summary != nil && j.Held})
		rows = append(rows, []string{j.ID, j.Name, j.Submitter, state, j.tasks()})
	}
	return env.Table(rows)
}

func (j listedJob) tasks() string {
	switch {
	case j.Counts == nil:
		return ""
	case j.Partial:
		return fmt.Sprintf("at least %d running; its release is too old to say more", j.Running)
	}
	return terminal.Counts(jobs.StepProgress{Planned: true, Total: j.Total, Running: j.Running, Done: j.Done, Failed: j.Failed})
}

// warnOfGaps names the connected members whose jobs the list may lack.
func warnOfGaps(env *session.Env, peers []server.PoolPeer) {
	var silent []string
	for _, p := range peers {
		if p.UnlistedJobs > 0 {
			env.Warn("%s has %s more", terminal.Clean(p.Name), terminal.Count(p.UnlistedJobs, "job"))
		} else if !p.Answered && p.Path != "none" && p.Role != "worker" {
			silent = append(silent, p.Name)
		}
	}
	if len(silent) > 0 {
		env.Warn("the jobs of %s may be missing; peer list says why", terminal.Few(silent, shortList))
	}
}
