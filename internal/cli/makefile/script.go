package makefile

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// script is what can be told of a line without running it. Its words are expanded as far as that goes.
type script struct {
	calls []call
	// reads, writes and appends are the files that it redirects, from the line's own folder.
	reads, writes, appends []string
	// variables are those that it takes from its environment, and HOME if it has a ~.
	variables []string
	// globbed are the matches of its globs, from the line's own folder.
	globbed []string
	// lost is true if it changes to a folder that is not known.
	lost bool
}

// call is a simple command.
type call struct {
	words []string
	// dirs are the folders that it may run in. A cd is not known to have succeeded, or to last.
	dirs []string
}

func (c call) program() string { return filepath.Base(c.words[0]) }

// reader walks a script in the order of its text.
type reader struct {
	script
	dir     string
	environ map[string]string
	// values are those that the script's own variables may have, and dirs its folders so far.
	values map[string][]string
	dirs   []string
}

// wrappers run the command that follows their options.
var wrappers = strings.Fields("env exec command time nice nohup xargs")

// readScript returns false for one that bash would not take.
func readScript(text, dir string, environ map[string]string) (script, bool) {
	r := &reader{dir: dir, environ: maps.Clone(environ), values: map[string][]string{}, dirs: []string{"."}}
	ok := r.read(text)
	return r.script, ok
}

func (r *reader) read(text string) bool {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err == nil {
		syntax.Walk(file, r.visit)
	}
	return err == nil
}

func (r *reader) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.ParamExp:
		if node.Param != nil && r.values[node.Param.Value] == nil {
			r.variables = append(r.variables, node.Param.Value)
		}
	case *syntax.ArithmExp:
		syntax.Walk(node, func(inner syntax.Node) bool {
			if name, ok := inner.(*syntax.Lit); ok && syntax.ValidName(name.Value) {
				r.variables = append(r.variables, name.Value)
			}
			return true
		})
	case *syntax.Word:
		if first, ok := node.Parts[0].(*syntax.Lit); ok && (strings.HasPrefix(first.Value, "~/") || first.Value == "~") {
			r.variables = append(r.variables, "HOME")
		}
	case *syntax.WordIter:
		items := r.expand(node.Items...)
		r.values[node.Name.Value] = append(items, "")
		r.calls = append(r.calls, call{append([]string{"for"}, items...), r.dirs})
	case *syntax.TestClause:
		syntax.Walk(node, func(inner syntax.Node) bool {
			if word, ok := inner.(*syntax.Word); ok {
				r.calls = append(r.calls, call{append([]string{"test"}, r.expand(word)...), r.dirs})
			}
			return true
		})
	case *syntax.Assign:
		if node.Name == nil || node.Value == nil {
			break
		}
		syntax.Walk(node.Value, r.visit)
		values := r.expand(node.Value)
		r.values[node.Name.Value] = []string{strings.Join(values, " ")}
		r.calls = append(r.calls, call{append([]string{"set"}, values...), r.dirs})
		return false
	case *syntax.Redirect:
		r.redirect(node)
	case *syntax.CallExpr:
		r.call(r.expand(node.Args...), node.Args)
	}
	return true
}

func (r *reader) redirect(node *syntax.Redirect) {
	list := &r.writes
	switch node.Op {
	case syntax.RdrIn, syntax.RdrInOut:
		list = &r.reads
	case syntax.AppOut, syntax.AppAll:
		list = &r.appends
	case syntax.RdrOut, syntax.RdrAll, syntax.RdrClob:
	default:
		return
	}
	for _, name := range r.expand(node.Word) {
		for _, dir := range r.dirs {
			*list = append(*list, filepath.Clean(from(dir, name)))
		}
	}
}

func (r *reader) call(words []string, written []*syntax.Word) {
	if len(words) == 0 {
		return
	}
	c := call{words, r.dirs}
	r.calls = append(r.calls, c)
	switch program := c.program(); {
	case program == "cd" || program == "pushd":
		const mostDirs = 64
		known := len(r.dirs)
		for _, dir := range r.dirs[:known] {
			for _, word := range words[1:] {
				if next := filepath.Clean(from(dir, word)); !slices.Contains(r.dirs, next) && !strings.HasPrefix(word, "-") {
					r.dirs = append(slices.Clip(r.dirs), next)
				}
			}
		}
		if len(words) == 1 || len(r.dirs) > mostDirs || slices.ContainsFunc(written, runsCommand) {
			r.lost, r.dirs = true, r.dirs[:known]
		}
	case (program == "sh" || program == "bash") && len(words) > 2 && strings.HasPrefix(words[1], "-") && strings.HasSuffix(words[1], "c"):
		r.read(words[2])
	case slices.Contains(wrappers, program):
		if at := slices.IndexFunc(words[1:], func(word string) bool { return !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") }); at >= 0 {
			r.call(words[1+at:], nil)
		}
	}
}

func runsCommand(word *syntax.Word) (found bool) {
	syntax.Walk(word, func(node syntax.Node) bool {
		_, is := node.(*syntax.CmdSubst)
		found = found || is
		return !found
	})
	return found
}

// expand gives all that some words may turn into: once for each value of a loop's variable, and in each folder.
func (r *reader) expand(words ...*syntax.Word) (fields []string) {
	for _, word := range words {
		loop := ""
		syntax.Walk(word, func(node syntax.Node) bool {
			if p, ok := node.(*syntax.ParamExp); ok && p.Param != nil && len(r.values[p.Param.Value]) > 1 {
				loop = p.Param.Value
			}
			return true
		})
		first := len(fields)
		for turn := range max(len(r.values[loop])-1, 1) {
			for _, dir := range r.dirs {
				known := len(fields)
				for _, field := range r.fields(word, dir, loop, turn) {
					if len(r.dirs) == 1 || !slices.Contains(fields[first:known], field) {
						fields = append(fields, field)
					}
				}
			}
		}
	}
	return fields
}

func (r *reader) fields(word *syntax.Word, dir, loop string, turn int) []string {
	globs := false
	fields, _ := expand.Fields(&expand.Config{ // what cannot be expanded names nothing
		Env: expand.FuncEnviron(func(name string) string {
			switch values := r.values[name]; {
			case name == "PWD":
				return from(r.dir, dir)
			case name == loop:
				return values[turn]
			case len(values) > 0:
				return values[0]
			}
			return r.environ[name]
		}),
		CmdSubst:  func(io.Writer, *syntax.CmdSubst) error { return nil },
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return "", nil },
		ReadDir2: func(name string) ([]os.DirEntry, error) {
			globs = true
			return os.ReadDir(name)
		},
	}, word)
	for i := 0; globs && i < len(fields); i++ {
		r.globbed = append(r.globbed, filepath.Clean(from(dir, fields[i])))
	}
	return fields
}
