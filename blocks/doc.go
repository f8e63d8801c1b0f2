// Package blocks stores files and folders by their content and moves them
// between peers.
//
// A [Store] holds each file once, whole, under the CID that IPFS would give
// it. A folder is a manifest, stored like any file. Whatever no [Pin] holds
// may be evicted when space is needed. An [Exchange] serves a store to other
// peers and fetches from theirs, verifying every block on arrival.
//
// docs/blocks.md describes the formats, the protocol and the limits.
package blocks

import "errors"

var (
	// ErrNoSpace reports that the disk is full, or that [Options.MaxBytes]
	// would be passed even with everything unpinned evicted.
	ErrNoSpace = errors.New("not enough space")
	// ErrNotFound reports content that the store does not hold.
	ErrNotFound = errors.New("not in the store")
	// ErrInvalid reports an entry, manifest or file that breaks the rules of this package.
	ErrInvalid = errors.New("invalid content")
)

// Limits on content.
const (
	// MaxFileSize bounds one file.
	MaxFileSize = 1 << 40
	// MaxEntries bounds the files, folders and symlinks under one folder.
	MaxEntries = 1_000_000
	// maxPath bounds a path, and a symlink's target, in bytes.
	maxPath = 4096
)
