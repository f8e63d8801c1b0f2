package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/units"
	"github.com/moyai-net/moyai/jobs"
)

// plan binds a call's arguments to its function's parameters, and stores those that are large.
func (c *call) plan(ctx context.Context, pin *blocks.Pin) (err error) {
	if c.planned.Routine, c.forget, err = c.lookUp(ctx); err != nil {
		return err
	}
	f := c.planned.Function
	mistake := func(err error) error {
		return &jobs.Error{Message: fmt.Sprintf("cannot call %s: %v", f.Name, err), Remedy: "the function is " + f.Signature()}
	}
	args, err := argsOf(c.in, f)
	if err != nil {
		return mistake(err)
	}
	for name := range args {
		if !slices.ContainsFunc(f.Params, func(p jobs.Param) bool { return p.Name == name }) {
			return mistake(fmt.Errorf("it has no parameter %q", name))
		}
	}
	c.planned.Args, c.returned = make([]planner.Argument, len(f.Params)), -1
	for i, param := range f.Params {
		if err := c.bind(ctx, pin, i, args[param.Name]); errors.Is(err, blocks.ErrNoSpace) || ctx.Err() != nil {
			return cmp.Or(context.Cause(ctx), err)
		} else if err != nil {
			return mistake(fmt.Errorf("%q: %w", param.Name, err))
		}
	}
	if c.result != nil && c.result.takesValue() {
		if c.returned, err = c.find("", func(p jobs.Param) bool { return !p.Type.IsPath() }); err != nil {
			return mistake(err)
		}
		c.planned.Args[c.returned].Wanted = true
	}
	return nil
}

// find returns the output of a name. With no name, that is "result" or else the only one that suits.
func (c *call) find(name string, suits func(jobs.Param) bool) (int, error) {
	var found []int
	for i, param := range c.planned.Function.Params {
		switch {
		case !param.Mode.Writes() || !suits(param):
		case param.Name == cmp.Or(name, resultName):
			return i, nil
		case name == "":
			found = append(found, i)
		}
	}
	if len(found) != 1 {
		return 0, fmt.Errorf("%s writes no %q, and no other output alone could be meant", c.planned.Function.Name, cmp.Or(name, resultName))
	}
	return found[0], nil
}

func (c *call) bind(ctx context.Context, pin *blocks.Pin, i int, given any) error {
	param, arg := c.planned.Function.Params[i], &c.planned.Args[i]
	arg.Name, arg.Path = param.Name, "arg"+strconv.Itoa(i)
	if handle, ok := given.(interface{ output() Output }); ok {
		given = handle.output()
	}
	switch given := given.(type) {
	case File:
		return c.bindPath(ctx, pin, i, string(given))
	case Dir:
		return c.bindPath(ctx, pin, i, string(given))
	case Output:
		return c.bindOutput(i, given)
	case interface{ isFuture() }:
		return errors.New("a future cannot be an argument; give the handle that Add returned, or the value that Wait does")
	case nil:
		if param.Mode.Reads() {
			return errors.New("it is missing")
		}
		return nil
	}
	if param.Type.IsPath() || !param.Mode.Reads() {
		return fmt.Errorf("give a node.File or node.Dir, not a %T", given)
	}
	text, err := encode(reflect.ValueOf(given), param.Type)
	switch {
	case err != nil:
	case len(text) > task.MaxValue:
		err = fmt.Errorf("it is larger than the limit of %s; pass it as a file", units.FormatSize(task.MaxValue))
	case len(text) <= task.MaxInline && !param.Mode.Writes():
		arg.Path, arg.Value = "", text
	default: // as a block, peers cache it and pass it on
		arg.File.Entry, err = c.sequence.node.store.PutBytes(pin, task.EncodeValue(text))
	}
	return err
}

func (c *call) bindPath(ctx context.Context, pin *blocks.Pin, i int, path string) (err error) {
	param, arg := c.planned.Function.Params[i], &c.planned.Args[i]
	if path == "" {
		return c.bind(ctx, pin, i, nil)
	}
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	arg.Path += filepath.Ext(path) // many programs go by it
	if param.Mode.Writes() {
		if c.exports == nil {
			c.exports = map[int]*destination{}
		}
		arg.Wanted = true
		if c.exports[i], err = c.sequence.node.reserve(ctx, path); err != nil {
			return err
		}
	}
	if !param.Mode.Reads() {
		return nil
	}
	arg.File, err = c.sequence.node.gatherer(pin).Import(ctx, path)
	if err == nil && (arg.File.Entry.Kind == blocks.Dir) != (param.Type == jobs.TypeDir) {
		return fmt.Errorf("%s cannot be taken for the type %s", path, param.Type)
	}
	return err
}

func (c *call) bindOutput(i int, from Output) error {
	param, arg := c.planned.Function.Params[i], &c.planned.Args[i]
	if from.call == nil || from.call.sequence != c.sequence || from.call.place >= c.place || !param.Mode.Reads() {
		return errors.New("a handle can be only an input, of a later call in its own sequence")
	}
	at, err := from.call.find(from.name, func(p jobs.Param) bool { return (p.Type == jobs.TypeDir) == (param.Type == jobs.TypeDir) })
	if err == nil {
		arg.From = &planner.Output{Call: from.call.place, Arg: at}
		arg.Path += filepath.Ext(from.call.planned.Args[at].Path)
	}
	return err
}

func (c *call) output(i int) task.File {
	for _, file := range c.answer.Outputs {
		if file.Entry.Path == c.planned.Args[i].Path {
			return file
		}
	}
	return task.File{}
}

func (c *call) read() (text string, kind jobs.Type, err error) {
	file, kind := c.output(c.returned), c.planned.Function.Params[c.returned].Type
	switch {
	case file.Entry.Size > task.MaxValue+2:
		err = fmt.Errorf("the result is larger than the limit of %s", units.FormatSize(task.MaxValue))
	case !file.Inline():
		file.Data, err = c.sequence.node.store.ReadFile(file.Entry.CID)
	}
	if err == nil {
		text, err = task.DecodeValue(file.Data, kind)
	}
	return text, kind, err
}

func (c *call) export(ctx context.Context) error {
	for i, place := range c.exports {
		if err := place.write(ctx, c.output(i), c.planned.Args[i].File); err != nil {
			return err
		}
	}
	return nil
}
