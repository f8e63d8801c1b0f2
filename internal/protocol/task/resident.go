package task

import (
	"context"
	"io"
	"strings"

	"github.com/moyai-net/moyai/blocks"
)

// FeatureResident is the feature of a need whose tasks are calls. In place of a command they name a [Program],
// which stays for the job's later calls. That and then the call's values are its last inputs, and never become files.
const FeatureResident Feature = "resident"

// ValueFolder starts the path of a call's program, and of each of its values.
const ValueFolder = ".moyai-call/"

// Program is how to start a resident program. It travels as a value, since it may be long and is the same for all calls.
type Program struct {
	Command Command  `cbor:"1,keyasint"`
	Env     []string `cbor:"2,keyasint,omitempty"`
}

// MaxProgram bounds an encoded [Program].
const MaxProgram = 8 << 20

// The outputs of a call, in their order. It need not have a note.
const (
	CallNote   = ValueFolder + "note"
	CallResult = ValueFolder + "result"
)

// MaxNote bounds a call's note, and MaxCallValues the values that it names beside its argument.
const MaxNote, MaxCallValues = 1 << 10, 10_000

// SplitValues parts a call's inputs into the files of its program's folder, and the program with the values.
func SplitValues(inputs []File) (files, values []File) {
	at := len(inputs)
	for at > 0 && strings.HasPrefix(inputs[at-1].Entry.Path, ValueFolder) {
		at--
	}
	return inputs[:at], inputs[at:]
}

// ReadValue reads a value of a known size. Unless it is small enough to be inline, it goes into the store.
func ReadValue(ctx context.Context, store *blocks.Store, pin *blocks.Pin, r io.Reader, size int64) (File, error) {
	if size <= MaxInline {
		data := make([]byte, size)
		_, err := io.ReadFull(r, data)
		return File{Entry: blocks.Entry{CID: blocks.Sum(data), Size: size}, Data: data}, err
	}
	entry, err := store.Put(ctx, pin, io.LimitReader(r, size))
	if err == nil && entry.Size < size {
		err = io.ErrUnexpectedEOF
	}
	return File{Entry: entry}, err
}
