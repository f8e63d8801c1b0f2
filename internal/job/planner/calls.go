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
	// Depth is how many functions wait above its calls. Each depth is a step of its own.
	Depth int
	// ErrandNeed takes the place of Function, for calls from [NewErrand].
	ErrandNeed *task.Need
}

// DepthVariable tells a task its [Routine.Depth], unless that is 0.
const DepthVariable = "MOYAI_DEPTH"

// Call is one call that a program makes.
type Call struct {
	*Routine
	// Args are in the order of the function's parameters.
	Args []Argument
	// Errand is the whole task, for a call from [NewErrand].
	Errand *task.Spec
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

// callNode is a call in the plan. Calls see no folder: they name each other's outputs directly.
type callNode struct {
	Call
	first ID // of its batch
}

func (s *step) isRoutine() bool { return s.job == nil }

func (p *Plan) addCalls(batch []Call) ([]Node, error) {
	nodes, first := make([]Node, len(batch)), ID(len(p.nodes))
	for i, call := range batch {
		if len(call.Args) != len(call.Function.Params) {
			return nil, fmt.Errorf("call %d gives %d arguments to %s", i+1, len(call.Args), call.Function.Signature())
		}
		var deps []Dep
		for _, arg := range call.Args {
			if from := arg.From; from == nil {
				continue
			} else if from.Call < 0 || from.Call >= i || from.Arg < 0 || from.Arg >= len(batch[from.Call].Args) {
				return nil, fmt.Errorf("call %d takes %q from no earlier call", i+1, arg.Name)
			}
			deps = append(deps, Dep{On: first + ID(arg.From.Call)})
		}
		nodes[i] = Node{ID: first + ID(i), Deps: distinct(deps)}
	}
	for i, call := range batch {
		s := p.stepFor(call.Routine)
		nodes[i].Step, p.nodes = s.id, append(p.nodes, node{step: s, task: int32(len(s.calls))})
		s.calls = append(s.calls, callNode{call, first})
	}
	return nodes, nil
}

func (p *Plan) stepFor(r *Routine) *step {
	if last := ID(len(p.nodes) - 1); last >= 0 && p.stepOf(last).isRoutine() && p.callOf(last).Routine == r {
		return p.stepOf(last)
	}
	key := string(wire.Marshal(r))
	if p.routines[key] == nil {
		need := resourcesOf(&r.Rules)
		need.Function, need.Interface = r.Function.Name, r.Function.Digest()
		if r.ErrandNeed != nil {
			need = *r.ErrandNeed
		}
		s := &step{Step: &r.Rules, id: p.add(&r.Rules, need, r.Function.Cost), progress: unstarted()}
		s.planned, p.routines[key], p.byID = true, s, append(p.byID, s)
	}
	return p.routines[key]
}

func (p *Plan) callOf(id ID) *callNode { return &p.stepOf(id).calls[p.nodes[id].task] }

func (p *Plan) resolveCall(n *callNode) (spec task.Spec, producers []ID) {
	if n.Errand != nil {
		return resolveErrand(n.Errand)
	}
	spec = task.Spec{Step: n.Rules.Name, Timeout: n.Rules.Timeout, Checkpoint: checkpointingOfCall(&n.Rules)}
	if n.Depth > 0 {
		spec.Env = []string{fmt.Sprint(DepthVariable, "=", n.Depth)}
	}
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
			file, _ = findOutput(p.nodes[by].outputs, p.callOf(by).Args[arg.From.Arg].Path)
		}
		file.Entry.Path, file.Contents = arg.Path, nil
		spec.Inputs, producers = append(spec.Inputs, file), append(producers, by)
	}
	return spec, producers
}

func (n *callNode) check(outputs []task.File) error {
	if n.Errand != nil {
		// Its paths are judged one by one before they are written, and a folder's contents would slip past that.
		if at := slices.IndexFunc(outputs, func(f task.File) bool { return len(f.Contents) > 0 }); at >= 0 {
			return fmt.Errorf("returned the folder %q whole, and not file by file", outputs[at].Entry.Path)
		}
		return nil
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

func (n *callNode) fate(name string) Fate {
	if slices.ContainsFunc(n.Args, func(arg Argument) bool { return arg.Wanted && arg.Path == name }) {
		return Result
	}
	return Intermediate
}
