package node

import (
	"context"
	"fmt"
	"reflect"

	"github.com/moyai-net/moyai/jobs"
)

// Register offers a Go function to the network, for programs, job files and
// `submit call`. It runs in this process, outside any sandbox, and should
// return when its context ends. An error or a panic fails the task, and this program goes on.
//
// If In is a struct, each exported field is a parameter, named as in
// `moyai:"name"` or else by the field's name in lower case. A [File] or [Dir]
// field may have a mode: `moyai:"name,out"` or `moyai:"name,inout"`. Any other
// In is one parameter, "input". Out is the parameter "result", unless it is struct{}.
// Strings, numbers and booleans travel as text, and everything else as JSON.
//
// Each of adjust may add to the function's description: its Doc, say.
func Register[In, Out any](n *Node, name string, run func(context.Context, In) (Out, error), adjust ...func(*jobs.Function)) error {
	fields, err := fieldsOf(reflect.TypeFor[In]())
	if err != nil {
		return fmt.Errorf("function %q: %w", name, err)
	}
	f := jobs.Function{Name: name}
	for _, field := range fields {
		f.Params = append(f.Params, field.Param)
	}
	returns := reflect.TypeFor[Out]() != reflect.TypeFor[struct{}]()
	if kind := typeOf(reflect.TypeFor[Out]()); kind.IsPath() {
		return fmt.Errorf("function %q cannot return a %s; give its argument a field such as Result node.File `moyai:\"result,out\"`", name, kind)
	} else if returns {
		f.Params = append(f.Params, jobs.Param{Name: resultName, Mode: jobs.ModeOut, Type: kind})
	}
	for _, change := range adjust {
		change(&f)
	}
	return n.Handle(f, func(ctx context.Context, t *Task) error {
		var in In
		for _, field := range fields {
			text := t.Values[field.Name] + t.Paths[field.Name]
			if err := decode(text, field.Type, field.in(reflect.ValueOf(&in).Elem())); err != nil {
				return fmt.Errorf("bad argument %q: %w", field.Name, err)
			}
		}
		out, err := run(ctx, in)
		if err == nil && returns {
			t.Values[resultName], err = encode(reflect.ValueOf(&out).Elem(), typeOf(reflect.TypeFor[Out]()))
		}
		return err
	})
}
