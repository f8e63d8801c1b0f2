package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// overlayPause is how long tasks get copies, which always work, after an overlay has failed.
const overlayPause = 10 * time.Minute

// CanOverlay reports whether a command can have [Command.Layers]. A module never can.
func (r *Runner) CanOverlay() bool {
	failed := r.overlayFailed.Load()
	return r.overlays && (failed == nil || time.Since(*failed) > overlayPause)
}

// MergedDir is the task's folder with the last command's layers beneath it, as that
// command left it. What is changed there goes into [Slot.Dir]. It lasts until [Slot.Wipe].
func (s *Slot) MergedDir() string {
	if s.overlaid == nil || s.overlaid.process == nil {
		return s.Dir()
	}
	return fmt.Sprintf("/proc/%d/root%s", s.overlaid.process.Process.Pid, s.layout.Task)
}

// overlay has the helper mount layers, or with none unmount them.
func (s *Slot) overlay(ctx context.Context, h *helper, layers []string) error {
	top, err := sandbox.RealPath(s.runner.config.Bindable)
	r := request{Overlay: true, Layers: make([]string, len(layers))}
	for i := 0; i < len(layers) && err == nil; i++ {
		if r.Layers[i], err = sandbox.RealPath(layers[i]); err == nil {
			r.Layers[i], err = filepath.Rel(top, r.Layers[i])
		}
	}
	if err == nil {
		_, err = h.run(ctx, r, Command{})
	}
	if s.overlaid = nil; err != nil {
		s.forget(h)
	} else if len(layers) > 0 {
		s.overlaid = h
	}
	return err
}

func (s *Slot) mountLayers(ctx context.Context, h *helper, layers []string) error {
	if len(layers) == 0 {
		return nil
	}
	err := s.overlay(ctx, h, layers)
	if err != nil && ctx.Err() == nil {
		s.runner.overlayFailed.Store(new(time.Now()))
		return fmt.Errorf("mount its inputs: %w", err)
	}
	return err
}

func (s *Slot) unmountLayers() error {
	if h := s.overlaid; h != nil && h.process != nil {
		return s.overlay(context.Background(), h, nil)
	}
	s.overlaid = nil
	return nil
}

// tryOverlay changes and removes files of a layer, which not every file system and kernel lets it do.
func (s *Slot) tryOverlay(h *helper) error {
	layer := filepath.Join(s.dir, "layer")
	if err := errors.Join(os.MkdirAll(filepath.Join(layer, "folder"), 0o700), os.WriteFile(filepath.Join(layer, "folder", "file"), nil, 0o600)); err != nil {
		return err
	}
	if err := s.overlay(context.Background(), h, []string{layer}); err != nil {
		return err
	}
	folder := filepath.Join(s.MergedDir(), "folder")
	// A folder that takes a removed one's place needs extended attributes.
	return errors.Join(os.Chmod(filepath.Join(folder, "file"), 0o400), os.RemoveAll(folder), os.Mkdir(folder, 0o700))
}
