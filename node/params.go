package node

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/jobs"
)

// File is the path of a file that a function reads or writes. For a caller it
// is on the caller's machine, and for a registered function in the task's folder.
type File string

// Dir is a [File] that is a folder.
type Dir string

// Args gives a function's arguments by name. Each is a value, a [File] or a
// [Dir], or in a [Sequence] the [Output] or [Handle] of an earlier call.
type Args map[string]any

const inputName, resultName = "input", "result"

// field is a parameter, and where a Go value holds it.
type field struct {
	jobs.Param
	// index is -1 for the value itself.
	index int
}

func (f field) in(v reflect.Value) reflect.Value {
	if f.index < 0 {
		return v
	}
	return v.Field(f.index)
}

// hasFields leaves out structs with an encoding of their own, such as time.Time.
func hasFields(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return t.Kind() == reflect.Struct && !pointer.Implements(reflect.TypeFor[json.Marshaler]()) && !pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func fieldsOf(t reflect.Type) (fields []field, err error) {
	if !hasFields(t) {
		return []field{{jobs.Param{Name: inputName, Mode: jobs.ModeIn, Type: typeOf(t)}, -1}}, nil
	}
	hidden := false
	for i := range t.NumField() {
		member := t.Field(i)
		name, mode, _ := strings.Cut(member.Tag.Get("moyai"), ",")
		switch {
		case name == "-" || member.Name == "_":
			continue
		case !member.IsExported() && member.Anonymous:
			return nil, fmt.Errorf("%s embeds %s, which would not be sent; make it an exported field, or tag it `moyai:\"-\"`", t, member.Name)
		case !member.IsExported():
			hidden = true
			continue
		}
		param := jobs.Param{Name: cmp.Or(name, strings.ToLower(member.Name)), Mode: cmp.Or(jobs.Mode(mode), jobs.ModeIn), Type: typeOf(member.Type)}
		if param.Mode != jobs.ModeIn && !param.Type.IsPath() {
			return nil, fmt.Errorf("the field %s has a mode, which only a node.File or node.Dir may; return a value instead", member.Name)
		}
		fields = append(fields, field{param, i})
	}
	if hidden && len(fields) == 0 {
		return nil, fmt.Errorf("%s has no exported field, so nothing of it would be sent; start its fields' names with capitals", t)
	}
	return fields, nil
}

func typeOf(t reflect.Type) jobs.Type {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[File]():
		return jobs.TypeFile
	case t == reflect.TypeFor[Dir]():
		return jobs.TypeDir
	case kind == reflect.String:
		return jobs.TypeString
	case reflect.PointerTo(t).NumMethod() > 0: // it may have an encoding of its own
	case kind == reflect.Bool:
		return jobs.TypeBool
	case kind >= reflect.Int && kind <= reflect.Uint32 && kind != reflect.Uint:
		return jobs.TypeInt
	case kind == reflect.Float32, kind == reflect.Float64:
		return jobs.TypeFloat
	}
	return jobs.TypeJSON
}

// encode spells numbers and booleans as JSON does, which is also their text.
func encode(v reflect.Value, kind jobs.Type) (string, error) {
	if kind == jobs.TypeString {
		if v.Kind() != reflect.String {
			return "", fmt.Errorf("a value of type %s is not a string", v.Type())
		}
		return v.String(), nil
	}
	// JSON finds a method on a pointer, such as that of big.Int, only where it can take the address.
	addressable := reflect.New(v.Type())
	addressable.Elem().Set(v)
	data, err := json.Marshal(addressable.Interface())
	if err != nil || kind == jobs.TypeJSON {
		return string(data), err
	}
	return string(data), kind.Check(string(data))
}

func decode(text string, kind jobs.Type, into reflect.Value) error {
	switch {
	case kind != jobs.TypeJSON && into.Kind() == reflect.String:
		into.SetString(text)
		return nil
	case kind == jobs.TypeString:
		quoted, _ := json.Marshal(text) // a string always can be
		text = string(quoted)
	case kind == jobs.TypeInt: // JSON takes neither 007 nor +7
		number, _ := strconv.ParseInt(text, 10, 64) // it has been checked
		text = strconv.FormatInt(number, 10)
	case kind == jobs.TypeFloat:
		number, _ := strconv.ParseFloat(text, 64)
		text = strconv.FormatFloat(number, 'f', -1, 64)
	}
	return json.Unmarshal([]byte(text), into.Addr().Interface())
}

// argsOf spreads what a caller gives over a function's parameters.
func argsOf(in any, f jobs.Function) (Args, error) {
	if args, named := in.(Args); named || in == nil {
		return args, nil
	}
	v := reflect.ValueOf(in)
	var reads []string
	for _, param := range f.Params {
		if param.Mode.Reads() {
			reads = append(reads, param.Name)
		}
	}
	if len(reads) == 1 && (!hasFields(v.Type()) || reads[0] == inputName && !hasField(v.Type(), inputName)) {
		return Args{reads[0]: in}, nil
	}
	fields, err := fieldsOf(v.Type())
	args := Args{}
	for _, field := range fields {
		if args[field.Name] = field.in(v).Interface(); args[field.Name] == nil {
			args[field.Name] = json.RawMessage("null") // and not an argument that is missing
		}
	}
	return args, err
}

func hasField(t reflect.Type, name string) bool {
	fields, _ := fieldsOf(t) // the caller finds any error itself
	return slices.ContainsFunc(fields, func(f field) bool { return f.Name == name })
}
