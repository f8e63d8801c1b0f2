package registry

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/discovery"
	"github.com/moyai-net/moyai/internal/job/coordinator"
	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/job/results"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

// mostResumed bounds the records of earlier jobs that are searched for receipts.
const mostResumed = 2_000_000

// Submit starts a job. Its sources store the inputs under the pin that they are given.
func (d *Docket) Submit(ctx context.Context, spec *jobs.Job, options jobs.Options, sources func(*blocks.Pin) planner.Sources) (jobs.Summary, error) {
	ctx, done, err := d.during(ctx)
	if err != nil {
		return jobs.Summary{}, err
	}
	defer done()
	if err := d.checkRole(); err != nil {
		return jobs.Summary{}, err
	}
	dir := cmp.Or(options.Dir, spec.Dir)
	if err := results.CheckDir(dir); err != nil {
		return jobs.Summary{}, err
	}
	j := d.newJob(journal.Header{
		Summary:   jobs.Summary{ID: newID(), Name: spec.Name, State: jobs.Running, Submitted: d.nextSubmitted(), Dir: dir},
		Submitter: d.self, Source: spec.Dir, Recipe: recipeOf(spec), Unattended: options.Detach || !d.Visitor,
	})
	p, err := j.begin(ctx, spec, options, sources(j.pin))
	if err != nil {
		j.pin.Release()
		return jobs.Summary{}, err
	}
	// Whoever has the job's ID must find the job after a crash. Its tasks are under way meanwhile.
	j.warn("journal a job", d.Journal.Flush())
	if options.Detach {
		if err := j.detach(ctx, p, options.WaitForPeers); err != nil {
			j.update(func() { j.cancelled = true })
			return jobs.Summary{}, err
		}
	}
	return j.snapshot().Summary, nil
}

func (d *Docket) checkRole() error {
	if _, err := d.Network.Standing(); err != nil || d.Network.MaySubmit(d.self) {
		return err
	}
	return discovery.ErrMayNotSubmit
}

// recipeOf stands for a job's steps, wherever in their file they are.
func recipeOf(spec *jobs.Job) []byte {
	digest := sha256.New()
	digest.Write(wire.Marshal(spec.Vars))
	for _, step := range spec.Steps {
		step.Origin = jobs.Origin{}
		digest.Write(wire.Marshal(step))
	}
	return digest.Sum(nil)
}

func (j *job) begin(ctx context.Context, spec *jobs.Job, options jobs.Options, sources planner.Sources) (*papers, error) {
	d := j.d
	var survey *results.Survey
	sources.ResultsDir, sources.Outputs = j.dir, func(ctx context.Context, paths []string) (err error) {
		survey, err = results.TakeSurvey(ctx, j.dir, paths)
		return err
	}
	bundle, err := planner.Pack(ctx, spec, sources)
	if err != nil {
		return nil, err
	}
	var earlier []journal.Record
	if options.Resume {
		if earlier, err = d.earlierRecords(ctx, j.header); err == nil {
			err = j.rewind(bundle, survey, earlier)
		}
		if err != nil {
			return nil, err
		}
	}
	plan, nodes, err := planner.New(bundle)
	if err == nil {
		err = CheckPlaces(plan, j.dir, options.KeepAll)
	}
	if err != nil {
		return nil, err
	}
	p, err := d.file(j.pin, charter{ID: j.id, KeepAll: options.KeepAll}, bundle)
	if err != nil {
		return nil, err
	}
	j.header.Job, j.header.Bundle, j.header.KeepOrder = p.entries[0].CID, p.entries[1].CID, options.KeepOrder
	j.header.Tag = options.Tag
	run := j.runOf(p)
	run.Patient, run.Earlier = options.WaitForPeers, earlier
	c := coordinator.New(d.Services, run, plan, nodes)
	var sent []task.File
	if j.inPlace() {
		sent = bundle.Local
	}
	j.folder().Remember(survey, sent)
	// The job is enlisted before it is announced, so that the first offers find it.
	j.coordinator, j.feed, j.fresh = c, c.Feed(), true
	if err := d.enlist(j); err != nil {
		return nil, err
	}
	c.Start()
	if !d.spawn(func() { j.tendWith(p) }) {
		c.Stop()
		return nil, ErrClosed
	}
	return p, nil
}

// earlierRecords gathers the journals of the jobs from the same folder, oldest
// first. An earlier try of the same steps that nobody waits for is cancelled.
func (d *Docket) earlierRecords(ctx context.Context, header journal.Header) ([]journal.Record, error) {
	var journals [][]journal.Record
	room := mostResumed
	for _, j := range slices.Backward(d.submitted()) {
		earlier := j.snapshot()
		if earlier.Source != header.Source || room == 0 {
			continue
		}
		abandoned := false
		err := j.await(ctx, func() bool {
			abandoned = j.watchers == 0 && len(earlier.Keepers) == 0 && bytes.Equal(earlier.Recipe, header.Recipe)
			return j.finished || j.settled()
		})
		if err == nil && abandoned {
			err = j.cancel(ctx)
		}
		if err != nil {
			return nil, err
		}
		records, err := d.Journal.Records(j.id, 0, room)
		if err != nil {
			return nil, err
		}
		journals, room = append(journals, records), room-len(records)
	}
	slices.Reverse(journals)
	return slices.Concat(journals...), nil
}

// detach hands the job to keepers, once it is clear that it can run.
func (j *job) detach(ctx context.Context, p *papers, patient bool) error {
	if c := j.leader(); c != nil && !patient {
		select {
		case <-c.Viable():
		case <-c.Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if outcome := c.Feed().Outcome(); outcome != nil && outcome.NoPeer {
			return verdict(outcome)
		}
	}
	if err := j.entrust(ctx, p); err != nil {
		return errors.Join(errors.New("cannot hand the job over"), err)
	}
	return nil
}

// Cancel ends a job on every peer. What has finished stays a result.
func (d *Docket) Cancel(ctx context.Context, name string) error {
	ctx, done, err := d.during(ctx)
	if err != nil {
		return err
	}
	defer done()
	j, err := d.find(name)
	if err != nil {
		return err
	}
	return j.cancel(ctx)
}

func (j *job) cancel(ctx context.Context) error {
	j.update(func() { j.cancelled = true })
	return j.await(ctx, func() bool { return j.finished })
}

// CheckPlaces finds what would keep a job's results from being written, before the work is done.
func CheckPlaces(plan *planner.Plan, dir string, keepAll bool) error {
	for _, name := range plan.Places(dir, keepAll) {
		if err := results.CheckPlace(dir, name); err != nil {
			return err
		}
	}
	return nil
}
