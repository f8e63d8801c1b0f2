package planner

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/machine/zone"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// A job has a later format only if it has software, checkpoints, spelled tasks or a delay, which an earlier keeper would drop.
const bundleVersion, softwareVersion, checkpointVersion, spelledVersion = 1, 2, 3, 4

// outside is the folder that stands for the root of the submitter's file
// system, and holds the items that lie outside the job's folder.
const outside = "_outside"

// Bundle is a job with all that it takes from its submitter. Any peer plans it alike.
type Bundle struct {
	Version int      `cbor:"1,keyasint"`
	Job     jobs.Job `cbor:"2,keyasint"`
	// Local are the submitter's files and folders that steps read, sorted by
	// path. One may lie inside another.
	Local []task.File `cbor:"3,keyasint,omitempty"`
	// Functions are the interfaces of those that steps call.
	Functions []jobs.Function `cbor:"4,keyasint,omitempty"`
	// Fetched holds the inputs that came from a URL or a CID, without paths.
	Fetched map[string]task.File `cbor:"5,keyasint,omitempty"`
	// Placed maps an item that names a file, or the folder that a glob names
	// outright, from how it was typed to its path in the job's folder.
	Placed map[string]string `cbor:"6,keyasint,omitempty"`
	// HasOutside says that some were placed there from elsewhere.
	HasOutside bool `cbor:"7,keyasint,omitzero"`
	// Open says that the job takes additions. It may then have no steps, and never goes to other peers.
	Open bool `cbor:"8,keyasint,omitzero"`
	// Software and Images are by the words in which steps name them.
	Software map[string]Software `cbor:"9,keyasint,omitempty"`
	Images   map[string]Software `cbor:"10,keyasint,omitempty"`
	// Zone is the submitter's time zone. A keeper of the first release drops it, and its records show that.
	Zone zone.Zone `cbor:"11,keyasint,omitzero"`
	// Attached says that its one task has [task.Spec.Attached]. Such a job never goes to other peers.
	Attached bool `cbor:"30,keyasint,omitzero"`
}

// Files lists all the content that comes with the job: the local, the fetched, and the packages.
func (b *Bundle) Files() []task.File {
	files := slices.Clone(b.Local)
	for _, key := range slices.Sorted(maps.Keys(b.Fetched)) {
		files = append(files, b.Fetched[key])
	}
	for _, p := range b.Packages() {
		files = append(files, task.File{Entry: p.Folder})
	}
	return files
}

func fetchKey(in jobs.Input) string { return in.SHA256 + " " + in.From }

// validate refuses a bundle that [Pack] cannot have made, since it may come from another peer.
func (b *Bundle) validate() error {
	if b.Open && len(b.Job.Steps) == 0 {
		return nil // nothing in it is used
	}
	if b.Version < bundleVersion || b.Version > spelledVersion {
		return fmt.Errorf("the job is in format %d, and this release reads format %d; use the same release on both peers", b.Version, spelledVersion)
	}
	if err := b.Job.Validate(); err != nil {
		return err
	}
	if err := errors.Join(b.validateFiles(), b.validatePlaces(), b.validateFunctions(), b.validateSoftware(), b.Zone.Validate()); err != nil {
		return fmt.Errorf("the job is damaged: %w", err)
	}
	return nil
}

func (b *Bundle) validateFiles() error {
	for i, file := range b.Local {
		if i > 0 && b.Local[i-1].Entry.Path >= file.Entry.Path {
			return fmt.Errorf("the input %.200q is listed twice or out of order", file.Entry.Path)
		}
		if err := checkFile(file); err != nil {
			return err
		}
	}
	for key, file := range b.Fetched {
		if file.Entry.Path = "fetched"; file.Entry.Kind == blocks.Symlink || checkFile(file) != nil {
			return fmt.Errorf("the input from %.200q does not match its CID", key)
		}
	}
	return nil
}

func (b *Bundle) validatePlaces() error {
	for typed, inside := range b.Placed {
		if parsed, err := parsePath(inside); err != nil || parsed.text != inside {
			return fmt.Errorf("the item %.200q is placed at %.200q, which is no clean path in the job's folder", typed, inside)
		}
	}
	return nil
}

func (b *Bundle) validateFunctions() error {
	for _, f := range b.Functions {
		if err := f.Validate(); err != nil {
			return err
		}
	}
	return nil
}
