package registry

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/syntax/units"
	"github.com/moyai-net/moyai/jobs"
)

// mostResumed bounds the records of earlier jobs that are searched for receipts.
const mostResumed = 2_000_000

// earlier lists the jobs from this one's folder, newest first. The first release noted that folder as it was typed.
func (j *job) earlier(typed string) []*job {
	source := j.snapshot().Source
	others := slices.DeleteFunc(j.r.submitted(), func(other *job) bool {
		h := other.snapshot()
		return h.Calls || h.Source != source && h.Source != typed
	})
	slices.Reverse(others)
	return others
}

// resume gives a draft the receipts of the earlier jobs from its folder.
func (j *job) resume(ctx context.Context, d *draft, redo []string, forReal bool) (err error) {
	if d.redo, err = parseRedo(redo, d.bundle); err != nil {
		return err
	}
	header, earlier := j.snapshot(), d.earlier
	logs, room := map[*job]*journal.Log{}, uint64(mostResumed)
	for _, other := range earlier {
		abandoned := false
		err := other.await(ctx, func() bool {
			abandoned = other.watchers == 0 && len(other.holders) == 1 && !other.header.Open && bytes.Equal(other.header.Recipe, header.Recipe)
			return other.retired || other.machine.Answered(1)
		})
		if err == nil && abandoned && forReal {
			err = other.cancel(ctx)
		}
		if err == nil {
			logs[other], err = other.log()
		}
		if err != nil {
			return err
		}
		if room -= min(logs[other].Count(), room); room == 0 {
			break
		}
	}
	for _, other := range slices.Backward(earlier[:len(logs)]) {
		d.receipts.AddEarlierCheckpoints(logs[other])
		// A keeper would not believe the receipts of an open job, which are not signed.
		if err := logs[other].Scan(0, func(number uint64, record journal.Record) {
			if len(record.Receipts) == 0 || len(record.Receipts[0].Signature) > 0 {
				d.receipts.AddEarlier(other.id, number, record)
			}
		}); err != nil {
			return err
		}
	}
	return j.rewind(d)
}

// refer keeps an earlier job in the journal for as long as this one is.
func (j *job) refer(earlier string) {
	if !slices.Contains(j.snapshot().Resumes, earlier) {
		j.amend(func(h *journal.Header) { h.Resumes = append(slices.Clip(h.Resumes), earlier) })
	}
}

// parseRedo refuses a step or an item that the job is known not to have.
func parseRedo(texts []string, bundle *planner.Bundle) (coordinator.Redo, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	plan, nodes, err := planner.New(bundle)
	if err != nil {
		return nil, err
	}
	// has gives each step's items, or nil if those are known only later.
	has, spawns := map[string]map[string]bool{}, false
	for i, step := range plan.Steps() {
		if has[step.Name], spawns = nil, spawns || step.Spawn != ""; plan.Planned(i) {
			has[step.Name] = map[string]bool{}
		}
	}
	for _, node := range nodes {
		if step, _, item := plan.Task(node.ID); !node.Gate {
			has[plan.Steps()[step].Name][unpadded(item)] = true
		}
	}
	whole, picked := map[string]bool{}, map[[2]string]bool{}
	for _, text := range texts {
		step, list, some := strings.Cut(text, ":")
		if _, named := has[text]; named {
			step, some = text, false
		}
		items, known := has[step]
		if !known && !spawns && !slices.ContainsFunc(bundle.Functions, func(f jobs.Function) bool { return f.Spawns }) {
			return nil, &jobs.Error{Message: fmt.Sprintf("cannot redo %q: the job has no step %q", text, step),
				Remedy: "its steps are: " + strings.Join(slices.Sorted(maps.Keys(has))[:min(len(has), journal.SampleSize)], ", ")}
		}
		if whole[step] = whole[step] || !some; !some {
			continue
		}
		for _, item := range itemsOf(list, items) {
			if picked[[2]string{step, unpadded(item)}] = true; items != nil && !items[unpadded(item)] {
				return nil, &jobs.Error{Message: fmt.Sprintf("cannot redo %q: step %q has no item %q", text, step, item)}
			}
		}
	}
	return func(step, item string) bool { return whole[step] || picked[[2]string{step, unpadded(item)}] }, nil
}

// itemsOf reads one item, or a list of items and ranges.
func itemsOf(list string, known map[string]bool) []string {
	items := []string{list}
	if known[list] {
		return items
	}
	for part := range strings.SplitSeq(list, ",") {
		if numbers, err := units.ParseNumbers(part, jobs.MaxTasks-len(items)); err == nil {
			items = append(items, numbers...)
		} else {
			items = append(items, strings.TrimSpace(part))
		}
	}
	if known != nil {
		return items[1:]
	}
	return items
}

// unpadded lets 7 stand for the item 007.
func unpadded(item string) string {
	if len(item) > 1 && strings.Trim(item, "0123456789") == "" {
		return strings.TrimLeft(item[:len(item)-1], "0") + item[len(item)-1:]
	}
	return item
}
