package executor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/jobs"
)

// function is one that this peer offers: a script of its owner's, or Go code.
type function struct {
	jobs.Function
	script *shell.Script
	call   func(context.Context, *Invocation) error
}

func (e *Executor) addFunction(f jobs.Function, call func(context.Context, *Invocation) error) error {
	if err := f.Validate(); err != nil {
		return err
	}
	added := &function{Function: f, call: call}
	if call == nil {
		if strings.TrimSpace(f.Run) == "" {
			return fmt.Errorf("the function %q has nothing to run", f.Name)
		}
		var scope placeholder.Scope
		for _, param := range f.Params {
			scope.Names = append(scope.Names, param.Name)
		}
		var err error
		if added.script, err = shell.Compile(f.Run, scope); err != nil {
			return fmt.Errorf("function %q: %w", f.Name, err)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.functions[f.Name] != nil {
		return fmt.Errorf("this peer already offers a function named %q", f.Name)
	}
	e.functions[f.Name] = added
	for _, s := range e.sessions() {
		if s.isBystander() || s.lacked[f.Name] { // its job may wait for this very function
			e.lose(s)
		}
	}
	return nil
}

// checkArgs holds a call to the interface, since an owner's script may rely on it for safety.
func (f *function) checkArgs(args []task.Arg) *task.Failure {
	if len(args) != len(f.Params) {
		return taskFault("gives %d arguments to %s", len(args), f.Signature())
	}
	for i, param := range f.Params {
		switch arg := args[i]; {
		case arg.Name != param.Name:
			return taskFault("gives %.200q in the place of %q to %s", arg.Name, param.Name, f.Signature())
		case arg.Path != "" || param.Type.IsPath() || param.Mode.Writes():
			if arg.Value != "" || !isInside(arg.Path) && (arg.Path != "." || param.Type != jobs.TypeDir) {
				return taskFault("gives no path inside its folder for %q", param.Name)
			}
		default:
			if err := param.Type.Check(arg.Value); err != nil {
				return taskFault("gives a bad value for %q: %v", param.Name, err)
			}
		}
	}
	return nil
}

// takesValue reports whether a script is given the parameter's text, and not a path.
func takesValue(param jobs.Param) bool { return !param.Type.IsPath() && !param.Mode.Writes() }

// fillFunction puts a call's arguments into the owner's script. The inputs must be staged.
func (e *Executor) fillFunction(r *run) (task.Command, *task.Failure) {
	// With PATH, BASH_ENV or LD_PRELOAD, a caller could run anything.
	if len(r.spec.Env) > 0 && !e.takesCommands() {
		return task.Command{}, peerFault("sets env, which a peer with no sandbox takes only if its owner gives --trust-members")
	}
	f, values := r.need.function, placeholder.Values{CPUs: r.need.CPUs}
	read, failure := e.readValues(r)
	if failure != nil {
		return task.Command{}, failure
	}
	for i, param := range f.Params {
		arg, text := r.spec.Command.Args[i], read[param.Name]
		if !takesValue(param) {
			// A path must not be taken for an option.
			if text = arg.Path; text[0] == '-' {
				text = "./" + text
			}
		}
		values.Named = append(values.Named, text)
	}
	command, err := f.script.Fill(values)
	if err != nil {
		return task.Command{}, taskFault("gives a value that %s cannot take: %v", f.Name, err)
	}
	return command, nil
}

// checkResults holds the values that a function wrote to their types.
func (f *function) checkResults(dir string, args []task.Arg) *task.Failure {
	for i, param := range f.Params {
		if !param.Mode.Writes() || param.Type.IsPath() {
			continue
		}
		if _, err := typedValue(dir, args[i].Path, param.Type); errors.Is(err, fs.ErrNotExist) {
			return taskFault("did not write the value %q", param.Name)
		} else if err != nil {
			return taskFault("wrote a bad value for %q: %v", param.Name, err)
		}
	}
	return nil
}

func typedValue(dir, name string, kind jobs.Type) (string, error) {
	data, err := readSmall(dir, name)
	if err != nil {
		return "", err
	}
	return task.DecodeValue(data, kind)
}
