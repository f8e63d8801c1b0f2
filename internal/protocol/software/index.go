// Package software is the form in which software and container images travel.
//
// A package is an ordinary blocks folder, so it is fetched, spread and pinned
// like any input. A folder cannot hold absolute links, modes or times, so one
// of its files is an [Index] that does. The others hold the contents of the
// regular files, each named by its number in [Index.Files].
//
// # What a task sees
//
// A peer lays the files out under one folder, each at its whole path. It then
// mounts each of [Index.Roots] at its own path, read-only. Among a step's
// packages an outer root is mounted before an inner one, and of two with the
// same path the first counts. A peer that cannot mount uses the files where they
// lie, and puts that folder's path before every mention of a root: in absolute
// links, in the files that [File.Mentions] marks, and in the index's Path, Env
// and Activate.
//
// # The system's files
//
// No root covers the peer's own system; see [CheckRoot]. What software takes
// from the submitter's system, such as /usr/bin/ffmpeg or a Python with its
// standard library, is moved to a root of its own under [Private], and so is
// each shared library that it finds outside its roots. The submitter gives the
// copies of the programs and libraries that need those a search path which
// starts with $ORIGIN. So the peer sets no LD_LIBRARY_PATH and wraps no program,
// its own programs in the same command keep their own libraries, and the path
// holds wherever the files lie, as long as they lie as the index has them.
//
// Two things never travel. The C library and its loader are the peer's: the
// package names the least version that its files ask for, and a peer with an
// older one declines. GPU drivers are the peer's too, since they must match its kernel.
package software

import (
	"io/fs"
	"slices"
	"strings"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// Private is the folder, in a task's view, of the roots that have no place of their own.
const Private = "/.software"

// Index describes a package. Its paths are absolute and clean, with slashes.
type Index struct {
	// Files are the roots and all that is in them, sorted by path. The folders above a root are not listed.
	Files []File `cbor:"1,keyasint"`
	// Roots are folders, files or links, sorted, and none inside another. An image has only "/".
	Roots []string `cbor:"2,keyasint"`
	// Path are the folders that lead the PATH, in order. An image has its PATH in Env.
	Path []string `cbor:"3,keyasint,omitempty"`
	// Env holds NAME=VALUE pairs. The step's own come after them.
	Env []string `cbor:"4,keyasint,omitempty"`
	// Activate are scripts for bash to source, in order, once Path and Env are
	// set. The command gets the variables that they leave exported.
	Activate []string `cbor:"5,keyasint,omitempty"`
}

// File is a regular file, a folder or a link.
type File struct {
	Path string      `cbor:"1,keyasint"`
	Kind blocks.Kind `cbor:"2,keyasint,omitzero"`
	// Mode has only the nine bits of [fs.ModePerm].
	Mode fs.FileMode `cbor:"3,keyasint,omitzero"`
	// Modified is in nanoseconds since 1970. Python trusts its bytecode only if the source has its time.
	Modified int64 `cbor:"4,keyasint,omitzero"`
	// Target is a link's, as it was written. It may lead anywhere, so a peer never follows it.
	Target string `cbor:"5,keyasint,omitzero"`
	// Mentions says how a regular file names one of the roots, if it does so in a way that can be changed.
	Mentions Mentions `cbor:"6,keyasint,omitzero"`
	// Room is by how many bytes each mention may grow, for [InStrings].
	Room int `cbor:"7,keyasint,omitzero"`

	// CID and Size are those of a regular file's content. They are stored in the folder's manifest.
	CID  cid.Cid `cbor:"-"`
	Size int64   `cbor:"-"`
}

// Mentions says how the path of a root may be replaced in a file.
type Mentions uint8

// The values are stored and never change.
const (
	// Never leaves the file as it is.
	Never Mentions = iota
	// InText lets the file grow.
	InText
	// InStrings keeps its length: each mention is in a C string, and NULs to spare follow that.
	InStrings
)

// Image reports whether the package is a task's whole root.
func (x *Index) Image() bool { return slices.Equal(x.Roots, []string{"/"}) }

// Find returns what is listed at a path. It follows no link.
func (x *Index) Find(path string) (File, bool) {
	i, found := slices.BinarySearchFunc(x.Files, path, func(f File, path string) int { return strings.Compare(f.Path, path) })
	if !found {
		return File{}, false
	}
	return x.Files[i], true
}

// Within reports whether a path is a folder or lies in it.
func Within(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && (rest == "" || rest[0] == '/' || folder == "/")
}

// identity leaves out what merely using the software changes: times, and
// Python's bytecode. Task keys hold it, so its encoding never changes.
func (x *Index) identity() cid.Cid {
	type described struct {
		_       struct{} `cbor:",toarray"`
		Path    string
		Kind    blocks.Kind
		Mode    fs.FileMode
		Target  string
		Content []byte
	}
	var sum blocks.Hasher
	for _, list := range [][]string{x.Roots, x.Path, x.Env, x.Activate} {
		_ = wire.Write(&sum, append([]string{}, list...)) // a Hasher never fails
	}
	for _, f := range x.Files {
		if !strings.Contains(f.Path+"/", "/__pycache__/") {
			_ = wire.Write(&sum, described{Path: f.Path, Kind: f.Kind, Mode: f.Mode, Target: f.Target, Content: f.CID.Bytes()})
		}
	}
	return sum.Entry().CID
}
