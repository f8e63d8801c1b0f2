// Package jobs describes jobs and offered functions, and reads their files.
package jobs

import "time"

// Job is a sequence of steps. Its results are those of running the steps from
// top to bottom in one clean folder.
type Job struct {
	Name string `cbor:"1,keyasint,omitzero"`
	// Dir is the absolute path of the folder that inputs are read from.
	Dir   string            `cbor:"2,keyasint,omitzero"`
	Vars  map[string]string `cbor:"3,keyasint,omitempty"`
	Steps []Step            `cbor:"4,keyasint"`
	// Scorer names how peers score themselves: "soonest", which empty means too,
	// "steadiest", "roomiest", or one that their programs have. With any but the
	// first, the peers with the best scores get the tasks.
	Scorer string `cbor:"5,keyasint,omitzero"`
	// SearchPaths holds the PATH and LD_LIBRARY_PATH by which the steps' software
	// is found. Nil means those of the submitting peer's process. No other peer gets them.
	SearchPaths map[string]string `cbor:"6,keyasint,omitempty"`
	// Docker is how submit hands its registry logins to a daemon, for the steps' images.
	// Nil means those of the submitting peer's process. It is never stored, and no other peer gets it.
	Docker []byte `cbor:"7,keyasint,omitempty"`
	// TimeZone is the one that tasks see unless their step sets TZ, written as a value
	// of that variable. Empty means that of the submitting peer's process.
	TimeZone string `cbor:"8,keyasint,omitzero"`
	// Priority orders the job among its submitter's others. Higher goes first.
	Priority int `cbor:"9,keyasint,omitzero"`
}

// Step is one command, run once or once for each item. Exactly one of Run,
// Argv, Call and Wasm is set. Text fields hold their placeholders unfilled.
type Step struct {
	Name string `cbor:"1,keyasint"`
	// Run is a bash script, with -e and -o pipefail unless Lenient is set.
	Run     string `cbor:"2,keyasint,omitzero"`
	Lenient bool   `cbor:"3,keyasint,omitzero"`
	// Argv is a command that needs no shell.
	Argv []string `cbor:"4,keyasint,omitempty"`
	// Call names an offered function, and With gives its arguments by name.
	Call string            `cbor:"5,keyasint,omitzero"`
	With map[string]string `cbor:"6,keyasint,omitempty"`
	// Wasm is the path of a WASI module, and Args are its arguments.
	Wasm string   `cbor:"7,keyasint,omitzero"`
	Args []string `cbor:"8,keyasint,omitempty"`

	In   []Input  `cbor:"9,keyasint,omitempty"`
	Out  []string `cbor:"10,keyasint,omitempty"`
	Each *Each    `cbor:"11,keyasint,omitzero"`
	// Keep brings the outputs back even if a later step reads them.
	Keep bool              `cbor:"12,keyasint,omitzero"`
	Env  map[string]string `cbor:"13,keyasint,omitempty"`

	// Needs are the programs that a peer must have. Nil reads them from the command.
	Needs   []string          `cbor:"14,keyasint"`
	Uses    []string          `cbor:"15,keyasint,omitempty"`
	Where   map[string]string `cbor:"16,keyasint,omitempty"`
	Network bool              `cbor:"17,keyasint,omitzero"`
	// CPUs is the number of slots that a task takes. Zero means 1.
	CPUs int `cbor:"18,keyasint,omitzero"`
	// Memory is in bytes. Zero leaves the limit to the peer.
	Memory  int64         `cbor:"19,keyasint,omitzero"`
	Timeout time.Duration `cbor:"20,keyasint,omitzero"`
	// Retries is how often a failed command is tried again. Nil means twice.
	Retries      *int `cbor:"21,keyasint,omitzero"`
	AllowFailure bool `cbor:"22,keyasint,omitzero"`
	// Copies is how many peers hold each output before it counts as done. Zero means 1.
	Copies int `cbor:"23,keyasint,omitzero"`
	// Verify is how many peers must produce identical outputs. Zero means 1.
	Verify int `cbor:"24,keyasint,omitzero"`

	// To sends the tasks' stdout to a named stream, and From gives them one as stdin.
	To   string `cbor:"26,keyasint,omitzero"`
	From string `cbor:"27,keyasint,omitzero"`
	// Spawn is the path of a job file that each task may write. Its steps run
	// as if they stood right after this one.
	Spawn string `cbor:"28,keyasint,omitzero"`

	// GPUs is how many NVIDIA cards each task has to itself.
	GPUs int `cbor:"29,keyasint,omitzero"`

	// AtOnce is the most tasks of the step that run at a time. Zero means any number.
	AtOnce int  `cbor:"30,keyasint,omitzero"`
	Halt   Halt `cbor:"31,keyasint,omitzero"`
	// Delay is the least time between the starts of two of its tasks.
	Delay time.Duration `cbor:"45,keyasint,omitzero"`

	// Software are paths on the submitter that travel with the job and lead the
	// PATH: environments, unpacked applications, or programs. One may start with ~,
	// or be the bare name of a program on the submitter's PATH.
	Software []string `cbor:"32,keyasint,omitempty"`
	// Image is a container image that is the tasks' root: the path of an archive
	// or of an OCI layout, or a registry reference.
	Image string `cbor:"33,keyasint,omitzero"`

	// Checkpoint are paths or globs in a task's folder that hold its restart state. They are
	// copied off the machine while it runs, and put back before the same command runs again.
	Checkpoint []string `cbor:"34,keyasint,omitempty"`
	// CheckpointEvery is how often. Zero means 10 minutes. A step that calls a
	// Go function, which saves its state through its context, sets only this.
	CheckpointEvery time.Duration `cbor:"35,keyasint,omitzero"`

	// Origin says where the step was written, for error messages.
	Origin Origin `cbor:"25,keyasint,omitzero"`
}

// Halt ends a job early, once so many of a step's tasks have failed, succeeded,
// or done either. Set one count. A job that reaches Succeeded is done, whatever failed.
type Halt struct {
	// Now ends the running tasks too, which otherwise may finish.
	Now       bool `cbor:"1,keyasint,omitzero"`
	Failed    int  `cbor:"2,keyasint,omitzero"`
	Succeeded int  `cbor:"3,keyasint,omitzero"`
	Ended     int  `cbor:"4,keyasint,omitzero"`
}

// Input is a path or glob that a step reads.
type Input struct {
	Path string `cbor:"1,keyasint"`
	// From is an HTTP(S) URL or a CID whose content is placed at Path.
	From string `cbor:"2,keyasint,omitzero"`
	// SHA256 is the hex digest that the content of From must have.
	SHA256 string `cbor:"3,keyasint,omitzero"`
}

// Each lists a step's items. Exactly one of Glob, Values, Grid and Table is set.
type Each struct {
	// Glob makes a task for each match, which is an input of that task.
	Glob string `cbor:"1,keyasint,omitzero"`
	// Values makes a task for each value. A range in a job file becomes its values.
	Values []string `cbor:"2,keyasint,omitempty"`
	// SendFiles makes each of Values, or each value in Table, that names a file or folder an input of its task.
	SendFiles bool `cbor:"3,keyasint,omitzero"`
	// Grid makes a task for every combination; the last axis changes fastest.
	Grid []Axis `cbor:"4,keyasint,omitempty"`
	// Table makes a task for each row.
	Table *Table `cbor:"5,keyasint,omitzero"`
	// Spelled, if set, has a task for each row of Table, whose values are then only placeholders.
	// The step's Run is then not run, and only shows which programs the tasks need.
	Spelled []Spelled `cbor:"6,keyasint,omitempty"`
}

// Spelled is a task whose script is written out, since placeholders cannot say it.
type Spelled struct {
	// Item names it in reports, and Number is its $PARALLEL_SEQ.
	Item   string `cbor:"1,keyasint,omitzero"`
	Number int    `cbor:"2,keyasint,omitzero"`
	// Run has no placeholders.
	Run string `cbor:"3,keyasint"`
	// Files are the values that [Each.SendFiles] looks at.
	Files []string `cbor:"4,keyasint,omitempty"`
}

// Axis is one dimension of a grid. Its name is a placeholder.
type Axis struct {
	Name   string   `cbor:"1,keyasint"`
	Values []string `cbor:"2,keyasint"`
}

// Table holds rows of values. Its columns are placeholders.
type Table struct {
	Columns []string   `cbor:"1,keyasint"`
	Rows    [][]string `cbor:"2,keyasint"`
}

// Origin locates a step and its keys in a job file. It is zero for a step made in code.
type Origin struct {
	Step Position `cbor:"1,keyasint,omitzero"`
	// Keys has the position of each key's value ("run"), and of each entry of a list ("in.0").
	Keys map[string]Position `cbor:"2,keyasint,omitempty"`
}

// Position is a place in a file. Lines and columns count from 1.
type Position struct {
	File   string `cbor:"1,keyasint,omitzero"`
	Line   int    `cbor:"2,keyasint,omitzero"`
	Column int    `cbor:"3,keyasint,omitzero"`
}
