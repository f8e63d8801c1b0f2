package planner

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/internal/syntax/units"
	"github.com/moyai-net/moyai/jobs"
)

// Resident is a step whose command starts a program that serves calls.
type Resident struct {
	step *jobs.Step
	need task.Need
	// inputs are the files in its folder, and then its [task.Program].
	inputs []task.File
}

// Request is a call of a [Resident].
type Request struct {
	// Name tells it from a call that has the same values.
	Name string
	// Values start with its argument.
	Values []Value
}

// Value is a File of the submitter's, or else the result of an earlier request.
type Value struct {
	File task.File
	By   ID
}

// CheckResident refuses a job that is not one step fit to be a [Resident].
func CheckResident(job *jobs.Job) error {
	if len(job.Steps) != 1 {
		return &jobs.Error{Message: fmt.Sprintf("a job for calls has one step, and this has %d", len(job.Steps))}
	}
	s := step{Step: &job.Steps[0]}
	for _, key := range []struct {
		name string
		set  bool
	}{
		{"call", s.Call != ""}, {"wasm", s.Wasm != ""}, {"out", len(s.Out) > 0}, {"each", s.Each != nil}, {"to", s.To != ""}, {"from", s.From != ""},
		{"spawn", s.Spawn != ""}, {"checkpoint", CheckpointEvery(s.Step) > 0}, {"halt", s.Halt != jobs.Halt{}},
	} {
		if key.set {
			return s.mistake(key.name, fmt.Sprintf("serves calls, and so cannot have the key %q", key.name), "")
		}
	}
	return nil
}

// NewResident takes the bundle of a job that has passed [CheckResident]. store makes a file of some bytes.
func NewResident(b *Bundle, store func([]byte) (task.File, error)) (*Resident, error) {
	p, nodes, err := New(b)
	if err != nil {
		return nil, err
	}
	spec, _, err := p.Resolve(nodes[0].ID)
	if err != nil {
		return nil, err
	}
	encoded := wire.Marshal(task.Program{Command: spec.Command, Env: spec.Env})
	if len(encoded) > task.MaxProgram {
		return nil, p.steps[0].mistake("run", "has a command and variables of more than "+units.FormatSize(task.MaxProgram), "send the rest as a shared value")
	}
	program, err := store(encoded)
	program.Entry.Path = task.ValueFolder + "program"
	r := &Resident{step: p.steps[0].Step, need: p.needs[0], inputs: append(spec.Inputs, program)}
	r.need.Features = append(r.need.Features, task.FeatureResident)
	return r, err
}

// Plan returns an open plan that has only this step, and takes only requests.
func (r *Resident) Plan() *Plan {
	p := newPlan(true)
	s := &step{Step: r.step, id: p.add(r.step, r.need, ""), resident: r, progress: unstarted()}
	s.planned, p.byID = true, append(p.byID, s)
	return p
}

func (p *Plan) addRequests(batch []Request) []Node {
	s, nodes := p.byID[0], make([]Node, len(batch))
	for i, request := range batch {
		var deps []Dep
		for _, value := range request.Values {
			if value.By != Submitter {
				deps = append(deps, Dep{On: value.By})
			}
		}
		nodes[i] = Node{ID: ID(len(p.nodes)), Retained: true, Deps: distinct(deps)}
		p.nodes, s.requests = append(p.nodes, node{step: s, task: nodes[i].ID}), append(s.requests, request)
	}
	return nodes
}

func (p *Plan) resolveRequest(r *Resident, request Request) (spec task.Spec, producers []ID) {
	count := len(r.inputs) + len(request.Values)
	spec = task.Spec{Step: r.step.Name, Item: request.Name, Timeout: r.step.Timeout, Inputs: append(make([]task.File, 0, count), r.inputs...)}
	producers = slices.Repeat([]ID{Submitter}, count)
	for i, value := range request.Values {
		if value.By != Submitter {
			value.File, _ = findOutput(p.nodes[value.By].outputs, task.CallResult)
		}
		value.File.Entry.Path = task.ValueFolder + strconv.Itoa(i)
		spec.Inputs, producers[len(r.inputs)+i] = append(spec.Inputs, value.File), value.By
	}
	return spec, producers
}

func checkAnswer(outputs []task.File) error {
	is := func(f task.File, path string) bool { return f.Entry.Path == path && f.Entry.Kind == blocks.File }
	if len(outputs) == 2 && is(outputs[0], task.CallNote) && outputs[0].Inline() && outputs[0].Entry.Size <= task.MaxNote {
		outputs = outputs[1:]
	}
	if len(outputs) != 1 || !is(outputs[0], task.CallResult) {
		return errors.New("returned something other than a result and a short note")
	}
	return nil
}
