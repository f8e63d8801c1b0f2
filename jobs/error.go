package jobs

import (
	"errors"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
)

// Error is a mistake in a job or a function, which its author can put right.
type Error struct {
	Position Position `cbor:"1,keyasint,omitzero" json:"position,omitzero"`
	Message  string   `cbor:"2,keyasint" json:"message"`
	// Remedy says what to do, unless Message already does.
	Remedy string `cbor:"3,keyasint,omitzero" json:"remedy,omitempty"`
}

func (e *Error) Error() string {
	return (&yamlfile.Error{At: e.Position, Message: e.Message, Remedy: e.Remedy}).Error()
}

// String gives FILE:LINE:COLUMN, or as much of it as is known.
func (p Position) String() string { return yamlfile.Place(p) }

// At returns the position of a key such as "in.0", or else of the nearest thing around it.
func (o Origin) At(key string) Position {
	for {
		if position, ok := o.Keys[key]; ok {
			return position
		}
		dot := strings.LastIndexByte(key, '.')
		if dot < 0 {
			return o.Step
		}
		key = key[:dot]
	}
}

func mistake(at Position, message, remedy string) error {
	return &Error{Position: at, Message: message, Remedy: remedy}
}

// public turns a mistake that the YAML reader found into an [*Error].
func public(err error) error {
	if found, ok := errors.AsType[*yamlfile.Error](err); ok {
		return mistake(found.At, found.Message, found.Remedy)
	}
	return err
}
