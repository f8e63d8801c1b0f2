package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// copyStep is how much is copied between two looks at the context.
const copyStep = 64 << 20

// placeholder is the empty file that a bind covers.
type placeholder struct {
	sandbox.Bind
	info fs.FileInfo
}

// prepareBinds copies the sources that cannot be bound, and returns the rest.
func (s *Slot) prepareBinds(ctx context.Context, command Command) ([]placeholder, error) {
	if len(command.Binds) == 0 {
		return nil, nil
	}
	root, err := s.root.OpenRoot(sandbox.TaskDir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var bound []placeholder
	for _, bind := range command.Binds {
		source, err := filepath.Rel(s.runner.config.Bindable, bind.Source)
		if err != nil || !filepath.IsLocal(source) || command.Wasm || !s.runner.CanBind() {
			if err := fill(ctx, root, bind); err != nil {
				return nil, err
			}
			continue
		}
		info, err := root.Lstat(bind.Path)
		if err != nil {
			return nil, err
		}
		bound = append(bound, placeholder{sandbox.Bind{Path: bind.Path, Source: source}, info})
	}
	return bound, nil
}

// fillMoved gives their content to bound files whose folder the task renamed:
// they may be part of an output now, and would be collected empty.
func (s *Slot) fillMoved(ctx context.Context, bound []placeholder) error {
	if len(bound) == 0 {
		return nil
	}
	root, err := s.root.OpenRoot(sandbox.TaskDir)
	if err != nil {
		return err
	}
	defer root.Close()
	moved := slices.DeleteFunc(bound, func(p placeholder) bool {
		info, err := root.Lstat(p.Path)
		return err == nil && os.SameFile(info, p.info)
	})
	if len(moved) == 0 {
		return nil
	}
	walk(root, func(dir *os.Root, info fs.FileInfo) {
		if err == nil {
			err = s.fillAmong(ctx, moved, dir, info.Name(), info)
		}
	})
	return err
}

// Fill gives a file in root its content if it is the empty place of one of the last task's binds.
func (s *Slot) Fill(ctx context.Context, root *os.Root, name string, info fs.FileInfo) error {
	return s.fillAmong(ctx, s.bound, root, name, info)
}

func (s *Slot) fillAmong(ctx context.Context, bound []placeholder, root *os.Root, name string, info fs.FileInfo) error {
	if info.Size() > 0 {
		return nil
	}
	i := slices.IndexFunc(bound, func(p placeholder) bool { return os.SameFile(info, p.info) })
	if i < 0 {
		return nil
	}
	if err := root.Chmod(name, info.Mode()|0o200); err != nil { // inputs are read-only
		return err
	}
	return fill(ctx, root, sandbox.Bind{Path: name, Source: filepath.Join(s.runner.config.Bindable, bound[i].Source)})
}

func fill(ctx context.Context, root *os.Root, bind sandbox.Bind) error {
	source, err := os.Open(bind.Source)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := root.OpenFile(bind.Path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	for err == nil && ctx.Err() == nil {
		_, err = io.CopyN(target, source, copyStep)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if err := errors.Join(err, target.Close(), context.Cause(ctx)); err != nil {
		return fmt.Errorf("copy the input %q: %w", bind.Path, err)
	}
	return nil
}
