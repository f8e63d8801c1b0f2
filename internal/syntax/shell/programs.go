package shell

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// survey gathers the commands of a script, in the order in which they are written.
type survey struct {
	called map[string]bool
	// optional has the script's functions, and the programs that it looks for by itself.
	optional map[string]bool
	// pathChanged means that later commands may be found where we cannot look.
	pathChanged bool
	functions   []*syntax.Stmt
}

// programs errs towards too few: a missing program then fails its task, while
// one too many would keep a job from peers that can run it.
func programs(file *syntax.File) []string {
	s := survey{called: map[string]bool{}, optional: map[string]bool{}}
	syntax.Walk(file, s.visit)
	// A function may be called after a change of PATH that is written below it.
	for i := 0; i < len(s.functions); i++ { //nolint:intrange // walking one may find more
		syntax.Walk(s.functions[i], s.visit)
	}
	maps.DeleteFunc(s.called, func(name string, _ bool) bool { return s.optional[name] })
	return slices.Sorted(maps.Keys(s.called))
}

func (s *survey) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.FuncDecl:
		if node.Name != nil {
			s.optional[node.Name.Value] = true
		}
		s.functions = append(s.functions, node.Body)
		return false
	case *syntax.DeclClause:
		s.pathChanged = s.pathChanged || slices.ContainsFunc(node.Args, setsPath)
	case *syntax.CallExpr:
		if !slices.ContainsFunc(node.Assigns, setsPath) {
			s.call(words(node))
		} else if len(node.Args) == 0 {
			s.pathChanged = true
		}
	}
	return true
}

func setsPath(assign *syntax.Assign) bool {
	if assign.Name == nil && assign.Value != nil {
		// export "PATH=..." is a plain word to the parser.
		quoted, ok := assign.Value.Parts[0].(*syntax.DblQuoted)
		return ok && len(quoted.Parts) > 0 && strings.HasPrefix(leafText(quoted.Parts[0]), "PATH=")
	}
	return assign.Name != nil && assign.Name.Value == "PATH"
}

// words gives "" for a word that is known only when the script runs.
func words(call *syntax.CallExpr) []string {
	texts := make([]string, len(call.Args))
	for i, word := range call.Args {
		if text, ok := literal(word); ok && !hasMarker(text) {
			texts[i] = text
		}
	}
	return texts
}

func (s *survey) call(words []string) {
	if len(words) == 0 {
		return
	}
	program, args := words[0], words[1:]
	switch program {
	case "which", "type", "hash":
		s.lookedFor(args)
	case "command", "exec":
		if len(args) > 0 && strings.HasPrefix(args[0], "-") {
			s.lookedFor(args)
		} else {
			s.call(args)
		}
	case ".", "source", "eval", "module":
		s.pathChanged = true
	default:
		if program != "" && !s.pathChanged && !strings.Contains(program, "/") && !isBuiltin(program) {
			s.called[program] = true
		}
		// As in conda activate.
		s.pathChanged = s.pathChanged || len(args) > 0 && args[0] == "activate"
	}
}

func (s *survey) lookedFor(names []string) {
	for _, name := range names {
		s.optional[name] = true
	}
}
