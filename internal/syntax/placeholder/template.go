// Package placeholder finds the placeholders of a job file in a text, and fills them in.
package placeholder

import (
	"encoding/json"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Scope says which placeholders a text may hold, apart from {cpus}, which any text may.
type Scope struct {
	// Item allows {}, {.}, {/}, {//}, {/.}, {#} and the escape {{}}. It also
	// allows the same pieces of a name's value: {NAME.}, {NAME/} and so on.
	Item bool
	// Names are written {NAME}. Of two equal names, the first counts.
	Names []string
}

// Values are what one task puts in place of the placeholders.
type Values struct {
	Item         string
	Number, CPUs int
	// Named has a value for each of [Scope.Names].
	Named []string
}

// Kind says what a [Part] stands for.
type Kind uint8

const (
	Literal   Kind = iota // text as its author wrote it
	Fixed                 // a value that is already known, and so never glob syntax
	Item                  // {}
	NoExt                 // {.}
	Base                  // {/}
	Folder                // {//}
	BaseNoExt             // {/.}
	Number                // {#}
	CPUs                  // {cpus}
	Named                 // {NAME}
)

var suffixes = []string{"", ".", "/", "//", "/.", "#"}

// Suffix is what stands between the braces of a kind from Item to Number.
func (k Kind) Suffix() string { return suffixes[k-Item] }

// Part is a run of text or one placeholder.
type Part struct {
	Kind Kind
	// Piece is NoExt, Base, Folder or BaseNoExt if a Named part stands for that of its value.
	Piece Kind
	// Index is the place of a Named part in [Scope.Names].
	Index int
	// Text is the text itself, or the placeholder as it was written.
	Text string
}

// Template is a text cut at its placeholders.
type Template struct {
	Parts []Part
}

// Compile finds the placeholders that scope allows. All other braces stay as
// they are, and so do those after a dollar sign, which belong to the shell.
func Compile(text string, scope Scope) Template {
	var (
		parts   []Part
		literal strings.Builder
	)
	flush := func() {
		if literal.Len() > 0 {
			parts = append(parts, Part{Text: literal.String()})
			literal.Reset()
		}
	}
	for i := 0; i < len(text); {
		if text[i] == '{' && (i == 0 || text[i-1] != '$') {
			if scope.Item && strings.HasPrefix(text[i:], "{{}}") {
				literal.WriteString("{}")
				i += len("{{}}")
				continue
			}
			if part, ok := scope.leading(text[i:]); ok {
				flush()
				parts = append(parts, part)
				i += len(part.Text)
				continue
			}
		}
		literal.WriteByte(text[i])
		i++
	}
	flush()
	return Template{Parts: parts}
}

// leading returns the placeholder that text, which starts with a brace, starts with.
func (s Scope) leading(text string) (Part, bool) {
	end := 1 + strings.IndexAny(text[1:], "{}")
	if text[end] != '}' {
		return Part{}, false
	}
	name, part := text[1:end], Part{Text: text[:end+1]}
	if i := slices.Index(suffixes, name); i >= 0 {
		part.Kind = Item + Kind(i)
		return part, s.Item
	}
	if i := slices.Index(s.Names, name); i >= 0 {
		part.Kind, part.Index = Named, i
		return part, true
	}
	for _, piece := range []Kind{Folder, BaseNoExt, Base, NoExt} {
		if whole, cut := strings.CutSuffix(name, piece.Suffix()); cut && s.Item && slices.Contains(s.Names, whole) {
			part.Kind, part.Piece, part.Index = Named, piece, slices.Index(s.Names, whole)
			return part, true
		}
	}
	part.Kind = CPUs
	return part, name == "cpus"
}

// IsPlaceholder reports whether the part's value depends on [Values].
func (p Part) IsPlaceholder() bool { return p.Kind > Fixed }

// Value is the text that the part stands for.
func (p Part) Value(v Values) string {
	switch p.Kind {
	case Item:
		return v.Item
	case NoExt:
		return withoutExtension(v.Item)
	case Base:
		return base(v.Item)
	case Folder:
		return folder(v.Item)
	case BaseNoExt:
		return withoutExtension(base(v.Item))
	case Number:
		return strconv.Itoa(v.Number)
	case CPUs:
		return strconv.Itoa(max(v.CPUs, 1))
	case Named:
		if p.Piece != Literal {
			return Part{Kind: p.Piece}.Value(Values{Item: v.Named[p.Index]})
		}
		return v.Named[p.Index]
	default:
		return p.Text
	}
}

func base(item string) string {
	if item == "" {
		return ""
	}
	return path.Base(item)
}

// folder is dirname(1). Unlike [path.Dir] it cleans nothing, so a URL survives.
func folder(item string) string {
	parent, _ := path.Split(strings.TrimRight(item, "/"))
	switch trimmed := strings.TrimRight(parent, "/"); {
	case trimmed != "":
		return trimmed
	case strings.HasPrefix(item, "/"):
		return "/"
	default:
		return "."
	}
}

// withoutExtension leaves a name such as .bashrc whole.
func withoutExtension(item string) string {
	_, name := path.Split(item)
	return strings.TrimSuffix(item, path.Ext(strings.TrimLeft(name, ".")))
}

// HasPlaceholder reports whether anything is left to fill in.
func (t Template) HasPlaceholder() bool {
	return slices.ContainsFunc(t.Parts, Part.IsPlaceholder)
}

// UsesItem reports whether the template holds the item, a piece of it, or its number.
func (t Template) UsesItem() bool {
	return slices.ContainsFunc(t.Parts, func(p Part) bool { return Item <= p.Kind && p.Kind <= Number })
}

// Fill puts each value in as it is.
func (t Template) Fill(v Values) string {
	if len(t.Parts) == 1 {
		return t.Parts[0].Value(v)
	}
	var text strings.Builder
	for _, part := range t.Parts {
		text.WriteString(part.Value(v))
	}
	return text.String()
}

// FillJSON fills in a JSON text, and escapes the values that stand inside its strings.
func (t Template) FillJSON(v Values) string {
	var (
		text     strings.Builder
		inString bool
	)
	for _, part := range t.Parts {
		value := part.Value(v)
		if part.Kind == Literal {
			for i := 0; i < len(value); i++ {
				switch value[i] {
				case '\\':
					i++
				case '"':
					inString = !inString
				}
			}
		} else if inString {
			quoted, _ := json.Marshal(value) // A string always encodes.
			value = string(quoted[1 : len(quoted)-1])
		}
		text.WriteString(value)
	}
	return text.String()
}

// Verbatim returns a text that is filled in as exactly the value of a variable. A
// value with braces could be taken for placeholders, so it becomes one of vars.
func Verbatim(variable, value string, vars *map[string]string) string {
	if !strings.Contains(value, "{") {
		return value
	}
	if *vars == nil {
		*vars = map[string]string{}
	}
	(*vars)["env."+variable] = value
	return "{env." + variable + "}"
}
