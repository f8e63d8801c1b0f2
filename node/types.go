package node

import (
	"errors"
	"time"

	"github.com/moyai-net/moyai/jobs"
)

var (
	// ErrHomeInUse means that another process runs a peer in the same home folder.
	ErrHomeInUse = errors.New("another peer is running in this home folder")
	// ErrUnknownJob means that no job, or more than one, matches a given ID or prefix.
	ErrUnknownJob = errors.New("no such job")
)

// Status describes this peer.
type Status struct {
	ID      string            `json:"id"`
	Name    string            `json:"name"`
	Network string            `json:"network"`
	Role    string            `json:"role"`
	Labels  map[string]string `json:"labels"`
	Addrs   []string          `json:"addrs"`
	// Reachability is "public", "private", "loopback" or "unknown".
	Reachability string `json:"reachability"`
	// Peers counts the connected members.
	Peers int `json:"peers"`
	// Sandbox is "namespaces", "landlock" or "none", and empty with no slots.
	// SandboxNote says why it is not a stronger one, and what follows from that.
	Sandbox     string `json:"sandbox"`
	SandboxNote string `json:"sandbox_note,omitempty"`
	Slots       int    `json:"slots"`
	// When is the owner's rule, "idle" or "always".
	When string `json:"when"`
	// Busy says why the peer takes no tasks just now.
	Busy string `json:"busy,omitempty"`
	// MissingSensors names what the owner's rules cannot see on this machine.
	MissingSensors []string `json:"missing_sensors,omitempty"`
	// Load is the share of the machine's CPU time in use, from 0 to 1.
	Load      float64       `json:"load"`
	Score     float64       `json:"score"`
	Tasks     []RunningTask `json:"tasks"`
	Functions []string      `json:"functions"`
	DiskUsed  int64         `json:"disk_used"`
	// DiskLimit is 0 if there is none.
	DiskLimit          int64   `json:"disk_limit"`
	CPUSecondsGiven    float64 `json:"cpu_seconds_given"`
	CPUSecondsReceived float64 `json:"cpu_seconds_received"`
	// BytesSent and BytesReceived count blocks since the peer started.
	BytesSent     int64 `json:"bytes_sent"`
	BytesReceived int64 `json:"bytes_received"`
}

// RunningTask is a task that runs on this peer.
type RunningTask struct {
	Job       string    `json:"job"`
	JobName   string    `json:"job_name"`
	Submitter string    `json:"submitter"`
	Step      string    `json:"step"`
	Item      string    `json:"item"`
	Since     time.Time `json:"since"`
}

// LogEntry is a task that ran on this peer.
type LogEntry struct {
	RunningTask
	Command    string  `json:"command"`
	Outcome    string  `json:"outcome"`
	Seconds    float64 `json:"seconds"`
	CPUSeconds float64 `json:"cpu_seconds"`
}

// Peer is a member that this peer knows. Its name and labels are its own claims.
type Peer struct {
	ID     string            `json:"id"`
	Name   string            `json:"name"`
	Role   string            `json:"role"`
	Labels map[string]string `json:"labels"`
	Site   string            `json:"site"`
	// Path is "direct", "relayed" or "none".
	Path string `json:"path"`
	// RTTMillis is the round-trip time, or 0 if it is not known.
	RTTMillis float64 `json:"rtt_ms"`
}

// InviteOptions describe an invite.
type InviteOptions struct {
	// Role is "member", "worker" or "admin". Empty means "member".
	Role string
	// Uses is how many peers may join with it. Zero means 1.
	Uses int
	// Expires is how long it works. Zero means a week.
	Expires time.Duration
}

// Invitation is a token for [Node.Join].
type Invitation struct {
	Token string `json:"token"`
	// Warning says so if the token can work only on this LAN or this machine.
	Warning string `json:"warning,omitempty"`
}

// TokenInfo is what a token says about itself.
type TokenInfo struct {
	Network     string    `json:"network"`
	InviterID   string    `json:"inviter_id"`
	InviterName string    `json:"inviter_name"`
	Role        string    `json:"role"`
	Expires     time.Time `json:"expires"`
	Addrs       []string  `json:"addrs"`
}

// Finding is one result of [Node.Doctor].
type Finding struct {
	Topic  string `json:"topic"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	// Advice says what to change.
	Advice string `json:"advice,omitempty"`
}

// Offered is a function's interface and the names of the peers that offer it.
type Offered struct {
	jobs.Function
	Providers []string `json:"providers"`
}

// Plan is what a job would do.
type Plan struct {
	Steps []PlannedStep `json:"steps"`
	// Inputs are the submitter's files that would be sent.
	Inputs     []string `json:"inputs"`
	InputBytes int64    `json:"input_bytes"`
}

// PlannedStep is one step of a [Plan].
type PlannedStep struct {
	Name string `json:"name"`
	// Tasks is -1 if their number is known only when earlier steps have run.
	Tasks int `json:"tasks"`
	// After names the steps whose outputs it reads.
	After []string `json:"after"`
	// Needs are the programs or the function that a peer must have.
	Needs []string `json:"needs"`
	// Commands are those of its first tasks.
	Commands []string `json:"commands"`
	// Results and Intermediates are its outputs as they were declared.
	Results       []string `json:"results"`
	Intermediates []string `json:"intermediates"`
}
