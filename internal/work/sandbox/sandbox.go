// Package sandbox decides what a task can reach. It has one [Backend] for each [Mode].
//
// A sandbox is built once for a slot, around the helper process that starts the slot's tasks:
//
//	in the peer     make a Plan, Start the helper, and send it the Plan
//	in the helper   Enter, then Confine the thread that starts tasks
//	for each task   Overlay its inputs, run it, and empty the Scratch folders
//
// What holds for all of a slot's tasks belongs in the [Plan], and where tasks
// find it in the [Layout]. Limits on time, memory and disk are package runner's.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// Mode is a kind of sandbox.
type Mode string

const (
	// Namespaces gives tasks a private root, process table and network.
	Namespaces Mode = "namespaces"
	// Landlock confines tasks with Landlock and seccomp, where user namespaces are refused.
	Landlock Mode = "landlock"
	// None runs commands with all the rights of the peer's user. Limits still hold.
	None Mode = "none"
)

// Backend is one mode's sandbox for one slot. The peer and the helper each have their own value.
type Backend interface {
	// Layout says how tasks see the slot with this folder. Both processes may ask at any time.
	Layout(dir string) Layout
	// Start starts the helper from the peer. It may add to helper.SysProcAttr, which must be set.
	Start(helper *exec.Cmd, plan Plan) error

	// Enter builds the sandbox from inside the helper. The methods below come after it.
	Enter(plan Plan) error
	// Confine restricts the calling thread for good, and with it every process that it starts.
	Confine() error
	// Overlay shows layers, the highest first, beneath the task's folder, in place of any
	// earlier ones. They are relative to [Plan.Bindable], and no task can change them. It is
	// called on the confined thread, while no task runs, and fails unless the layout is private.
	Overlay(layers []string) error
	// NeedsCopies reports, once, that the last task was killed for a rename that an overlay cannot do.
	NeedsCopies() bool
	// Scratch lists the folders, other than the task's, that must be emptied after
	// each task. slot is [Plan.Dir], opened before Enter could put it out of reach.
	Scratch(slot *os.Root) []Scratch
	// SharedMemory is the bytes in the /dev/shm and the System V IPC that only this slot uses, if it has those.
	SharedMemory() int64
	// ClearIPC removes the System V IPC objects that a task has left.
	ClearIPC() error
	// SpreadPIDs keeps the coming PIDs apart from other slots'. Call it before each task, and often during one.
	SpreadPIDs()
}

// New returns the back end of a mode. Only starting it shows whether the system allows it.
func New(mode Mode) (Backend, error) {
	switch mode {
	case None:
		return none{}, nil
	case Namespaces, Landlock:
		if !Supported {
			return nil, ErrUnsupported
		}
		return confining(mode), nil
	}
	return nil, fmt.Errorf("there is no sandbox %q; use %s, %s or %s", mode, Namespaces, Landlock, None)
}

// Account is the name of a task's user.
const Account = "moyai"

// ErrUnsupported says why [Supported] is false.
var ErrUnsupported = errors.New("only Linux on amd64 and arm64 has a sandbox")

// The folders in [Plan.Dir], which the caller makes. BinDir may be missing.
const (
	TaskDir = "task"
	TempDir = "tmp"
	BinDir  = "bin"
)

// Plan describes one slot's sandbox. The peer sends it to the helper.
type Plan struct {
	_    struct{} `cbor:",toarray"`
	Mode Mode
	// Dir is the slot's folder.
	Dir string
	// Bindable holds every layer. Tasks do not see it.
	Bindable string
	// Sight must come from [Sight.Minimal].
	Sight Sight
	// Image, Mounts, Devices and Network are those of the [View].
	Image   string
	Mounts  []Mount
	Devices []string
	Network bool
	// LandlockABI, if set, is the newest version of Landlock to use. Tests stand in for older kernels with it.
	LandlockABI int
}

// Layout is how tasks see their slot.
type Layout struct {
	// Task, Temp and Bin are the paths of [TaskDir], [TempDir] and [BinDir].
	Task, Temp, Bin string
	// Private says that the slot has its own mounts and process table. Then it can have
	// layers, no task can replace its folders, and all tasks die with the helper.
	Private bool
}

// MaxLayers is how many fit in the options of a mount.
const MaxLayers = 128

// Scratch is the folder Name in Root, which tasks may write to.
type Scratch struct {
	Root *os.Root
	Name string
	// Mounts are its entries that hold mount points, and so must stay.
	Mounts []string
}
