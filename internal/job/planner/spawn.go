package planner

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

// maxDepth bounds how many spawns lie between a step and the job's own file.
const maxDepth = 1000

// lineage is where a step stands among those that spawn and are spawned.
//
// A step that reads files waits until the spawners above it in its own file,
// and in its ancestors' files, have added all their descendants. It does not
// wait for what its ancestors' sibling tasks spawn, so branches run at once.
type lineage struct {
	parent, lastSpawner *step
	depth               int
	// branch names a spawned or added step alike for every coordinator.
	branch uint64
	// growing counts the spawners, among it and its descendants, that have not added all their steps.
	growing int
	// gone steps were spawned by a run that no longer counts.
	gone bool
}

func (s *step) spawns() bool { return s.Spawn != "" || s.function.Spawns }

func (s *step) readsFiles() bool { return len(s.reads) > 0 || s.each != nil || s.sendsFiles() }

func (s *step) awaitsSpawn() bool {
	for at := s; at != nil && s.readsFiles(); at = at.parent {
		for spawner := at.lastSpawner; spawner != nil; spawner = spawner.lastSpawner {
			if spawner.growing > 0 {
				return true
			}
		}
	}
	return false
}

func (s *step) countGrowing(by int) {
	for ; s != nil; s = s.parent {
		s.growing += by
	}
}

// Branch tells steps of one name apart. It is 0 for a step of the job's first file and for a routine, grows
// with each added step, and names a spawned step whatever the order of spawning.
func (p *Plan) Branch(step int) uint64 { return p.byID[step].branch }

// DeclaredByJob reports whether a step that was not spawned writes a path, or a folder above it.
func (p *Plan) DeclaredByJob(name string) bool {
	for branch := range p.writes.along(name) {
		if within(name, branch.key) && slices.ContainsFunc(branch.values, func(u use) bool { return u.step.parent == nil }) {
			return true
		}
	}
	return false
}

func (p *Plan) spawnGate(s *step) Node {
	gate := Node{ID: ID(len(p.nodes)), Step: s.id, Gate: true}
	for i := range ID(s.size()) {
		gate.Deps = append(gate.Deps, Dep{On: s.first + i, Optional: true})
	}
	s.spawnGate, p.nodes = gate.ID, append(p.nodes, node{step: s, task: stepsGate})
	return gate
}

// CheckSpawned returns an error unless a task may add these steps.
func (p *Plan) CheckSpawned(id ID, spawned task.Spawned) error {
	_, err := p.readSpawned(id, spawned)
	return err
}

// Spawn records the steps of a task that has succeeded. Those of a call are dropped: it has no folder for them.
func (p *Plan) Spawn(id ID, spawned task.Spawned) {
	if spawned != (task.Spawned{}) && !p.stepOf(id).isRoutine() {
		p.spawned[id] = spawned
	}
}

func (p *Plan) readSpawned(id ID, spawned task.Spawned) (job *jobs.Job, err error) {
	s, i, err := p.taskOf(id)
	switch {
	case err != nil || spawned == task.Spawned{} || s.isRoutine():
		return &jobs.Job{}, err
	case !s.spawns() || len(spawned.File)+len(spawned.Steps) > task.MaxSpawn:
		return nil, fmt.Errorf("returned steps that it may not spawn, or more than %d bytes of them", task.MaxSpawn)
	case spawned.Steps == "":
		name, _ := s.fill(s.spawn, s.values(i)) // it was filled for the task to run
		job, err = jobs.Parse(name.text, []byte(spawned.File), s.job.Vars)
	default:
		job = &jobs.Job{Vars: s.job.Vars}
		if job.Steps, err = wire.Unmarshal[[]jobs.Step]([]byte(spawned.Steps)); err == nil {
			err = job.Validate()
		}
	}
	if err == nil && len(job.Steps) > 0 && s.depth >= maxDepth {
		err = fmt.Errorf("it would pass the limit of %d levels", maxDepth)
	}
	if err == nil {
		err = s.bundle.checkRights(job)
	}
	if err != nil {
		return nil, fmt.Errorf("spawned steps that cannot run: %w", err)
	}
	return job, nil
}

// checkRights gives spawned steps nothing that the job's own file does not ask for.
func (b *Bundle) checkRights(job *jobs.Job) error {
	own := b.Job.Steps
	for i := range job.Steps {
		s := step{Step: &job.Steps[i]}
		if s.Network && !slices.ContainsFunc(own, func(o jobs.Step) bool { return o.Network }) {
			return s.mistake("network", "asks for the network, which no step of the job's own file does", "give the spawning step network: true")
		}
		if s.GPUs > 0 && !slices.ContainsFunc(own, func(o jobs.Step) bool { return o.GPUs > 0 }) {
			return s.mistake("gpus", "asks for a GPU, which no step of the job's own file does", "give the spawning step gpus: 1")
		}
		for _, share := range s.Uses {
			if !slices.ContainsFunc(own, func(o jobs.Step) bool { return slices.Contains(o.Uses, share) }) {
				return s.mistake("uses", fmt.Sprintf("uses %q, which no step of the job's own file does", share), "list it in the spawning step's uses")
			}
		}
		if err := b.checkSoftware(s.Step); err != nil {
			return err
		}
		for _, in := range s.In {
			if _, came := b.Fetched[fetchKey(in)]; in.From != "" && !came {
				return s.mistake("in", fmt.Sprintf("fetches %.200q, which did not come with the job", in.From), "list it in the spawning step's in")
			}
		}
	}
	return nil
}

// UnknownFunctions is an error of [Plan.Open]. The gate can open once [Plan.Learn] has had each.
type UnknownFunctions struct{ Names []string }

func (u *UnknownFunctions) Error() string { return "unknown functions: " + strings.Join(u.Names, ", ") }

// Learn takes the interface of a function that a spawned step calls.
func (p *Plan) Learn(f jobs.Function) { p.learned = append(p.learned, interfaceOf(f)) }

// grow adds the steps that a step's tasks spawned, unplanned. On an error the plan is as it was.
func (p *Plan) grow(s *step) error {
	children, err := p.compileChildren(s)
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := p.checkBranches(s, child); err != nil {
			return err
		}
	}
	s.grown, s.children, p.ungrown = true, children, removeStep(p.ungrown, s)
	p.insert(int(s.index)+1, children)
	for _, child := range children {
		p.postpone(child)
	}
	// Nobody knows what a task that failed would have added, so the steps that wait for that never start.
	failed := slices.ContainsFunc(p.nodes[s.first:][:s.size()], func(n node) bool { return !n.succeeded })
	if s.gap == none && (!failed || s.AllowFailure) {
		s.countGrowing(-1)
	}
	return nil
}

func (p *Plan) compileChildren(s *step) (children []*step, err error) {
	var unknown UnknownFunctions
	ancestor := s
	for ancestor.parent != nil {
		ancestor = ancestor.parent
	}
	in, learned := s.section, *s.bundle // the signed one stays as it is
	in.bundle, learned.Functions = &learned, slices.Concat(ancestor.bundle.Functions, p.learned)
	for i := range ID(s.size()) {
		job, err := p.readSpawned(s.first+i, p.spawned[s.first+i])
		if err != nil {
			return nil, err
		}
		if len(p.byID)+len(children)+len(job.Steps) > jobs.MaxSteps {
			return nil, s.mistake("spawn", fmt.Sprintf("spawns steps past the limit of %d in a job", jobs.MaxSteps), "let one step with each do the work of many")
		}
		for _, spec := range job.Steps {
			if _, known := learned.function(spec.Call); spec.Call != "" && !known && !slices.Contains(unknown.Names, spec.Call) {
				unknown.Names = append(unknown.Names, spec.Call)
			}
		}
		if len(unknown.Names) > 0 {
			return nil, &unknown
		}
		steps, err := compileAll(in, job, nil)
		if err != nil {
			return nil, err
		}
		for at, child := range steps {
			digest := sha256.Sum256(fmt.Append(nil, cmp.Or(s.branch, uint64(s.id)), i, at))
			child.parent, child.depth, child.branch = s, s.depth+1, binary.BigEndian.Uint64(digest[:])
		}
		children = append(children, steps...)
	}
	return children, nil
}

// checkBranches refuses a step that would change what another branch has been given.
func (p *Plan) checkBranches(s, child *step) error {
	for _, write := range child.shape().writes {
		reader := p.mayRead.find(write, func(later *step, read pattern) bool {
			return later.index > s.index && later.started() && write.overlaps(read)
		})
		if reader != nil {
			return child.mistake("out", fmt.Sprintf("writes %q, which step %q of another branch reads", write.text, reader.Name),
				"the steps that different tasks spawn run at the same time, so give each branch its own paths")
		}
	}
	return nil
}

// prune undoes grow, and returns the nodes that no longer exist.
func (p *Plan) prune(s *step) (gone []ID) {
	if !s.grown {
		return nil
	}
	for _, child := range s.children {
		gone, child.gone = append(gone, p.unstart(child)...), true
	}
	isGone := func(other *step) bool { return other.gone }
	p.steps, p.unplanned, p.ungrown = slices.DeleteFunc(p.steps, isGone), slices.DeleteFunc(p.unplanned, isGone), slices.DeleteFunc(p.ungrown, isGone)
	p.renumber(int(s.index))
	s.countGrowing(1 - s.growing)
	s.grown, s.children, p.ungrown = false, nil, insertStep(p.ungrown, s)
	return gone
}
