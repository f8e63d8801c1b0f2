package node

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/jobs"
)

// Func calls a function by name, on whichever peers offer it: one that a Go
// program has registered, or one that an owner offers in a file. It is safe for
// concurrent use. Its fields have the meanings of the step keys, and must not change after its first call.
//
// In is spread over the parameters as [Register] describes, or is [Args]. A
// [File] or [Dir] for an output says where to write it. Out takes the value
// named "result", or else the only one that the function writes; struct{} takes none.
//
// A call may run more than once, as any task may. It waits while its peers are
// busy or away, until its context ends. Successive calls share one open job.
//
// A Go function may make calls with its own context, or one derived from it. It
// gives up its slot while it waits for them, so it may also call itself.
type Func[In, Out any] struct {
	Where   map[string]string
	CPUs    int
	GPUs    int
	Memory  int64
	Timeout time.Duration
	// Retries is how often a failed call is tried again. Nil means twice.
	Retries *int
	Verify  int
	// CheckpointEvery is how often the state from [SaveCheckpoint] is copied off its machine; 5 s by default.
	// If the function is a command, Checkpoint names the files that hold its state, and both are as in a [jobs.Step].
	CheckpointEvery time.Duration
	Checkpoint      []string
	// Progress, if set, hears of each call that has ended. It must not block.
	Progress func(jobs.TaskReport)

	node *Node
	name string

	mu      sync.Mutex
	routine *planner.Routine
}

// Function returns a way to call the function of a name. It contacts nobody.
func Function[In, Out any](n *Node, name string) *Func[In, Out] {
	return &Func[In, Out]{node: n, name: name}
}

// TaskError is a call that failed on every try. It is a [jobs.ErrTaskFailed].
type TaskError struct {
	// Report has the last try's peer, reason and stderr, which holds the stack of a panic.
	Report jobs.TaskReport
}

func (e *TaskError) Error() string {
	text := e.Report.Step + " failed"
	if e.Report.Peer != "" {
		text += " on " + e.Report.Peer
	}
	return strings.TrimSpace(fmt.Sprintf("%s: %s\n%s", text, e.Report.Error, e.Report.Stderr))
}

func (e *TaskError) Unwrap() error { return jobs.ErrTaskFailed }

// Call calls the function and waits. Its error is a [*TaskError], a
// [jobs.ErrNoPeer], a [*jobs.Error] for wrong arguments, [ErrClosed], or the context's.
func (f *Func[In, Out]) Call(ctx context.Context, in In) (out Out, err error) {
	err = await(ctx, func(ctx context.Context) (err error) {
		out, err = f.Go(ctx, in).Wait(ctx)
		return err
	})
	return out, err
}

// Go starts a call, which ends early if ctx does. It returns once the arguments have been stored.
func (f *Func[In, Out]) Go(ctx context.Context, in In) *Future[Out] {
	s := f.node.Sequence()
	result := f.add(s, in).Want()
	s.start(ctx)
	return result
}

// Map calls the function for each input, on as many slots as there are, and
// returns the results in order. The first error ends the other calls.
func (f *Func[In, Out]) Map(ctx context.Context, inputs []In) ([]Out, error) {
	s, futures := f.node.Sequence(), make([]*Future[Out], len(inputs))
	for i, in := range inputs {
		futures[i] = f.add(s, in).Want()
	}
	if err := s.Run(ctx); err != nil {
		return nil, err
	}
	results := make([]Out, len(inputs))
	for i, future := range futures {
		results[i] = future.value
	}
	return results, nil
}

// Add puts a call into a sequence. Nothing runs until [Sequence.Run], and the
// slices, maps and files among the arguments must not change before that.
func (f *Func[In, Out]) Add(s *Sequence, args Args) *Handle[Out] { return f.add(s, maps.Clone(args)) }

func (f *Func[In, Out]) add(s *Sequence, in any) *Handle[Out] {
	c := &call{sequence: s, place: len(s.calls), lookUp: f.lookUp, progress: f.Progress, in: in}
	s.calls = append(s.calls, c)
	return &Handle[Out]{call: c}
}

func (f *Func[In, Out]) lookUp(ctx context.Context) (_ *planner.Routine, forget func(), _ error) {
	routine, err := f.describe(ctx)
	if err == nil {
		routine, err = nest(ctx, routine)
	}
	return routine, f.forget, err
}

// describe fetches the interface for the first call, and after one that no peer could run.
func (f *Func[In, Out]) describe(ctx context.Context) (*planner.Routine, error) {
	f.mu.Lock()
	routine := f.routine
	f.mu.Unlock()
	if routine != nil {
		return routine, nil
	}
	rules := jobs.Step{Name: f.name, Call: f.name, Where: f.Where, CPUs: f.CPUs, GPUs: f.GPUs, Memory: f.Memory, Timeout: f.Timeout, Retries: f.Retries, Verify: f.Verify,
		Checkpoint: f.Checkpoint, CheckpointEvery: f.CheckpointEvery}
	if err := (&jobs.Job{Steps: []jobs.Step{rules}}).Validate(); err != nil {
		return nil, err
	}
	function, err := f.node.interfaceOf(ctx, f.name, false)
	if err != nil {
		return nil, err
	}
	if function.Spawns {
		return nil, &jobs.Error{Message: f.name + " spawns steps, which need a job to join", Remedy: "call it in a step of a job, with Node.Submit"}
	}
	routine = &planner.Routine{Rules: rules, Function: function}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.routine = routine
	return routine, nil
}

func (f *Func[In, Out]) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.routine = nil
}
