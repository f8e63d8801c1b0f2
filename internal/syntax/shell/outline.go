package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/moyai-net/moyai/internal/syntax/placeholder"
)

// Outline is what can be told of a script without running it. Its words keep their placeholders.
type Outline struct {
	// Calls has the words of each command. One that bash would expand is as it was written.
	Calls [][]string
	// Writes are the files that output is redirected to.
	Writes []string
	// Appends are the files that it adds to, and has not started afresh.
	Appends []string
	// Inherits are the variables that it reads before it sets them, and Sets all that it sets.
	Inherits, Sets []string
}

// OutlineOf gives an empty outline for a script with mistakes.
func OutlineOf(text string, scope placeholder.Scope) (o Outline) {
	o.add(text, scope)
	return o
}

func (o *Outline) add(text string, scope placeholder.Scope) {
	source, err := mark(text, scope)
	if err != nil {
		return
	}
	if file, err := source.parse(); err == nil {
		syntax.Walk(file, (&outliner{o, source, scope}).visit)
	}
}

type outliner struct {
	*Outline
	source *source
	scope  placeholder.Scope
}

func (o *outliner) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.ParamExp:
		if node.Param != nil {
			o.read(node.Param.Value)
		}
	case *syntax.ArithmExp:
		o.arithmetic(node.X)
	case *syntax.ArithmCmd:
		o.arithmetic(node.X)
	case *syntax.CStyleLoop:
		o.arithmetic(node.Init)
		o.arithmetic(node.Cond)
	case *syntax.WordIter:
		o.Sets = append(o.Sets, node.Name.Value)
	case *syntax.Assign:
		// N=${N:-1} reads before it sets.
		if node.Value != nil {
			syntax.Walk(node.Value, o.visit)
		}
		if node.Name != nil && !node.Naked {
			o.Sets = append(o.Sets, node.Name.Value)
		}
		return node.Value == nil
	case *syntax.Redirect:
		if node.Op == syntax.AppOut || node.Op == syntax.AppAll {
			o.appendTo(o.text(node.Word))
		}
		if slices.Contains([]syntax.RedirOperator{syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll}, node.Op) {
			o.Writes = append(o.Writes, o.text(node.Word))
		}
	case *syntax.CallExpr:
		for _, assign := range node.Assigns {
			syntax.Walk(assign, o.visit)
		}
		var words []string
		for _, word := range node.Args {
			syntax.Walk(word, o.visit)
			words = append(words, o.text(word))
		}
		o.call(words)
		return false
	}
	return true
}

func (o *outliner) appendTo(name string) {
	if !slices.Contains(o.Writes, name) {
		o.Appends = append(o.Appends, name)
	}
}

func (o *outliner) read(name string) {
	if syntax.ValidName(name) && !slices.Contains(o.Sets, name) && !slices.Contains(o.Inherits, name) {
		o.Inherits = append(o.Inherits, name)
	}
}

// arithmetic names variables with no dollar sign.
func (o *outliner) arithmetic(expression syntax.ArithmExpr) {
	switch e := expression.(type) {
	case *syntax.Word:
		o.read(e.Lit())
	case *syntax.ParenArithm:
		o.arithmetic(e.X)
	case *syntax.UnaryArithm:
		o.arithmetic(e.X)
	case *syntax.BinaryArithm:
		o.arithmetic(e.Y)
		if name, ok := e.X.(*syntax.Word); ok && e.Op == syntax.Assgn {
			o.Sets = append(o.Sets, name.Lit())
		}
		o.arithmetic(e.X)
	}
}

func (o *outliner) text(word *syntax.Word) string {
	text, ok := literal(word)
	if !ok {
		text = o.source.text[word.Pos().Offset():word.End().Offset()]
	}
	return o.source.unmark(text)
}

func (o *outliner) call(words []string) {
	if len(words) == 0 {
		return
	}
	o.Calls = append(o.Calls, words)
	switch args := words[1:]; path.Base(words[0]) {
	case "read", "mapfile", "readarray", "getopts", "unset":
		o.Sets = append(o.Sets, args...)
	case "tee":
		if len(args) > 0 && (args[0] == "-a" || args[0] == "--append") {
			for _, name := range args[1:] {
				o.appendTo(name)
			}
		}
	case "printenv":
		for _, name := range args {
			o.read(name)
		}
	case "env", "exec", "time", "nice", "nohup":
		for ; len(args) > 0 && strings.Contains(args[0], "="); args = args[1:] {
			name, _, _ := strings.Cut(args[0], "=")
			o.Sets = append(o.Sets, name)
		}
		o.call(args)
	case "bash", "sh":
		if len(args) > 1 && strings.HasPrefix(args[0], "-") && strings.HasSuffix(args[0], "c") {
			o.add(args[1], o.scope)
		}
	}
}
