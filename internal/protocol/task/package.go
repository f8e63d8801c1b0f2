package task

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/blocks"
)

// MaxPackages bounds the software of one step, its image included.
const MaxPackages = 32

// Package names software or an image that travels with a job. The package software has its format.
type Package struct {
	// Folder has no path.
	Folder blocks.Entry `cbor:"1,keyasint"`
	// Identity is what the task key holds. It leaves out times and Python's
	// bytecode, so only Folder may name what is shared between submitters.
	Identity cid.Cid `cbor:"2,keyasint"`
	Image    bool    `cbor:"3,keyasint,omitzero"`
	// Name is how the submitter wrote it, for messages.
	Name     string   `cbor:"4,keyasint,omitzero"`
	Platform Platform `cbor:"5,keyasint,omitzero"`
	// Digest is the one that an image had where it came from, for messages.
	Digest string `cbor:"6,keyasint,omitzero"`
}

// Platform is what a package needs of a peer. An empty field asks for nothing.
type Platform struct {
	// OS and Arch are as Go names them.
	OS   string `cbor:"1,keyasint,omitzero"`
	Arch string `cbor:"2,keyasint,omitzero"`
	// Libc is [Glibc] or [Musl], and LibcVersion the least that will do, such as "2.28".
	Libc        string `cbor:"3,keyasint,omitzero"`
	LibcVersion string `cbor:"4,keyasint,omitzero"`
}

// The C libraries.
const (
	Glibc = "glibc"
	Musl  = "musl"
)

// OlderLibc compares versions such as 2.17. What is no version is older than any.
func OlderLibc(a, b string) bool {
	numbers := func(version string) (parts []int) {
		for part := range strings.SplitSeq(version, ".") {
			n, err := strconv.Atoi(part)
			if err != nil {
				return nil
			}
			parts = append(parts, n)
		}
		return parts
	}
	return slices.Compare(numbers(a), numbers(b)) < 0
}

// Validate checks the form of a package from another peer.
func (p Package) Validate() error {
	folder := p.Folder
	if folder.Path != "" || folder.Kind != blocks.Dir || !folder.CID.Defined() || !p.Identity.Defined() {
		return errors.New("a package lacks its folder or its identity")
	}
	if on := p.Platform; len(p.Name) > 4096 || len(p.Digest) > 256 || max(len(on.OS), len(on.Arch), len(on.Libc), len(on.LibcVersion)) > 32 {
		return fmt.Errorf("the name or platform of the package %.200q is too long", p.Name)
	}
	folder.Path = "package"
	return folder.Validate()
}
