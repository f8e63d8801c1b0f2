package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/suggest"
	"github.com/moyai-net/moyai/jobs"
)

// argument is what a call gives for one parameter: a path, a literal value,
// or nothing for an out value that is to be printed.
type argument struct {
	jobs.Param
	path    *template
	value   placeholder.Template
	printed string // the private file that takes the value
}

func (b *Bundle) function(name string) (jobs.Function, bool) {
	i := slices.IndexFunc(b.Functions, func(f jobs.Function) bool { return f.Name == name })
	if i < 0 {
		return jobs.Function{}, false
	}
	return b.Functions[i], true
}

func (s *step) compileCall() error {
	var known bool
	if s.function, known = s.bundle.function(s.Call); !known {
		return s.mistake("call", fmt.Sprintf("calls %q, whose interface did not come with the job", s.Call), "submit the job again")
	}
	if err := s.refuseUnknownArguments(); err != nil {
		return err
	}
	for _, param := range s.function.Params {
		arg, err := s.compileArgument(param)
		if err != nil {
			return err
		}
		s.arguments = append(s.arguments, arg)
	}
	return nil
}

func (s *step) refuseUnknownArguments() error {
	var names []string
	for _, param := range s.function.Params {
		names = append(names, param.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(s.With)) {
		if slices.Contains(names, name) {
			continue
		}
		remedy := s.usage()
		if meant, ok := suggest.Closest(name, names); ok {
			remedy = fmt.Sprintf("did you mean %q?", meant)
		}
		return s.mistake("with."+name, fmt.Sprintf("gives %q, but %s has no such parameter", name, s.Call), remedy)
	}
	return nil
}

func (s *step) usage() string { return "the function is " + s.function.Signature() }

// pathIn returns the path that an argument names, if it names one.
func pathIn(param jobs.Param, text string) (string, bool) {
	if param.Type.IsPath() || param.Mode.Writes() {
		return text, true
	}
	if param.Type == jobs.TypeString {
		return "", false
	}
	return strings.CutPrefix(text, "@")
}

func (s *step) compileArgument(param jobs.Param) (arg argument, err error) {
	arg.Param = param
	text, given := s.With[param.Name]
	name, isPath := pathIn(param, text)
	switch {
	case !given && param.Mode == jobs.ModeOut && !param.Type.IsPath():
		arg.printed = ".moyai-value-" + param.Name
		return arg, nil
	case !given:
		return arg, s.mistake("with", fmt.Sprintf("calls %s without %q", s.Call, param.Name), s.usage())
	case !isPath:
		arg.value = placeholder.Compile(text, s.scope)
		if !s.varies(arg.value) {
			_, err = s.fillArgument(arg, s.sharedValues())
		}
		return arg, err
	}
	declared := template{text: name, key: "with." + param.Name, kind: jobs.TypeFile}
	if param.Type == jobs.TypeDir {
		declared.kind = jobs.TypeDir
	}
	if param.Mode.Reads() {
		if arg.path, err = s.declare(declared, false); err != nil {
			return arg, err
		}
		s.reads = append(s.reads, arg.path)
	}
	if declared.writes = param.Mode.Writes(); declared.writes {
		arg.path, err = s.declare(declared, false)
		s.writes = append(s.writes, arg.path)
	}
	return arg, err
}

func (s *step) fillArguments(values placeholder.Values) ([]task.Arg, error) {
	var args []task.Arg
	for _, arg := range s.arguments {
		filled, err := s.fillArgument(arg, values)
		if err != nil {
			return nil, err
		}
		args = append(args, filled)
	}
	return args, nil
}

func (s *step) fillArgument(arg argument, values placeholder.Values) (task.Arg, error) {
	if arg.printed != "" {
		return task.Arg{Name: arg.Name, Path: arg.printed}, nil
	}
	if arg.path != nil {
		filled, err := s.fill(arg.path, values)
		return task.Arg{Name: arg.Name, Path: filled.text}, err
	}
	value := arg.value.Fill(values)
	if arg.Type == jobs.TypeJSON {
		value = arg.value.FillJSON(values)
	}
	if err := arg.Type.Check(value); err != nil {
		return task.Arg{}, s.mistake("with."+arg.Name, fmt.Sprintf("gives a bad value for %q: %v", arg.Name, err),
			fmt.Sprintf("give a value of type %s, or @PATH for a file that holds one", arg.Type))
	}
	return task.Arg{Name: arg.Name, Value: value}, nil
}

// checkKind refuses a folder where a parameter or a module must be a file, and the reverse.
func (s *step) checkKind(t *template, name string, folder bool) error {
	switch {
	case t.kind == jobs.TypeFile && folder:
		return s.mistake(t.key, fmt.Sprintf("needs a file, but %q is a folder", name), "name a file")
	case t.kind == jobs.TypeDir && !folder:
		return s.mistake(t.key, fmt.Sprintf("needs a folder, but %q is a file", name), "name a folder")
	}
	return nil
}
