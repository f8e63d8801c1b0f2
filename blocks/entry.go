package blocks

import "github.com/ipfs/go-cid"

// Kind says what an [Entry] is.
type Kind uint8

// The values are stored in manifests and never change.
const (
	File Kind = iota
	Dir
	Symlink
)

// Entry names content and says where it goes.
type Entry struct {
	// Path is relative, clean and separated by slashes.
	Path string `cbor:"1,keyasint,omitzero"`
	Kind Kind   `cbor:"2,keyasint,omitzero"`
	Exec bool   `cbor:"3,keyasint,omitzero"`
	// CID is a file's UnixFS root, or that of a folder's manifest. It is
	// undefined for a symlink and for a folder that stands only for itself,
	// as folders inside a manifest do.
	CID cid.Cid `cbor:"4,keyasint,omitzero"`
	// Size is a file's length, or the sum of the lengths of a folder's files.
	Size int64 `cbor:"5,keyasint,omitzero"`
	// Target is where a symlink points.
	Target string `cbor:"6,keyasint,omitzero"`
}
