package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// surroundings is what the syntax tree says about a marker.
type surroundings struct {
	site
	inBackquotes bool
	// plainApostrophes holds in "${name:-'word'}", where single quotes quote nothing.
	plainApostrophes bool
	// refused says why no value can be put here.
	refused string
}

// locate cuts the source at its markers and works out what surrounds each.
func (s *source) locate(file *syntax.File) (texts []string, sites []site, err error) {
	found := make(map[int]surroundings, len(s.parts))
	var path []syntax.Node
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			path = path[:len(path)-1]
			return true
		}
		path = append(path, node)
		if _, markers := cut(leafText(node)); len(markers) > 0 {
			around := s.examine(path)
			for _, marker := range markers {
				found[marker] = around
			}
		}
		return true
	})

	texts, markers := cut(s.text)
	for i, marker := range markers {
		around, ok := found[marker]
		if !ok {
			around.refused = "stands where no value can be put safely"
		}
		texts[i] = around.follow(texts[i])
		around.part = s.parts[marker]
		if around.refused != "" {
			offset := 0
			for range i + 1 {
				offset += strings.Index(s.text[offset:], markerOpen) + len(markerOpen)
			}
			return nil, nil, s.errorAt(offset-len(markerOpen), around.part.Text+" "+around.refused,
				"assign it first, as in v="+around.part.Text+`, and use "$v"; or write {{}} for a literal {}`)
		}
		sites = append(sites, around.site)
	}
	return texts, sites, nil
}

func leafText(node syntax.Node) string {
	switch node := node.(type) {
	case *syntax.Lit:
		return node.Value
	case *syntax.SglQuoted:
		return node.Value
	case *syntax.Comment:
		return node.Text
	default:
		return ""
	}
}

// follow takes account of the text just before the marker, and returns that
// text as it must be written for the value to stay apart from it.
func (a *surroundings) follow(before string) string {
	if a.quoting == comment {
		return before
	}
	joined := strings.ReplaceAll(before, "\\\n", "")
	a.afterVariable = strings.HasSuffix(strings.TrimRight(joined, nameChars), "$")
	backslashes := len(before) - len(strings.TrimRight(before, `\`))
	switch {
	case a.quoting == singleQuotes && !a.nested:
	case strings.HasSuffix(joined, "$"):
		a.refused = "follows a dollar sign"
	case backslashes > 0 && a.inBackquotes, backslashes%2 == 1 && a.quoting == bare:
		a.refused = "follows a backslash"
	case backslashes%2 == 1 && a.quoting != singleQuotes:
		return before + `\`
	}
	return before
}

// examine reads the path from the root of the tree to a leaf that holds markers.
func (s *source) examine(path []syntax.Node) surroundings {
	var around surroundings
	leaf := path[len(path)-1]
	if _, ok := leaf.(*syntax.Comment); ok {
		around.quoting = comment
		return around
	}
	for i, node := range path[:len(path)-1] {
		around.enter(node, path[i+1])
	}
	if quoted, ok := leaf.(*syntax.SglQuoted); ok {
		switch {
		case around.plainApostrophes && quoted.Dollar:
			around.refused = "stands in $'...' inside double quotes"
		case around.plainApostrophes:
		case quoted.Dollar:
			around.quoting = dollarQuotes
		default:
			around.quoting = singleQuotes
		}
		return around
	}
	switch parent := path[len(path)-2].(type) {
	case *syntax.Word:
		around.unquoted = s.safeUnquoted(parent, path[len(path)-3])
	case *syntax.DblQuoted, *syntax.ExtGlob:
	default:
		around.refused = "stands in the name of a variable or function"
	}
	return around
}

// enter goes from node down to one of its children.
func (a *surroundings) enter(node, child syntax.Node) {
	restrict := func(d demand) { a.demand, a.nested, a.quoting = d, true, bare }
	switch node := node.(type) {
	case *syntax.Stmt:
		a.quoting, a.demand, a.plainApostrophes = bare, anything, false
	case *syntax.DblQuoted:
		a.quoting = doubleQuotes
	case *syntax.CmdSubst:
		if node.Backquotes {
			a.nested, a.inBackquotes = true, true
		}
	case *syntax.Redirect:
		a.enterRedirect(node, child)
	case *syntax.ArrayExpr:
		a.nested = true
	case *syntax.ParamExp:
		a.plainApostrophes = (a.plainApostrophes || a.quoting == doubleQuotes || a.quoting == hereDoc) && givesWord(node)
		switch {
		case child == node.Index:
			restrict(name)
		case node.Slice != nil:
			restrict(integer)
		default:
			restrict(a.demand)
		}
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		restrict(integer)
	case *syntax.BinaryTest:
		if slices.Contains([]syntax.BinTestOperator{syntax.TsEql, syntax.TsNeq, syntax.TsLeq, syntax.TsGeq, syntax.TsLss, syntax.TsGtr}, node.Op) {
			restrict(integer)
		}
		a.nested = a.nested || node.Op == syntax.TsReMatch
	case *syntax.UnaryTest:
		if node.Op == syntax.TsVarSet {
			restrict(name)
		}
	case *syntax.Assign:
		if child == node.Index {
			restrict(name)
		}
	case *syntax.ArrayElem:
		if child == node.Index {
			restrict(name)
		}
	case *syntax.ExtGlob:
		restrict(name)
	}
}

// givesWord tells ${name:-word} and its kin from the expansions that take a pattern.
func givesWord(expansion *syntax.ParamExp) bool {
	return expansion.Exp != nil && slices.Contains([]syntax.ParExpOperator{
		syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AlternateUnset, syntax.AlternateUnsetOrNull,
		syntax.AssignUnset, syntax.AssignUnsetOrNull,
	}, expansion.Exp.Op)
}

func (a *surroundings) enterRedirect(redirect *syntax.Redirect, child syntax.Node) {
	switch {
	case redirect.Op == syntax.DplOut || redirect.Op == syntax.DplIn:
		// Bash expands the word after >& a second time if it is not a number.
		a.demand = name
	case redirect.Op != syntax.Hdoc && redirect.Op != syntax.DashHdoc:
	case child == redirect.Word:
		a.refused = "stands in the delimiter of a here-document"
	case quotedDelimiter(redirect.Word):
		a.refused = "stands in a quoted here-document that cannot be filled in"
	default:
		a.quoting, a.nested = hereDoc, true
	}
}

// safeUnquoted returns the characters that a value in word can be made of and
// need no quotes, so that the usual command stays easy to read.
func (s *source) safeUnquoted(word *syntax.Word, parent syntax.Node) string {
	switch parent := parent.(type) {
	case *syntax.CallExpr:
		if word == parent.Args[0] {
			return "" // It could turn into a keyword or an assignment.
		}
	case *syntax.Redirect, *syntax.WordIter:
	default:
		return ""
	}
	end := min(int(word.End().Offset()), len(s.text))
	text, after := s.text[min(int(word.Pos().Offset()), end):end], s.text[end:]
	switch {
	case strings.HasPrefix(after, "<") || strings.HasPrefix(after, ">") || strings.HasPrefix(after, `\`):
		return "" // It could turn into a file descriptor.
	case strings.Contains(text, "~") || strings.Contains(text, "["):
		return ""
	case strings.Contains(text, "{"):
		return digits // Quotes would keep {1..{n}} from counting.
	default:
		return plainChars
	}
}
