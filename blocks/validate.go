package blocks

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"
)

var errFileTooLarge = invalid("a file may hold at most 1 TiB; split it")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Validate checks an entry from a peer: that it is well formed, and that
// neither its path nor its target leaves the folder that it is placed in.
func (e Entry) Validate() error {
	if err := checkPath(e.Path); err != nil {
		return err
	}
	if e.Kind == Symlink && !staysInside(e.Path, e.Target) {
		return invalid("the symlink %q points to %.200q, which may lie outside its folder; copy the file instead", e.Path, e.Target)
	}
	return e.checkFields()
}

func (e Entry) checkFields() error {
	var ok bool
	switch {
	case e.Kind == File:
		if e.Size > MaxFileSize {
			return fmt.Errorf("%q: %w", e.Path, errFileTooLarge)
		}
		ok = e.Target == "" && fitsCID(e.CID, e.Size)
	case e.Kind == Dir && e.CID.Defined():
		ok = e.Target == "" && !e.Exec && isFileCID(e.CID) && e.Size >= 0 && e.Size <= MaxEntries*MaxFileSize
	case e.Kind == Dir:
		ok = e == Entry{Path: e.Path, Kind: Dir}
	case e.Kind == Symlink:
		ok = e == Entry{Path: e.Path, Kind: Symlink, Target: e.Target}
	}
	if !ok {
		return invalid("the kind, CID and size of %q do not fit together", e.Path)
	}
	return nil
}

// isFileCID reports whether [Sum] can return a CID of this form.
func isFileCID(c cid.Cid) bool {
	if !c.Defined() {
		return false
	}
	p := c.Prefix()
	return p.Version == 1 && (p.Codec == cid.Raw || p.Codec == cid.DagProtobuf) &&
		p.MhType == multihash.SHA2_256 && p.MhLength == sha256.Size
}

// fitsCID reports whether a file of this size can have this CID.
func fitsCID(c cid.Cid, size int64) bool {
	return isFileCID(c) && size >= 0 && size <= MaxFileSize &&
		isLarge(size) == (c.Type() == cid.DagProtobuf) && (size == 0) == (c == emptyFile)
}

func checkPath(path string) error {
	if len(path) > maxPath {
		return invalid("the path %.100q... is longer than %d bytes", path, maxPath)
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." || strings.ContainsRune(name, 0) {
			return invalid("%q is not a clean, relative path", path)
		}
	}
	return nil
}

// staysInside reports whether a symlink at path cannot lead above the root.
//
// A target may climb only at its start, where it passes through the link's own
// parents, which are real folders. After a name, ".." would depend on what the
// name is: with a -> ".", "a/.." is outside. So the rule holds for any chain of
// such links, also where the file system takes two spellings for one name.
func staysInside(path, target string) bool {
	if target == "" || target[0] == '/' || len(target) > maxPath || strings.ContainsRune(target, 0) {
		return false
	}
	mayClimb := strings.Count(path, "/")
	for name := range strings.SplitSeq(target, "/") {
		switch name {
		case "", ".":
		case "..":
			if mayClimb--; mayClimb < 0 {
				return false
			}
		default:
			mayClimb = 0
		}
	}
	return true
}
