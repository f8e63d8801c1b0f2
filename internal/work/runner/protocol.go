package runner

// A helper reads a setup and then requests on its stdin, and answers each with
// a reply on its stdout. A third pipe carries orders, one byte each. When that
// one closes, also because the peer was killed, the helper ends its task and exits.
// Both ends are the same binary, so none of this has a version.

// The names by which this binary knows, from its argv[0], what it is to be.
const (
	helperName = "moyai-slot"
	guestName  = "moyai-wasm"
)

const (
	orderSuspend = 's'
	orderResume  = 'r'
	orderPeekNew = 'n'
	orderPeekAll = 'a'
)

const (
	maxRequest = 256 << 20
	maxReply   = MaxStdout + 2*heldStderr + 64<<10
)

// Where a slot's folders appear under [Namespaces].
const (
	privateTask = "/task"
	privateTemp = "/tmp"
	privateBin  = "/task-bin"
)

type setup struct {
	_    struct{} `cbor:",toarray"`
	Mode Mode
	// Dir is the slot's folder.
	Dir      string
	Bindable string
	// Grants are sorted by path, so each comes after those that it lies in.
	Grants []grant
	// Links are other names of granted paths.
	Links        []link
	Devices      []string
	Network      bool
	KeepPriority bool
	LandlockABI  int
}

// grant makes a path with no symlink in it readable, or hides it.
type grant struct {
	_      struct{} `cbor:",toarray"`
	Path   string
	Hidden bool
}

type link struct {
	_            struct{} `cbor:",toarray"`
	Path, Target string
}

type request struct {
	_ struct{} `cbor:",toarray"`
	// Program is a path or a bare name. Empty means the helper's own binary.
	Program string
	Argv    []string
	// Script, if set, goes in a file whose path is added to Argv.
	Script        string
	Env           []string
	Stdin, Stdout string
	// Binds have sources relative to [setup.Bindable].
	Binds      []Bind
	Limits     Limits
	Outputs    Outputs
	SaveStderr int64
	// Fed says that frames of input follow, and Live asks for stdout in replies of its own.
	Fed, Live bool
}

type reply struct {
	_ struct{} `cbor:",toarray"`
	// Error is a failure of the helper, and not of the task.
	Error  string
	Result Result
	// Chunk is some of a live stdout. Another reply follows.
	Chunk []byte
	// Tails, of stdout and stderr, answer an order to peek. Another reply follows.
	Tails *[2]Tail
}
