package planner

import (
	"cmp"
	"errors"
	"slices"
)

// manyShared is how many deps the tasks of a gated step may have in common
// before the gate waits for those in their stead.
const manyShared = 256

// admit takes the next step in order, and starts it unless it has to wait.
func (p *Plan) admit(s *step) (nodes []Node, err error) {
	if !p.blocked(s) {
		nodes, err = p.start(s)
	}
	if !s.planned {
		p.postpone(s)
	}
	return nodes, err
}

// blocked reports whether a step that is not planned, or not even spawned, may write what s reads.
func (p *Plan) blocked(s *step) bool {
	if s.blocker != nil && !s.blocker.planned && !s.blocker.gone || s.awaitsSpawn() ||
		slices.ContainsFunc(s.writers, func(writer *step) bool { return !writer.planned }) {
		return true
	}
	if len(before(p.unplanned, s.index)) == 0 {
		return false
	}
	for _, read := range s.shape().reads {
		if s.blocker = p.unplannedWriter(s, read); s.blocker != nil {
			return true
		}
	}
	return false
}

// before and after cut a list of steps, in the job's order, at one of them.
func before(steps []*step, index int32) []*step {
	n, _ := slices.BinarySearchFunc(steps, index, func(s *step, index int32) int { return cmp.Compare(s.index, index) })
	return steps[:n]
}

func after(steps []*step, index int32) []*step { return steps[len(before(steps, index+1)):] }

// start makes the tasks of a step that no unplanned step blocks, or else its gate.
func (p *Plan) start(s *step) ([]Node, error) {
	v := p.declared(s)
	if s.each != nil {
		if items := v.demand(s.each.pattern); items.unsure {
			if shared, _ := v.sharedDemand(s); len(shared.deps) > manyShared {
				items.add(shared)
			}
			return p.gate(s, items.deps), nil
		}
	}
	nodes, err := p.expand(s, v)
	if !errors.Is(err, errDense) {
		return nodes, err
	}
	var all demand
	for _, read := range s.shape().reads {
		all.add(v.demand(read))
	}
	return p.gate(s, all.deps), nil
}

func (p *Plan) gate(s *step, deps []Dep) []Node {
	deps = distinct(deps)
	s.gate, s.awaited, s.matches = ID(len(p.nodes)), make([]ID, len(deps)), nil
	for i := range deps {
		deps[i].Optional, s.awaited[i] = true, deps[i].On
	}
	p.nodes = append(p.nodes, node{step: s, task: itemGate})
	return []Node{{ID: s.gate, Step: s.id, Gate: true, Deps: deps}}
}

// Open plans a gate's step, and the later ones that waited for it. All of the
// gate's deps must have ended. An error fails the gate's own step, and the steps
// that wait for it are never planned. A later step that cannot be planned gets
// a gate with no deps, whose opening tells why.
func (p *Plan) Open(gate ID) (nodes []Node, err error) {
	s := p.stepOf(gate)
	switch {
	case s.gate == gate && !s.planned:
		nodes, err = p.expand(s, p.opened(s))
	case s.spawnGate == gate && !s.grown:
		err = p.grow(s)
	default:
		err = errors.New("the gate is open already, or no longer exists")
	}
	if err != nil {
		return nil, err
	}
	for _, later := range after(p.unplanned, s.index) {
		if later.gate != none || p.blocked(later) {
			continue
		}
		more, err := p.start(later)
		if err != nil {
			more = p.gate(later, nil)
		}
		nodes = append(nodes, more...)
	}
	p.unplanned = slices.DeleteFunc(p.unplanned, func(s *step) bool { return s.planned })
	return nodes, nil
}

// Shut undoes [Plan.Open], and returns the nodes that no longer exist. The gate
// itself stays, to be opened again.
func (p *Plan) Shut(gate ID) (gone []ID) {
	s, before := p.stepOf(gate), len(p.steps)
	switch {
	case s.gate == gate && s.planned:
		gone = p.retract(s)
	case s.spawnGate == gate && s.grown:
		gone = p.prune(s)
	default:
		return nil
	}
	for _, later := range slices.Clone(p.steps[s.index+1:]) {
		// Any step may have read from spawned ones that are gone.
		if later.started() && (p.blocked(later) || len(p.steps) < before && later.readsFiles()) {
			gone = append(gone, p.unstart(later)...)
		}
	}
	return gone
}

func (s *step) started() bool { return s.planned || s.gate != none }

// unstart takes a step's gate and tasks out of the plan.
func (p *Plan) unstart(s *step) (gone []ID) {
	if s.gate != none {
		p.nodes[s.gate].gone = true
		gone, s.gate = append(gone, s.gate), none
	}
	if s.planned {
		gone = append(gone, p.retract(s)...)
	}
	return gone
}

// retract takes a step's tasks out of the plan.
func (p *Plan) retract(s *step) (gone []ID) {
	if s.spawnGate != none {
		p.nodes[s.spawnGate].gone = true
		gone = append(p.prune(s), s.spawnGate)
	}
	for i := range ID(s.size()) {
		p.Forget(s.first + i)
		p.nodes[s.first+i].gone = true
		gone = append(gone, s.first+i)
	}
	for _, branch := range s.indexed {
		branch.values = slices.DeleteFunc(branch.values, func(u use) bool { return u.step == s })
	}
	p.tasks -= s.size()
	s.progress = progress{gate: s.gate, awaited: s.awaited, gap: none, spawnGate: none}
	p.incomplete = removeStep(p.incomplete, s)
	p.postpone(s)
	return gone
}

func (p *Plan) postpone(s *step) {
	p.unplanned = insertStep(p.unplanned, s)
	p.indexShapes(s)
}

func insertStep(steps []*step, s *step) []*step {
	return slices.Insert(steps, len(before(steps, s.index)), s)
}

func removeStep(steps []*step, s *step) []*step {
	return slices.DeleteFunc(steps, func(other *step) bool { return other == s })
}
