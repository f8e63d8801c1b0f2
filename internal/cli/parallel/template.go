// Package parallel has what "submit each" takes from GNU parallel: its placeholders, its ways
// to share items and input out among tasks, and its forms of output.
package parallel

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
)

// Task is one run of the command.
type Task struct {
	// Number counts from 1, and includes the tasks that are skipped.
	Number int
	// Values are those of its items, column by column.
	Values []string
}

// Syntax says which placeholders there are.
type Syntax struct {
	// Columns has the name that a header gave each column, or "".
	Columns []string
	// Grouped is set when a task may have several items, so that any {N} is a placeholder.
	Grouped bool
	// Repeat writes the word around a placeholder again for each value.
	Repeat bool
	// Item, if set, takes the place of {}.
	Item string
	Plus bool
	// AnyCase lets {dose} stand for the column Dose.
	AnyCase bool
	Vars    map[string]string
	CPUs    int
	// Total is the number of tasks, which must be set before a template is filled in.
	Total int

	// needsTotal is set once a template has been read that uses Total.
	needsTotal bool
}

type kind uint8

const (
	literal kind = iota
	// constant is a var or {cpus}.
	constant
	// value is one value of a task or, with no position, all of them.
	value
	number
	paddedNumber
	total
	slot
)

type token struct {
	kind kind
	// text is as it was typed.
	text string
	// position counts from 1, or from -1 at the end.
	position int
	// piece is that of a job file's placeholder, or 0 if a job file has no such placeholder.
	piece placeholder.Kind
	edit  func(string) string
	// skips reports the values of a task that is not to run.
	skips func([]string) bool
}

// Template is a text cut at its placeholders.
type Template struct {
	syntax *Syntax
	tokens []token
}

var perlExpression = lazy.Regexp(`(?s)(?:^|[^$])(\{=.*?=\})`)

// Parse leaves all other braces as they are, and those after a dollar sign, which belong to the shell.
func (s *Syntax) Parse(text string) (t Template, err error) {
	if match := perlExpression().FindStringSubmatch(text); match != nil {
		return t, fmt.Errorf("{= =} is not supported, since it runs Perl on the items: %.80s\n"+
			"  --plus has {/OLD/NEW}, {%%SUFFIX} and {#PREFIX}; or let bash do it, as in: v={}; echo \"${v/OLD/NEW}\"", match[1])
	}
	t.syntax = s
	start := 0
	for i := 0; i < len(text); i++ {
		if i > 0 && text[i-1] == '$' {
			continue
		}
		found, length, err := s.leading(text[i:])
		if err != nil {
			return t, err
		} else if length > 0 {
			t.addLiteral(text[start:i])
			if found.kind == literal {
				t.addLiteral(found.text)
			} else {
				t.tokens = append(t.tokens, found)
			}
			start, i = i+length, i+length-1
		}
	}
	t.addLiteral(text[start:])
	s.needsTotal = s.needsTotal || t.has(total, paddedNumber)
	return t, nil
}

func (t *Template) addLiteral(text string) {
	if last := len(t.tokens) - 1; last >= 0 && t.tokens[last].kind == literal {
		t.tokens[last].text += text
	} else if text != "" {
		t.tokens = append(t.tokens, token{text: text})
	}
}

// leading returns the placeholder that text starts with, and its length.
func (s *Syntax) leading(text string) (token, int, error) {
	switch {
	case s.Item != "" && strings.HasPrefix(text, s.Item):
		return token{kind: value, text: s.Item}, len(s.Item), nil
	case text[0] != '{':
		return token{}, 0, nil
	case strings.HasPrefix(text, "{{}}") && s.Item == "":
		return token{text: "{}"}, len("{{}}"), nil
	}
	end := 1 + strings.IndexAny(text[1:], "{}")
	if text[end] != '}' {
		return token{}, 0, nil
	}
	found, err := s.named(text[1:end])
	if found.text = text[:end+1]; err != nil {
		return found, 0, fmt.Errorf("%s %w", found.text, err)
	}
	// As in GNU parallel, -I does away with {1} as it does with {}.
	if found.kind == literal || s.Item != "" && found.piece == placeholder.Item {
		return token{}, 0, nil
	}
	return found, end + 1, nil
}

var pieces = []placeholder.Kind{placeholder.Item, placeholder.Folder, placeholder.BaseNoExt, placeholder.Base, placeholder.NoExt}

func pieceOf(piece placeholder.Kind, text string) string {
	return placeholder.Part{Kind: piece}.Value(placeholder.Values{Item: text})
}

// named reads what stands between two braces. It gives a literal for what is no placeholder.
func (s *Syntax) named(name string) (token, error) {
	if name == "#" {
		return token{kind: number}, nil
	}
	for _, piece := range pieces {
		if whole, cut := strings.CutSuffix(name, piece.Suffix()); cut {
			if position, found := s.position(whole); found {
				return token{kind: value, position: position, piece: piece, edit: func(v string) string { return pieceOf(piece, v) }}, nil
			}
			if text, found := s.Vars[whole]; found {
				return token{kind: constant, edit: func(string) string { return pieceOf(piece, text) }}, nil
			}
		}
	}
	switch {
	case name == "cpus":
		return token{kind: constant, edit: func(string) string { return strconv.Itoa(max(s.CPUs, 1)) }}, nil
	case name == "%":
		return token{kind: slot}, nil
	case s.Plus:
		return s.plus(name)
	}
	return token{}, nil
}

// position finds a column by its number, its number from the end, or its name. The empty name is that of all values.
func (s *Syntax) position(name string) (position int, found bool) {
	if name == "" {
		return 0, true
	}
	if n, err := strconv.Atoi(name); err == nil && n != 0 && strconv.Itoa(n) == name && (s.Grouped || max(n, -n) <= len(s.Columns)) {
		return n, true
	}
	at := slices.Index(s.Columns, name)
	if _, isVar := s.Vars[name]; at < 0 && s.AnyCase && !isVar && name != "cpus" {
		at = placeholder.InAnyCase(s.Columns, name)
	}
	return at + 1, at >= 0
}

func (t Template) has(kinds ...kind) bool {
	return slices.ContainsFunc(t.tokens, func(k token) bool { return slices.Contains(kinds, k.kind) })
}

// Varies reports whether the template differs between tasks. A command that does not gets the items as its last arguments.
func (t Template) Varies() bool { return t.has(value, number, paddedNumber, total, slot) }

var errSlotOutside = errors.New("{%} is known only when a task starts, so it works only in the command")

// ParseText is [Syntax.Parse] for what is not the command.
func (s *Syntax) ParseText(text string) (Template, error) {
	t, err := s.Parse(text)
	if err == nil && t.has(slot) {
		err = fmt.Errorf("%w, and not in %q", errSlotOutside, text)
	}
	return t, err
}

// values are what a token stands for in a task.
func (s *Syntax) values(k token, task Task) []string {
	switch k.kind {
	case literal:
		return []string{k.text}
	case constant:
		return []string{k.edit("")}
	case number:
		return []string{strconv.Itoa(task.Number)}
	case paddedNumber:
		return []string{fmt.Sprintf("%0*d", len(strconv.Itoa(s.Total)), task.Number)}
	case total:
		return []string{strconv.Itoa(s.Total)}
	case slot:
		return []string{slotMark}
	}
	values := task.Values
	if at := k.position; max(at, -at) > len(values) {
		return nil
	} else if at > 0 {
		values = values[at-1 : at]
	} else if at < 0 {
		values = values[len(values)+at:][:1]
	}
	if k.edit == nil {
		return values
	}
	edited := make([]string, len(values))
	for i, v := range values {
		edited[i] = k.edit(v)
	}
	return edited
}

// slotMark stands for {%} among words that are yet to be quoted. No value has it.
const slotMark = "\x00"

// words fills the template in as one word. Each further value of a placeholder starts another.
func (t Template) words(task Task) []string {
	words, filled := []string{""}, len(t.tokens) == 0
	for _, group := range t.groups() {
		lists, copies := make([][]string, len(group)), 0
		for i, k := range group {
			lists[i] = t.syntax.values(k, task)
			copies = max(copies, len(lists[i]))
		}
		for i := range copies {
			if filled = true; i > 0 {
				words = append(words, "")
			}
			for _, list := range lists {
				if len(list) > 0 {
					words[len(words)-1] += list[i%len(list)]
				}
			}
		}
	}
	if !filled {
		return nil
	}
	return words
}

var blankOrWord = lazy.Regexp(`[ \t]+|[^ \t]+`)

// groups are the runs of tokens that repeat together.
func (t Template) groups() (groups [][]token) {
	if len(t.tokens) == 0 || !t.syntax.Repeat {
		return slices.Collect(slices.Chunk(t.tokens, 1))
	}
	groups = [][]token{nil}
	for _, k := range t.tokens {
		if k.kind != literal {
			groups[len(groups)-1] = append(groups[len(groups)-1], k)
			continue
		}
		for _, text := range blankOrWord().FindAllString(k.text, -1) {
			if strings.Trim(text, " \t") == "" {
				groups = append(groups, []token{{text: text}}, nil)
			} else {
				groups[len(groups)-1] = append(groups[len(groups)-1], token{text: text})
			}
		}
	}
	return groups
}

// Fill puts each value in as it is.
func (t Template) Fill(task Task) string { return strings.Join(t.words(task), " ") }

// isPlain reports whether a job file could say the same.
func (t Template) isPlain() bool {
	return !t.has(paddedNumber, total, slot) && !slices.ContainsFunc(t.tokens, func(k token) bool { return k.kind == value && k.piece == 0 })
}

var escapeBraces = strings.NewReplacer("${}", "${}", "{}", "{{}}")

// respell writes a plain template for a step whose columns are named by their
// numbers. There, {} would be one argument; here it is one for each column.
func (t Template) respell() string {
	columns := columnNumbers(len(t.syntax.Columns))
	if len(columns) == 1 {
		columns[0] = ""
	}
	var out strings.Builder
	for _, k := range t.tokens {
		switch k.kind {
		case literal:
			out.WriteString(escapeBraces.Replace(k.text))
		case value:
			names := t.syntax.values(token{kind: value, position: k.position}, Task{Values: columns})
			out.WriteString("{" + strings.Join(names, k.piece.Suffix()+"} {") + k.piece.Suffix() + "}")
		default:
			out.WriteString(k.text)
		}
	}
	return out.String()
}

func columnNumbers(count int) (names []string) {
	for i := range count {
		names = append(names, strconv.Itoa(i+1))
	}
	return names
}

// item is the text that stands for all values.
func (s *Syntax) item() string { return cmp.Or(s.Item, "{}") }
