package task

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/blocks"
	"github.com/moyai-net/moyai/internal/protocol/wire"
)

// Key identifies a task by what decides its result: command, item, software,
// inputs and outputs. It is the same in every run and for every coordinator.
type Key [32]byte

func (k Key) String() string { return hex.EncodeToString(k[:6]) }

// identity is what decides a task's result. Journals are filed under its
// digest, so its encoding never changes. The step's name and limits are left
// out: renaming a step or giving it more time repeats no work.
type identity struct {
	Item      string            `cbor:"1,keyasint,omitzero"`
	Command   Command           `cbor:"2,keyasint"`
	Env       []string          `cbor:"3,keyasint,omitempty"`
	Inputs    []blocks.Entry    `cbor:"4,keyasint,omitempty"`
	Outputs   []Output          `cbor:"5,keyasint,omitempty"`
	Function  string            `cbor:"6,keyasint"`
	Interface []byte            `cbor:"7,keyasint,omitempty"`
	Where     map[string]string `cbor:"8,keyasint,omitempty"`
	Uses      []string          `cbor:"9,keyasint,omitempty"`
	From      string            `cbor:"10,keyasint,omitzero"`
	Spawn     string            `cbor:"11,keyasint,omitzero"`
	Attached  bool              `cbor:"30,keyasint,omitzero"`
	Software  []cid.Cid         `cbor:"12,keyasint,omitempty"`
	Changes   bool              `cbor:"15,keyasint,omitzero"`
	Mirrors   string            `cbor:"18,keyasint,omitzero"`
}

// KeyOf returns the key of a task. If a job has the same task again, each
// further one has the SHA-256 of the key before it.
func KeyOf(spec Spec, need Need) Key {
	var software []cid.Cid
	for _, p := range need.Software {
		software = append(software, p.Identity)
	}
	return sha256.Sum256(wire.Marshal(identity{
		Item: spec.Item, Attached: spec.Attached, Command: spec.Command, Env: spec.Env, Inputs: Entries(spec.Inputs), Outputs: spec.Outputs,
		Function: need.Function, Interface: need.Interface, Where: need.Where, Uses: need.Uses, From: spec.From, Spawn: spec.Spawn,
		Software: software, Changes: spec.Changes, Mirrors: spec.Mirrors,
	}))
}

// Entries returns the files' entries.
func Entries(files []File) []blocks.Entry {
	entries := make([]blocks.Entry, len(files))
	for i, file := range files {
		entries[i] = file.Entry
	}
	return entries
}
