package model

import (
	"fmt"
	"time"

	"github.com/moyai-net/moyai/internal/job/scheduler"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/simulations/internal/outcome"
	"github.com/moyai-net/moyai/simulations/internal/scenario"
)

// job plays a coordinator.
type job struct {
	*model
	*scenario.Job
	steps     []scenario.Step
	scheduler *scheduler.Scheduler
	// widths are those of its needs.
	widths    []int
	tasks     []taskState
	submitter *peer
	// awake is set while the scheduler may have actions.
	awake, over bool

	// sessions has, for each peer, the one that the coordinator knows of, or nil.
	sessions []*session
	// offers wait while the job has all the workers that it takes.
	offers  []offer
	workers int
	// collecting counts the submitter's fetches, and collections wait for their turn.
	collecting  int
	collections []func()
	// checkpoints has those that the scheduler knows of, and a task's start under 0.
	checkpoints map[scheduler.CheckpointID]*checkpoint
}

type taskState struct {
	id    scheduler.TaskID
	step  *scenario.Step
	takes time.Duration
	// It reads the outputs of the tasks from first to just before end.
	first, end    scheduler.TaskID
	input, output file
	account       outcome.Account
	// A task waits while it is due and has no runs that have started.
	due     bool
	started int
}

type offer struct {
	peer *peer
	life int
}

func (m *model) submit(described *scenario.Job, seed uint64) {
	j := &job{model: m, Job: described, steps: m.Steps[described.FirstStep:described.EndStep], submitter: m.peers[described.Submitter],
		sessions: make([]*session, len(m.peers)), checkpoints: map[scheduler.CheckpointID]*checkpoint{0: {}}}
	m.jobs = append(m.jobs, j)
	j.addScheduler(seed)
	j.wake()
	j.join(j.submitter)
	var answered time.Duration
	for _, p := range m.peers[len(m.Submitters):] {
		if answered = max(answered, 2*offerTrips*p.latency); p.on && !p.leaving {
			j.announceTo(p)
		}
	}
	j.scheduler.Expect(true)
	j.later(answered+1, func() { j.scheduler.Expect(false) })
	j.addTasks()
	j.later(0, j.tick)
}

// wake comes before any event for the scheduler.
func (j *job) wake() {
	if j.scheduler.Advance(j.now - j.At); !j.awake {
		j.awake, j.woken = true, append(j.woken, j)
	}
}

// later has the coordinator do something, unless the job has ended by then.
func (j *job) later(delay time.Duration, event func()) {
	j.after(delay, func() {
		if !j.over {
			j.wake()
			event()
		}
	})
}

// settle carries out the scheduler's actions.
func (j *job) settle() {
	for action, ok := j.scheduler.Next(); ok; action, ok = j.scheduler.Next() {
		j.act(action)
	}
	if j.awake = false; j.over || !j.scheduler.Finished() {
		return
	}
	j.over, j.jobs = true, without(j.jobs, j)
	j.jobsEnded, j.tasksOfEnded = j.jobsEnded+1, j.tasksOfEnded+j.done()
	for _, s := range j.sessions {
		if s != nil {
			j.send(s.peer, s.end)
		}
	}
}

func (j *job) done() (tasks int) {
	for _, counts := range j.scheduler.Counts() {
		tasks += counts.Done
	}
	return tasks
}

func (j *job) tick() {
	if (j.now-j.At)%task.Heartbeat == 0 {
		for _, s := range j.sessions {
			if s != nil && s.alive() {
				j.scheduler.Heard(s.peer.id)
				s.tellLoad()
			}
		}
	}
	j.scheduler.Tick()
	j.later(tickEvery, j.tick)
}

func (j *job) announceTo(p *peer) {
	life := p.life
	j.later(2*offerTrips*p.latency, func() {
		j.offers = append(j.offers, offer{p, life})
		j.takeOffers()
	})
}

func (j *job) addScheduler(seed uint64) {
	config := scheduler.Config{Lease: task.Lease, Seed: seed, Site: j.submitter.Site.Name,
		Blind: j.policy == outcome.Random, FirstFree: j.policy == outcome.FirstFree}
	// Steps that need the same share a queue, as they do when they call the same function.
	needs := map[int]int{}
	for _, step := range j.steps {
		if _, known := needs[step.CPUs]; !known {
			needs[step.CPUs], config.Widths = len(needs), append(config.Widths, step.CPUs)
		}
		rules := scheduler.Step{Need: needs[step.CPUs], Retries: retries, Copies: step.Copies, Verify: step.Verify,
			CheckpointEvery: j.checkpointEvery(&step)}
		if j.policy == outcome.NoReplication {
			rules.Copies = 1
		}
		config.Steps = append(config.Steps, rules)
	}
	j.scheduler, j.widths = scheduler.New(config), config.Widths
}

func (j *job) addTasks() {
	count, before := 0, 0
	for _, step := range j.steps {
		count += step.Tasks
	}
	j.tasks = make([]taskState, 0, count)
	for index := range j.steps {
		step, start := &j.steps[index], len(j.tasks)
		for item, takes := range j.Times[j.FirstStep+index] {
			first, end := j.Reads(j.FirstStep+index, item)
			t := taskState{step: step, takes: takes, first: scheduler.TaskID(before + first), end: scheduler.TaskID(before + end),
				input: file{size: step.Input, submitter: j.submitter}, output: file{size: step.Output, submitter: j.submitter, intermediate: index < len(j.steps)-1}}
			var deps []scheduler.Dep
			for on := t.first; on < t.end; on++ {
				deps = append(deps, scheduler.Dep{On: on})
			}
			if t.id = j.scheduler.Add(index, false, deps); !t.input.inline() {
				t.input.put(j.submitter)
			}
			j.tasks = append(j.tasks, t)
		}
		before = start
	}
}

// inputsOf returns the files that a task has to fetch, and who made each.
func (j *job) inputsOf(t *taskState) (producers []scheduler.TaskID, files []*file) {
	add := func(producer scheduler.TaskID, f *file) {
		if j.policy == outcome.Master {
			producer = scheduler.Submitter
		}
		if !f.inline() {
			producers, files = append(producers, producer), append(files, f)
		}
	}
	add(scheduler.Submitter, &t.input)
	for id := t.first; id < t.end; id++ {
		add(id, &j.tasks[id].output)
	}
	return producers, files
}

func (j *job) takeOffers() {
	for len(j.offers) > 0 {
		// A peer that is back before its lease has ended takes its own place.
		next := j.offers[0]
		if j.workers >= j.Workers && j.sessions[next.peer.id] == nil {
			return
		}
		if j.offers = j.offers[1:]; !next.peer.alive(next.life) || next.peer.leaving {
			continue
		}
		if j.sessions[next.peer.id] == nil {
			j.workers++
		} else {
			j.scheduler.Gone(next.peer.id)
		}
		j.join(next.peer)
	}
}

func (j *job) join(p *peer) {
	s := j.newSession(p)
	j.sessions[p.id] = s
	j.scheduler.Join(p.id, scheduler.Offer{Slots: p.Slots, Score: 1, Speed: p.claimedSpeed, RTT: 2 * p.latency, Site: p.Site.Name,
		Stay: p.expectedStay(), Invite: p.Name, Submitter: p == j.submitter})
	for need := range j.widths {
		j.scheduler.Meets(p.id, need)
	}
	j.scheduler.SetLoad(p.id, s.told, nil)
}

func (j *job) part(p *peer) {
	if j.sessions[p.id] != nil {
		j.sessions[p.id] = nil
		j.workers--
		j.scheduler.Gone(p.id)
		j.later(0, j.takeOffers)
	}
}

// act carries out an action. Tasks always give the same outputs and disks never
// fill, so there is nothing to do about receipts and releases.
func (j *job) act(action scheduler.Action) {
	var t *taskState
	var p *peer
	if action.Task >= 0 {
		t = &j.tasks[action.Task]
	}
	if action.Peer >= 0 {
		p = j.peers[action.Peer]
	}
	switch action.Kind {
	case scheduler.Prepare:
		producers, files := j.inputsOf(t)
		inputs := make([]scheduler.Input, len(files))
		for i, f := range files {
			inputs[i] = scheduler.Input{From: producers[i], Bytes: f.size}
		}
		j.scheduler.Queue(t.id, inputs)
		j.track(t, true, 0)
	case scheduler.Want, scheduler.Unwant:
		s := j.sessions[p.id]
		j.send(p, func() { s.want(int(action.Need), action.Kind == scheduler.Want) })
	case scheduler.Assign:
		from := j.checkpoints[action.Checkpoint]
		s := j.sessions[p.id]
		j.send(p, func() { j.take(s, t, from) })
	case scheduler.Recall, scheduler.Cancel:
		j.send(p, func() { j.giveBack(p, t, action.Kind == scheduler.Cancel) })
	case scheduler.Copy:
		j.send(p, func() { j.keep(p, t) })
	case scheduler.Collect:
		j.collect(&t.output, func(ok bool) { j.scheduler.Collected(t.id, ok) })
	case scheduler.CopyCheckpoint:
		j.keepCheckpoint(p, t, action.Checkpoint)
	case scheduler.CollectCheckpoint:
		j.collect(&j.checkpoints[action.Checkpoint].file, func(ok bool) { j.scheduler.CheckpointCollected(t.id, action.Checkpoint, ok) })
	case scheduler.Discard:
		delete(j.checkpoints, action.Checkpoint)
	case scheduler.Expel:
		j.part(p)
	case scheduler.Dismiss:
		s := j.sessions[p.id]
		j.send(p, s.dismiss)
	case scheduler.Fail:
		j.result.Problem = fmt.Sprintf("a task of step %q failed as %v", t.step.Name, action.Cause)
	}
}

func (j *job) keep(p *peer, t *taskState) {
	j.fetch(&t.output, p, func(ok bool) {
		if p.on {
			j.tell(p, func() { j.scheduler.Copied(p.id, t.id, ok) })
		}
	})
}

// collect fetches a file for the submitter, in its turn.
func (j *job) collect(f *file, done func(ok bool)) {
	j.collections = append(j.collections, func() {
		j.fetch(f, j.submitter, func(ok bool) {
			j.collecting--
			j.wake()
			j.after(0, j.startCollections)
			done(ok)
		})
	})
	j.startCollections()
}

func (j *job) startCollections() {
	for j.collecting < fetchesAtOnce && len(j.collections) > 0 {
		start := j.collections[0]
		j.collections, j.collecting = j.collections[1:], j.collecting+1
		start()
	}
}

// tell has the coordinator hear from a peer, unless their stream breaks first.
func (j *job) tell(p *peer, message func()) {
	life := p.life
	j.later(p.latency, func() {
		if s := j.sessions[p.id]; s != nil && s.life == life {
			message()
		}
	})
}

// send has a peer hear from the coordinator, unless it goes off first.
func (j *job) send(p *peer, message func()) {
	s := j.sessions[p.id]
	j.after(p.latency, func() {
		if s != nil && s.alive() {
			message()
		}
	})
}
