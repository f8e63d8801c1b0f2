package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// none is the back end of [None]. Tasks see the machine's own files, at their own paths.
type none struct{}

func (none) Layout(dir string) Layout {
	return Layout{Task: filepath.Join(dir, TaskDir), Temp: filepath.Join(dir, TempDir), Bin: filepath.Join(dir, BinDir)}
}

func (none) Start(helper *exec.Cmd, _ Plan) error { return helper.Start() }
func (none) Enter(Plan) error                     { return nil }
func (none) Confine() error                       { return nil }
func (none) NeedsCopies() bool                    { return false }
func (none) Overlay([]string) error               { return errors.New("this sandbox cannot mount inputs") }
func (none) Scratch(slot *os.Root) []Scratch      { return []Scratch{{Root: slot, Name: TempDir}} }
func (none) SharedMemory() int64                  { return 0 }
func (none) ClearIPC() error                      { return nil }
func (none) SpreadPIDs()                          {}
