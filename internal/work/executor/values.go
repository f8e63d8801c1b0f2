package executor

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// inMemory reports whether a task is a Go function of values alone, which then touches no file.
func (r *run) inMemory() bool {
	if !r.need.inGo() || slices.ContainsFunc(r.need.function.Params, func(p jobs.Param) bool { return p.Type.IsPath() }) {
		return false
	}
	reads, writes := 0, 0
	for i, param := range r.need.function.Params {
		path := r.spec.Command.Args[i].Path
		if path != "" && param.Mode.Reads() {
			if reads++; r.valueInput(path) == nil {
				return false
			}
		}
		if param.Mode.Writes() {
			if writes++; !slices.Contains(r.spec.Outputs, task.Output{Path: path}) {
				return false
			}
		}
	}
	return reads >= len(r.spec.Inputs) && writes == len(r.spec.Outputs)
}

// valueInput returns the input that is just the file at a path, or nil.
func (r *run) valueInput(path string) *task.File {
	for i, input := range slices.Backward(r.spec.Inputs) {
		if input.Entry.Path == path && input.Entry.Kind == blocks.File && input.Entry.Size <= task.MaxValue {
			return &r.spec.Inputs[i]
		}
	}
	return nil
}

// readValues gives the text of each value that a function reads. Unless the task is in memory, it must be staged.
func (e *Executor) readValues(r *run) (map[string]string, *task.Failure) {
	values := map[string]string{}
	for i, param := range r.need.function.Params {
		arg, err := r.spec.Command.Args[i], error(nil)
		switch {
		case param.Type.IsPath() || !param.Mode.Reads():
		case arg.Path == "":
			values[param.Name] = arg.Value
		case !r.direct:
			values[param.Name], err = typedValue(r.slot.dir, arg.Path, param.Type)
		default:
			input := r.valueInput(arg.Path)
			data := input.Data
			if !input.Inline() {
				data, err = e.config.Store.ReadFile(input.Entry.CID)
			}
			if err == nil {
				values[param.Name], err = task.DecodeValue(data, param.Type)
			}
		}
		if err != nil {
			return nil, taskFault("gives a bad value for %q in %q: %v", param.Name, arg.Path, err)
		}
	}
	return values, nil
}

// writeValues turns the values that a Go function has set into the task's files, or straight into its outputs.
func (e *Executor) writeValues(r *run, values map[string]string) *task.Failure {
	room := task.MaxInlineTotal
	for i, param := range r.need.function.Params {
		if param.Type.IsPath() || !param.Mode.Writes() {
			continue
		}
		text, set := values[param.Name]
		if !set {
			return taskFault("did not write the value %q", param.Name)
		}
		if err := param.Type.Check(text); err != nil || len(text) > task.MaxValue {
			return taskFault("wrote a bad value for %q: %v", param.Name, cmp.Or(err, errLargeValue))
		}
		var err error
		file, data := task.File{}, task.EncodeValue(text)
		switch path := r.spec.Command.Args[i].Path; {
		case !r.direct:
			err = os.WriteFile(filepath.Join(r.slot.dir, filepath.FromSlash(path)), data, 0o644)
		case len(data) <= min(task.MaxInline, room):
			file, room = task.File{Entry: blocks.Entry{CID: blocks.Sum(data), Size: int64(len(data))}, Data: data}, room-len(data)
		default:
			file.Entry, err = e.config.Store.PutBytes(r.outputs, data)
		}
		if err != nil {
			return peerFault("could not store %q: %v", param.Name, err)
		}
		if file.Entry.Path = r.spec.Command.Args[i].Path; r.direct {
			r.values = append(r.values, file)
		}
	}
	slices.SortFunc(r.values, func(a, b task.File) int { return strings.Compare(a.Entry.Path, b.Entry.Path) })
	return nil
}
