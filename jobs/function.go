package jobs

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Function is something that a peer offers to run, and that a step calls by name.
type Function struct {
	Name    string  `cbor:"1,keyasint" json:"name"`
	Version string  `cbor:"2,keyasint,omitzero" json:"version,omitempty"`
	Doc     string  `cbor:"3,keyasint,omitzero" json:"doc,omitempty"`
	Params  []Param `cbor:"4,keyasint,omitempty" json:"params"`
	// Run is a bash script in which each parameter is a placeholder. It is
	// empty for a function that is written in Go.
	Run string `cbor:"5,keyasint,omitzero" json:"run,omitempty"`
	// Cost is an expression that says how run time grows, such as size(text).
	Cost string `cbor:"6,keyasint,omitzero" json:"cost,omitempty"`
	// Spawns says that a function written in Go may add steps to the job that calls it.
	Spawns bool `cbor:"7,keyasint,omitzero" json:"spawns,omitempty"`
}

// Param is one parameter of a [Function].
type Param struct {
	Name string `cbor:"1,keyasint" json:"name"`
	Mode Mode   `cbor:"2,keyasint" json:"mode"`
	Type Type   `cbor:"3,keyasint" json:"type"`
	Doc  string `cbor:"4,keyasint,omitzero" json:"doc,omitempty"`
}

// Mode says which way an argument travels.
type Mode string

// The modes of a parameter.
const (
	ModeIn    Mode = "in"
	ModeOut   Mode = "out"
	ModeInOut Mode = "inout"
)

// Reads reports whether the function needs the argument's content.
func (m Mode) Reads() bool { return m == ModeIn || m == ModeInOut }

// Writes reports whether the argument is an output.
func (m Mode) Writes() bool { return m == ModeOut || m == ModeInOut }

// Type says what an argument is.
type Type string

// The types of a parameter.
const (
	TypeFile   Type = "file"
	TypeDir    Type = "dir"
	TypeString Type = "string"
	TypeInt    Type = "int"
	TypeFloat  Type = "float"
	TypeBool   Type = "bool"
	TypeJSON   Type = "json"
)

// IsPath reports whether an argument of this type names a file or folder.
func (t Type) IsPath() bool { return t == TypeFile || t == TypeDir }

// Check returns an error unless value is the text of a value of this type.
func (t Type) Check(value string) error {
	var wanted string
	switch t {
	case TypeInt:
		if _, err := strconv.ParseInt(value, 10, 64); err != nil {
			wanted = "a whole number, such as 42"
		}
	case TypeFloat:
		number, err := strconv.ParseFloat(value, 64)
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) || strings.ContainsAny(value, "xX_") {
			wanted = "a number, such as 0.5 or 1e-3"
		}
	case TypeBool:
		if value != "true" && value != "false" {
			wanted = "true or false"
		}
	case TypeJSON:
		if !json.Valid([]byte(value)) {
			wanted = `JSON, such as [1, 2] or {"a": "b"}`
		}
	}
	if wanted != "" {
		return fmt.Errorf("%.80q is not %s", value, wanted)
	}
	return nil
}

// Digest identifies the function's interface: the names, modes and types of
// its parameters, in order. Peers whose digests are equal can serve the same call.
func (f Function) Digest() []byte {
	hash := sha256.New()
	for _, p := range f.Params {
		hash.Write(fmt.Appendf(nil, "%s\x00%s\x00%s\x00", p.Name, p.Mode, p.Type))
	}
	if f.Spawns {
		hash.Write([]byte("spawns"))
	}
	return hash.Sum(nil)
}

// Signature gives the interface on one line: upper(in text file, out result file).
func (f Function) Signature() string {
	params := make([]string, len(f.Params))
	for i, p := range f.Params {
		params[i] = fmt.Sprintf("%s %s %s", p.Mode, p.Name, p.Type)
	}
	return f.Name + "(" + strings.Join(params, ", ") + ")"
}
