package planner

import (
	"fmt"
	"slices"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/protocol/wire"
	"github.com/moyai-net/moyai/jobs"
)

// Routine is a function and the rules for calling it. It must not change once it has been used.
type Routine struct {
	// Rules is a step with a name, limits and resources, and nothing else.
	Rules    jobs.Step
	Function jobs.Function
}

// Call is one call that a program makes.
type Call struct {
	*Routine
	// Args are in the order of the function's parameters.
	Args []Argument
}

// Argument is a literal value, or a path in the task's folder.
type Argument struct {
	task.Arg
	// File is what the task finds at the path, unless that is an earlier call's output.
	File task.File
	From *Output
	// Wanted says that the caller fetches what the task leaves at the path.
	Wanted bool
}

// Output names an argument that a call wrote, by their places in the batch and in the call.
type Output struct{ Call, Arg int }

// Calls is the plan of an open job. It has no folder: calls come in batches,
// and name each other's outputs directly.
type Calls struct {
	catalog
	// Equal routines share a step.
	stepOf map[string]int
	nodes  []*callNode
}

type callNode struct {
	Call
	step    int
	first   ID // of its batch
	outputs []task.File
}

// NewCalls returns a plan with no calls.
func NewCalls() *Calls { return &Calls{stepOf: map[string]int{}} }

// Add adds a batch.
func (p *Calls) Add(batch []Call) []Node {
	nodes, first := make([]Node, len(batch)), ID(len(p.nodes))
	for i, call := range batch {
		n := &callNode{Call: call, first: first}
		if last := len(p.nodes) - 1; last >= 0 && p.nodes[last].Routine == call.Routine {
			n.step = p.nodes[last].step
		} else {
			n.step = p.stepFor(call.Routine)
		}
		var deps []Dep
		for _, arg := range call.Args {
			if arg.From != nil {
				deps = append(deps, Dep{On: first + ID(arg.From.Call)})
			}
		}
		nodes[i], p.nodes = Node{ID: first + ID(i), Step: n.step, Deps: distinct(deps)}, append(p.nodes, n)
	}
	return nodes
}

func (p *Calls) stepFor(r *Routine) int {
	key := string(wire.Marshal(r))
	if _, seen := p.stepOf[key]; !seen {
		need := resourcesOf(&r.Rules)
		need.Function, need.Interface = r.Function.Name, r.Function.Digest()
		p.stepOf[key] = p.add(&r.Rules, need, r.Function.Cost)
	}
	return p.stepOf[key]
}

// Resolve is [Plan.Resolve].
func (p *Calls) Resolve(id ID) (spec task.Spec, producers []ID, err error) {
	n := p.nodes[id]
	spec = task.Spec{Step: n.Rules.Name, Timeout: n.Rules.Timeout}
	for i, arg := range n.Args {
		spec.Command.Args = append(spec.Command.Args, arg.Arg)
		mode := n.Function.Params[i].Mode
		if mode.Writes() {
			spec.Outputs = append(spec.Outputs, task.Output{Path: arg.Path})
		}
		if arg.Path == "" || !mode.Reads() {
			continue
		}
		file, by := arg.File, Submitter
		if arg.From != nil {
			by = n.first + ID(arg.From.Call)
			file, _ = findOutput(p.nodes[by].outputs, p.nodes[by].Args[arg.From.Arg].Path)
		}
		file.Entry.Path, file.Contents = arg.Path, nil
		spec.Inputs, producers = append(spec.Inputs, file), append(producers, by)
	}
	return spec, producers, nil
}

// Check is [Plan.Check].
func (p *Calls) Check(id ID, outputs []task.File) error {
	n := p.nodes[id]
	if err := checkOutputs(outputs); err != nil {
		return fmt.Errorf("returned a bad output: %w", err)
	}
	declared := 0
	for i, param := range n.Function.Params {
		if !param.Mode.Writes() {
			continue
		}
		kind := blocks.File
		if declared++; param.Type == jobs.TypeDir {
			kind = blocks.Dir
		}
		if !slices.ContainsFunc(outputs, func(f task.File) bool { return f.Entry.Path == n.Args[i].Path && f.Entry.Kind == kind }) {
			return fmt.Errorf("did not write %q as a %s", param.Name, param.Type)
		}
	}
	if len(outputs) > declared {
		return fmt.Errorf("returned outputs that %s does not have", n.Function.Name)
	}
	return nil
}

// Succeed is [Plan.Succeed].
func (p *Calls) Succeed(id ID, outputs []task.File) { p.nodes[id].outputs = outputs }

// Forget is [Plan.Forget].
func (p *Calls) Forget(id ID) { p.Succeed(id, nil) }

// Fate is [Plan.Fate].
func (p *Calls) Fate(id ID, name string, _ bool) Fate {
	if slices.ContainsFunc(p.nodes[id].Args, func(arg Argument) bool { return arg.Wanted && arg.Path == name }) {
		return Result
	}
	return Intermediate
}
