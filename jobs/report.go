package jobs

import (
	"errors"
	"io"
	"time"
)

// Options say how to run a job. The zero value runs it afresh and writes its
// results into the job's own folder.
type Options struct {
	// Dir is an absolute path to write the results under.
	Dir string
	// KeepAll brings intermediates back too.
	KeepAll bool
	// Resume reuses the receipts of earlier jobs from the same folder.
	Resume bool
	// Detach hands the job to other members before submitting returns, so
	// that it goes on while this peer is off.
	Detach bool
	// WaitForPeers waits even if no known peer could ever run a step.
	WaitForPeers bool
	// KeepOrder prints the tasks' stdout in the order of steps and items.
	KeepOrder bool
	// Tag starts each line that a task printed with its item and a tab.
	Tag bool
}

// Watcher follows a job. It is called from one goroutine at a time, and a
// slow one does not hold the job up. Any field may be nil.
type Watcher struct {
	// Stdout receives each task's stdout whole.
	Stdout io.Writer
	// Task is called when a task has ended for good, after its stdout is written.
	Task func(TaskReport)
	// Progress is called when the counts change, at most ten times a second.
	Progress func([]StepProgress)
	// Notice is called with a sentence for the user, such as why the job waits.
	Notice func(string)
	// Output, if set, receives what tasks print while they run, and the rest
	// when they end. It then takes the place of Stdout and of [TaskReport.Stderr].
	Output func(Output)
}

// Output is a piece of a task's stdout or stderr. Of a running task only the
// last 16 KiB of each are passed on, every 0.4 s.
type Output struct {
	Step, Item, Peer string
	// Number is as in [TaskReport].
	Number int
	Stderr bool
	// Skipped counts the bytes just before Data that were not passed on.
	Skipped int64
	Data    []byte
}

// Why a job did not succeed. Test for them with [errors.Is].
var (
	ErrTaskFailed = errors.New("a task failed")
	ErrNoPeer     = errors.New("no peer can run this job")
	ErrCancelled  = errors.New("the job was cancelled")
)

// State is how far a job or a task has come.
type State string

// A task is Skipped when one that it depends on failed.
const (
	Waiting   State = "waiting"
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Skipped   State = "skipped"
	Cancelled State = "cancelled"
)

// Summary describes a job in a line.
type Summary struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	State     State     `json:"state"`
	Submitted time.Time `json:"submitted"`
	Ended     time.Time `json:"ended,omitzero"`
	// Dir is where the results go.
	Dir string `json:"dir"`
	// Keepers are the names of the members that carry a detached job on.
	Keepers []string `json:"keepers,omitempty"`
	// Images gives, by the name that steps call it, the digest of each image that the job runs.
	Images map[string]string `json:"images,omitempty"`
	// CancelledBy names the founder or admin that cancelled the job. It is empty if its submitter did.
	CancelledBy string `json:"cancelled_by,omitempty"`
	// Priority is [Job.Priority], or what it has been changed to.
	Priority int `json:"priority,omitempty"`
	// Held jobs start no more tasks.
	Held bool `json:"held,omitempty"`
	// Error says why the job failed, if no task's own failure is the cause. It may quote other machines.
	Error string `json:"error,omitempty"`
}

// Report describes a job, running or ended.
type Report struct {
	Summary
	// Coordinator is the name of the peer that runs the job.
	Coordinator string         `json:"coordinator"`
	Steps       []StepProgress `json:"steps"`
	Tasks       []TaskReport   `json:"tasks"`
	// After gives, by a step's name, the steps that it reads from or was spawned by.
	// It grows as steps are planned. Steps that spawn each other form a cycle.
	After map[string][]string `json:"after,omitempty"`
	// Results are the paths that were written, relative to Dir.
	Results []string `json:"results"`
	// Intermediates are the outputs that did not come back.
	Intermediates []string `json:"intermediates"`
	// SetAside are the user's files and folders that were moved out of a result's way.
	SetAside []Move `json:"set_aside,omitempty"`
	// Removed are the files that a folder result no longer has, and that were taken out of that folder.
	Removed []string `json:"removed,omitempty"`
}

// Move gives the old and the new path of a file or folder, relative to a job's Dir.
type Move struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// StepProgress counts a step's tasks. Done includes Cached.
type StepProgress struct {
	Name string `json:"name"`
	// Planned is false while Total depends on files that are not yet written.
	Planned bool `json:"planned"`
	Total   int  `json:"total"`
	Running int  `json:"running"`
	Done    int  `json:"done"`
	Cached  int  `json:"cached"`
	Failed  int  `json:"failed"`
	Skipped int  `json:"skipped"`
	// Bytes is the size of the outputs so far.
	Bytes int64 `json:"bytes"`
	// SecondsLeft estimates how long its open tasks would take with its peers to themselves. It is 0 if that is not known.
	SecondsLeft int `json:"seconds_left,omitempty"`
}

// TaskReport describes one task. Peer, Error and Stderr come from other
// machines: clean them before showing them on a terminal.
type TaskReport struct {
	Step string `json:"step"`
	Item string `json:"item"`
	// Number counts the step's tasks from 1.
	Number int   `json:"number"`
	State  State `json:"state"`
	// Peer is the name of the peer whose result was used, or where the task last failed.
	Peer     string `json:"peer"`
	Exit     int    `json:"exit"`
	Attempts int    `json:"attempts"`
	Cached   bool   `json:"cached"`
	// Signal names the one that ended the command, such as "SEGV". Exit is then 128 plus its number on that peer.
	Signal string `json:"signal,omitempty"`
	// Started is by the coordinator's clock.
	Started     time.Time `json:"started,omitzero"`
	Seconds     float64   `json:"seconds"`
	Error       string    `json:"error,omitempty"`
	StdoutBytes int64     `json:"stdout_bytes"`
	// StdinBytes is how much the command of submit exec has read.
	StdinBytes int64 `json:"stdin_bytes,omitempty"`
	// Stderr is the end of the task's stderr.
	Stderr string `json:"stderr,omitempty"`
	// StderrBytes is the length of all of it.
	StderrBytes int64 `json:"stderr_bytes" cbor:"stderr_bytes,omitzero"`
	// Log is the end of the declared output LogPath, for a task that failed and wrote no stderr.
	Log     string `json:"log,omitempty"`
	LogPath string `json:"log_path,omitempty"`
	// CPUSeconds and PeakMemoryBytes are 0 where the peer did not measure them.
	CPUSeconds      float64 `json:"cpu_seconds" cbor:"cpu_seconds,omitzero"`
	PeakMemoryBytes int64   `json:"peak_memory_bytes" cbor:"peak_memory_bytes,omitzero"`
	// ResumedSeconds is the work in the checkpoint that this run started from, or 0. Seconds leaves it out.
	ResumedSeconds float64 `json:"resumed_seconds,omitzero" cbor:"resumed_seconds,omitzero"`
	// Checkpointed is when a task that is not done last made a checkpoint, and CheckpointSeconds the work in that.
	Checkpointed      time.Time `json:"checkpointed,omitzero" cbor:"checkpointed,omitzero"`
	CheckpointSeconds float64   `json:"checkpoint_seconds,omitzero" cbor:"checkpoint_seconds,omitzero"`
	// EarlierAttempts are its other runs, oldest first, or nil. It is a pointer so that reports stay comparable.
	EarlierAttempts *[]Attempt `json:"earlier_attempts,omitempty"`
}

// Attempt is a run of a task whose outcome was not used.
type Attempt struct {
	Peer    string    `json:"peer"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	// Ended is "failed", "lost" with its peer, "returned" by its peer, "cancelled", or "superseded" by another run.
	Ended           string  `json:"ended"`
	Exit            int     `json:"exit"`
	Error           string  `json:"error,omitempty"`
	CPUSeconds      float64 `json:"cpu_seconds"`
	PeakMemoryBytes int64   `json:"peak_memory_bytes"`
	// ResumedSeconds is as in [TaskReport].
	ResumedSeconds float64 `json:"resumed_seconds,omitzero" cbor:"resumed_seconds,omitzero"`
}

// Hold explains why some tasks of a step have not started.
type Hold struct {
	Step string `json:"step"`
	// Tasks is how many are held for this reason, and Items names the first few.
	Tasks  int      `json:"tasks"`
	Items  []string `json:"items,omitempty"`
	Reason string   `json:"reason"`
	// Peers has an entry for each known peer, when the tasks are ready and lack only a peer.
	Peers []PeerReason `json:"peers,omitempty"`
}

// PeerReason says why one peer does not take a task.
type PeerReason struct {
	Peer   string `json:"peer"`
	Reason string `json:"reason"`
}
