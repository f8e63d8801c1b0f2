package jobs

import (
	"fmt"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/suggest"
)

// Error is a mistake in a job or a function, which its author can put right.
type Error struct {
	Position Position `cbor:"1,keyasint,omitzero" json:"position,omitzero"`
	Message  string   `cbor:"2,keyasint" json:"message"`
	// Remedy says what to do, unless Message already does.
	Remedy string `cbor:"3,keyasint,omitzero" json:"remedy,omitempty"`
}

func (e *Error) Error() string {
	text := e.Message
	if place := e.Position.String(); place != "" {
		text = place + ": " + text
	}
	if e.Remedy != "" {
		text += "\n  " + e.Remedy
	}
	return text
}

// String gives FILE:LINE:COLUMN, or as much of it as is known.
func (p Position) String() string {
	switch {
	case p.Line == 0:
		return p.File
	case p.Column == 0:
		return fmt.Sprintf("%s:%d", p.File, p.Line)
	default:
		return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
	}
}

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

// oneOf is the remedy for a word that should have been one of known.
func oneOf(word string, known []string) string {
	if meant, ok := suggest.Closest(word, known); ok {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return "use one of: " + strings.Join(known, ", ")
}
