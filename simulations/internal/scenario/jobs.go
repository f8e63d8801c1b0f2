package scenario

import (
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
)

const (
	maxJobs       = 1000
	maxSubmitters = 100
	maxPriority   = 1000
	loneSubmitter = "submitter"
)

// Job is some of a scenario's steps, as one member submits them.
type Job struct {
	// Submitter indexes [Scenario.Submitters], and [World.Peers].
	Submitter int
	At        time.Duration
	Priority  int
	// Its steps are those from FirstStep to just before EndStep.
	FirstStep, EndStep int
}

// addJobs takes a scenario's jobs, or else its steps as its only job.
func (l *loader) addJobs(s *Scenario, m mapping) {
	if !m.has("jobs") {
		s.Submitters = []string{loneSubmitter}
		l.addJob(s, Job{}, m.need("steps"))
		return
	}
	if m.has("steps") {
		l.Fail(m.get("steps").At, "a scenario cannot have both steps and jobs", "move the steps into a job")
	}
	for _, n := range l.list(m.get("jobs"), "jobs") {
		m := l.mapping(n, "a job", "submitter", "at", "count", "every", "priority", "steps")
		name, job, count, every := loneSubmitter, Job{}, 1, time.Duration(0)
		for _, key := range m.keys {
			switch n := m.get(key); key {
			case "submitter":
				name = l.Text(n, key)
			case "at":
				job.At = l.duration(n, key, 0)
			case "count":
				count = l.count(n, key, 1, maxJobs)
			case "every":
				every = l.duration(n, key, 0)
			case "priority":
				job.Priority = l.count(n, key, -maxPriority, maxPriority)
			}
		}
		if job.Submitter = slices.Index(s.Submitters, name); job.Submitter < 0 {
			job.Submitter, s.Submitters = len(s.Submitters), append(s.Submitters, name)
		}
		if len(s.Jobs)+count > maxJobs || len(s.Submitters) > maxSubmitters {
			l.Fail(n.At, "a scenario may have "+humanize.Comma(maxJobs)+" jobs from "+humanize.Comma(maxSubmitters)+" submitters", "")
		}
		for ; count > 0 && l.Err == nil; count-- {
			if job.At > s.Limit {
				l.Fail(n.At, "a job is submitted after the scenario's limit", "raise limit")
			}
			l.addJob(s, job, m.need("steps"))
			job.At += every
		}
	}
}

func (l *loader) addJob(s *Scenario, job Job, steps *yamlfile.Node) {
	job.FirstStep = len(s.Steps)
	l.addSteps(s, steps)
	job.EndStep = len(s.Steps)
	s.Jobs = append(s.Jobs, job)
}
