package planner

import (
	"path"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/shell"
)

// declaredOutputs calls use for each path or glob that the steps declare, from the one numbered first on.
func (p *Plan) declaredOutputs(first int, use func(*step, pattern)) {
	for _, s := range p.byID[first:] {
		if s.gone {
			continue
		}
		for _, t := range s.writes {
			for _, output := range s.instances(t) {
				use(s, output)
			}
		}
	}
}

// Occupied lists what stands in a folder at the job's declared outputs. If
// keepAll is given, it leaves out those that would be intermediates.
func (p *Plan) Occupied(dir string, keepAll *bool) []string { return p.occupied(dir, keepAll, 0) }

func (p *Plan) occupied(dir string, keepAll *bool, firstStep int) (paths []string) {
	folder, err := openDisk(dir)
	if err != nil {
		return nil
	}
	p.declaredOutputs(firstStep, func(s *step, output pattern) {
		found := folder.occupants(output)
		if len(found) > 0 && (keepAll == nil || !p.stays(s, output, *keepAll || s.Keep)) {
			paths = append(paths, found...)
		}
	})
	return paths
}

// addedTo lists what stands at the outputs of the steps whose script appends to one of them,
// unless an earlier step is sure to have replaced it.
func (p *Plan) addedTo(dir string, firstStep int) (paths []string) {
	appending := map[*step]bool{}
	for _, s := range p.byID[firstStep:] {
		if !s.gone && s.appendsToOutput() {
			appending[s] = true
		}
	}
	if len(appending) == 0 {
		return nil
	}
	folder, err := openDisk(dir)
	if err != nil {
		return nil
	}
	replaced := map[string]bool{}
	p.declaredOutputs(firstStep, func(s *step, output pattern) {
		if appending[s] {
			paths = append(paths, slices.DeleteFunc(folder.occupants(output), func(name string) bool { return replaced[name] })...)
		} else if output.glob == nil {
			replaced[output.text] = true
		}
	})
	return paths
}

// appendsToOutput goes by the names as they are written, so a name that bash or a glob completes counts too.
func (s *step) appendsToOutput() bool {
	script := s.Run
	if len(s.Argv) > 0 {
		script = shell.Join(s.Argv)
	}
	if len(s.Out) == 0 || !strings.Contains(script, ">>") && !strings.Contains(script, "tee") {
		return false
	}
	return slices.ContainsFunc(shell.OutlineOf(script, s.scope).Appends, func(name string) bool {
		return slices.ContainsFunc(s.Out, func(out string) bool {
			return strings.HasPrefix(path.Clean(name)+"/", path.Clean(out)+"/") || strings.ContainsAny(name+out, "$*?[")
		})
	})
}

// Places lists paths that stand for all the folders that results are foretold
// to go into: one result in each, and each result at which dir has a folder.
func (p *Plan) Places(dir string, keepAll bool) []string { return p.PlacesOf(dir, keepAll, 0) }

// PlacesOf is [Plan.Places] for the steps from a number on.
func (p *Plan) PlacesOf(dir string, keepAll bool, firstStep int) (paths []string) {
	folder, err := openDisk(dir)
	if err != nil {
		return nil
	}
	covered := map[string]bool{}
	p.declaredOutputs(firstStep, func(s *step, output pattern) {
		name, isFolder := path.Join(output.anchor(), "*"), false
		if output.glob == nil {
			entry, _ := folder.stat(output.text)
			name, isFolder = output.text, entry.Kind == blocks.Dir
		}
		if (isFolder || !covered[path.Dir(name)]) && !p.stays(s, output, keepAll || s.Keep) {
			paths, covered[path.Dir(name)] = append(paths, name), covered[path.Dir(name)] || !isFolder
		}
	})
	return paths
}

// Removed lists the submitter's files that were sent into a task's output
// folder, through any chain of updates in place, and that it no longer has.
func (p *Plan) Removed(id ID, output task.File) []string {
	if output.Entry.Kind != blocks.Dir || p.stepOf(id).isRoutine() {
		return nil
	}
	var removed []string
	type update struct {
		by   ID
		path string
	}
	seen := map[update]bool{}
	for todo := []update{{id, output.Entry.Path}}; len(todo) > 0; todo = todo[1:] {
		s, i, err := p.taskOf(todo[0].by)
		if err != nil {
			continue
		}
		inputs, _ := p.inputs(s, i) // they were there for it to run
		for _, input := range inputs {
			// Of the path that was updated and the input, the inner one is what they share.
			shared := input.File.Entry.Path
			if within(todo[0].path, shared) {
				shared = todo[0].path
			} else if !within(shared, todo[0].path) {
				continue
			}
			if next := (update{input.By, shared}); input.By != Submitter && !seen[next] {
				todo, seen[next] = append(todo, next), true
			} else if sent, ok := descend(input.File, shared); ok && input.By == Submitter {
				removed = append(removed, task.Lacking(output, []task.File{sent})...)
			}
		}
	}
	slices.Sort(removed)
	return slices.Compact(removed)
}
