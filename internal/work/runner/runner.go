// Package runner runs untrusted commands and WebAssembly modules.
//
// A [Slot] serves one job's successive tasks through a helper process that
// lives in the sandbox, since a sandbox costs ten times what a process does.
// Package sandbox builds that; this one starts tasks in it and enforces their limits.
// The helper is this same binary, entered from the package's init, so that an
// embedding program's main never runs in it. One task goes:
//
//	stage the inputs into slot.Dir()
//	result, err := slot.Run(ctx, command)
//	collect the outputs from slot.Dir()
//	slot.Wipe()
package runner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/moyai-net/moyai/internal/machine/zone"
	"github.com/moyai-net/moyai/internal/work/cgroup"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// Config describes a [Runner].
type Config struct {
	// Dir holds the slots' folders and the cache of compiled modules. It is
	// the runner's alone: [New] makes it, and clears what a crash left.
	Dir string
	// Hidden are folders that tasks never see, even inside a readable one: the peer's home.
	Hidden []string
	// Bindable is a folder that holds Dir and all of [Command.Layers]. Tasks do not see it.
	Bindable string
	// Mode is the sandbox to use, and [New] fails if it does not work. Empty
	// means the best that works, which may be [sandbox.None].
	Mode sandbox.Mode
	// KeepPriority leaves tasks at the peer's own priority, not the lowest.
	KeepPriority bool
	// Cgroup, if set, holds the slots, and has the kernel enforce [Limits.Memory].
	Cgroup *cgroup.Tree

	// landlockABI, if set, is the newest version of Landlock to make use of.
	landlockABI int
}

// Command is one task. Either Script or Argv is set.
type Command struct {
	// Script is run by bash, with -e and -o pipefail unless Lenient is set.
	Script  string
	Lenient bool
	// Argv is run with no shell. A bare Argv[0] is looked for on the task's PATH.
	Argv []string
	// Wasm says that Argv[0] is the path of a WASI module in the task's folder.
	Wasm bool
	// Stdin and Stdout redirect from and to slash-separated paths in the task's folder.
	Stdin, Stdout string
	// Input, if set, is the task's stdin unless that is redirected. It is closed when the task has ended.
	Input io.ReadCloser
	// Output, if set, gets the task's stdout as it comes, in place of [Result.Stdout].
	Output io.Writer
	// SaveStderr is the most bytes of stderr to save. With 0, only the last [MaxStderr] are.
	SaveStderr int64
	// Peeked gets the answers to [Slot.Peek].
	Peeked func(stdout, stderr Tail)
	// Pushed has Peeked called with each write instead. The task waits while that blocks.
	Pushed bool
	// Attached tasks take Nudges, and their stdout is not kept.
	Attached bool
	Nudges   <-chan Nudge
	// CPUs, if set, is told to thread pools and the JVM, and the memory limit to the JVM.
	CPUs int
	// Env holds NAME=VALUE pairs, of which a later one wins. They add to or replace those of CPUs,
	// and PATH, PWD, HOME, TMPDIR, USER, LOGNAME and LANG; nothing comes from the peer's environment.
	Env []string
	// Zone is the time zone, unless TZ is among the variables. A module has none.
	Zone zone.Zone
	// Layers are folders whose contents the task finds in its own, beneath what that has, the
	// highest first. It may change them, which changes only its own. They need [Runner.CanOverlay].
	Layers []string
	Limits Limits
	// Outputs are the files that no process may be killed in the middle of writing.
	Outputs Outputs
	// Saving is set if the task has restart state. It then stands still during each call of Frozen.
	Saving *Saving
	Frozen func(Frozen)
	// Suspended, if set, hears how long a task had run when it was suspended, and the memory that it holds.
	Suspended func(wall time.Duration, memory int64)
}

// DefaultProcesses is what a zero [Limits.Processes] means, and the most that it can be.
const DefaultProcesses = 4096

// Limits fail a task that passes them. Zero means no limit, but for Processes.
type Limits struct {
	// Time is on the wall clock, and stands still while the slot is suspended.
	Time time.Duration
	// Memory is the bytes resident in all of the task's processes. On Linux it leaves
	// out mapped files, whose pages the kernel can drop when it needs the room.
	Memory int64
	// Disk is the bytes in the task's folder, staged copies of inputs among
	// them, and in its temporary folder.
	Disk int64
	// Stdout and Stderr are the bytes written to each.
	Stdout, Stderr int64
	// Processes counts threads too.
	Processes int
}

// Limit names one of [Limits].
type Limit uint8

// The limits that a task can pass.
const (
	NoLimit Limit = iota
	TimeLimit
	MemoryLimit
	DiskLimit
	StdoutLimit
	StderrLimit
	ProcessLimit
)

const (
	// MaxStdout is the most that [Result.Stdout] holds.
	MaxStdout = 64 << 10
	// MaxStderr is the length of the end of a stderr that is not saved whole.
	MaxStderr = 16 << 10
)

// Result says how a task ended. None of its processes is left.
type Result struct {
	// Reason is empty if the task succeeded. Otherwise it is for people:
	// "exit status 9", "ran past its timeout of 5s".
	Reason string
	// Abandoned is set if idle processes were killed after a success. It is a
	// reason like the above, for an output that then turns out to be missing.
	Abandoned string
	// Exit is the exit status: 128+n after signal n, and as in a shell 127
	// for a program that was not found and 126 for one that cannot be run.
	Exit int
	// Signal names that signal, such as "SEGV", if it was not sent for a limit or to stop the task.
	Signal string
	// Passed is the limit that ended the task, if one did.
	Passed Limit
	// Stopped says that the task ended after SIGTERM, and so has failed whatever its exit status.
	// Torn is then a file of its state that it may have left half written, or empty.
	Stopped bool
	Torn    string
	// Open is [Frozen.Open] as it was at the signal.
	Open []string
	// NeedsCopies says that the task was cut short, and must run again with no [Command.Layers].
	NeedsCopies bool
	// StdinBytes is how much an attached task has read.
	StdinBytes int64
	// Stdout is all that the task printed, unless StdoutFile is set.
	Stdout []byte
	// StdoutFile is the absolute path of a file that holds a longer stdout.
	// It is outside [Slot.Dir], may be moved away, and lasts until [Slot.Wipe].
	StdoutFile string
	// Stderr is the end of the StderrBytes that the task wrote there. It is
	// all of them if [Command.SaveStderr] is set and they are few.
	Stderr      []byte
	StderrBytes int64
	// StderrFile is like StdoutFile. Past [Command.SaveStderr], a notice stands for its middle.
	StderrFile string
	// Wall leaves out the time spent suspended. CPU is that of all the task's processes.
	Wall, CPU time.Duration
	// PeakMemory is the most bytes that they had resident at once, or 0 if it is not known.
	PeakMemory int64
}

// Runner opens slots. It holds no process, and is safe for concurrent use.
type Runner struct {
	config Config
	system sandbox.Sight
	// path is the PATH that every task has.
	path    []string
	mode    sandbox.Mode
	backend sandbox.Backend
	// note says why the mode is not a better one.
	note string
	// overlays says that one was tried and works. overlayFailed is when one last did not.
	overlays      bool
	overlayFailed atomic.Pointer[time.Time]
}

// New finds out which sandbox works, by starting one. Each try takes some 20 ms.
func New(config Config) (*Runner, error) {
	r := &Runner{config: config, mode: config.Mode}
	if err := r.prepareDir(); err != nil {
		return nil, fmt.Errorf("prepare the folder for tasks: %w", err)
	}
	r.system = sandbox.System(append([]string{r.config.Dir, config.Bindable}, config.Hidden...))
	var err error
	switch config.Mode {
	case sandbox.None:
		r.note = "the owner turned the sandbox off"
	case sandbox.Namespaces, sandbox.Landlock:
		if err := r.probe(); err != nil {
			return nil, fmt.Errorf("the %s sandbox does not work here: %w", config.Mode, err)
		}
	case "":
		r.chooseMode()
	}
	if r.backend, err = sandbox.New(r.mode); err != nil {
		return nil, err
	}
	r.path = r.searchPath()
	return r, nil
}

// Sandbox returns the mode in use. The note says why it is not a better one,
// and is empty if there is none better or the owner chose this sandbox.
func (r *Runner) Sandbox() (mode sandbox.Mode, note string) { return r.mode, r.note }

func (r *Runner) prepareDir() (err error) {
	if r.config.Dir == "" {
		return errors.New("none is named")
	}
	if err := os.MkdirAll(r.config.Dir, 0o700); err != nil {
		return err
	}
	if r.config.Dir, err = sandbox.RealPath(r.config.Dir); err != nil {
		return err
	}
	if r.config.Bindable != "" {
		if r.config.Bindable, err = filepath.Abs(r.config.Bindable); err != nil {
			return err
		}
	}
	root, err := os.OpenRoot(r.config.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	removeShortcuts(filepath.Join(r.config.Dir, slotsDir))
	if err := empty(root, slotsDir, nil); err != nil {
		// The helpers of a peer that was killed may still be clearing up.
		return empty(root, slotsDir, nil)
	}
	return nil
}

func (r *Runner) chooseMode() {
	if !sandbox.Supported {
		r.mode, r.note = sandbox.None, sandbox.ErrUnsupported.Error()
		return
	}
	for _, mode := range []sandbox.Mode{sandbox.Namespaces, sandbox.Landlock} {
		r.mode = mode
		err := r.probe()
		if err == nil {
			return
		}
		if r.note != "" {
			r.note += "; "
		}
		r.note += fmt.Sprintf("no %s: %v", mode, err)
	}
	r.mode = sandbox.None
}

// probe starts a helper under r.mode.
func (r *Runner) probe() (err error) {
	if r.backend, err = sandbox.New(r.mode); err != nil {
		return err
	}
	slot, err := r.Open(sandbox.View{})
	if err != nil {
		return err
	}
	h, err := slot.helperFor(false)
	if err == nil && slot.layout.Private && r.config.Bindable != "" {
		r.overlays = slot.tryOverlay(h) == nil
	}
	return errors.Join(err, slot.Close())
}
