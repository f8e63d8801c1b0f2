package planner

import (
	"errors"
	"fmt"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/jobs"
)

// template is a path or glob as a step declares it.
type template struct {
	placeholder.Template
	text    string
	key     string    // where it stands in the step, for [jobs.Origin.At]
	writes  bool      // it is an output
	wild    bool      // its own text is a glob; a value never makes it one
	perItem bool      // it differs from task to task
	kind    jobs.Type // what a function's parameter says it is, if anything
	fixed   pattern   // all that it can be, unless perItem
}

// declare compiles a path. With globs, its text may hold wildcards.
func (s *step) declare(t template, globs bool) (*template, error) {
	t.Template = placeholder.Compile(t.text, s.scope)
	t.perItem = s.varies(t.Template)
	if globs {
		parsed, err := parseGlob(t.source(func(placeholder.Part) string { return "x" }), false)
		t.wild = err != nil || parsed.glob != nil
	}
	var err error
	if !t.perItem {
		t.fixed, err = s.parse(&t, s.sharedValues())
	}
	return &t, err
}

// source spells the template as a glob, given glob syntax for each placeholder.
func (t *template) source(value func(placeholder.Part) string) string {
	var source strings.Builder
	for _, part := range t.Parts {
		if part.Kind == placeholder.Literal {
			source.WriteString(strings.ReplaceAll(part.Text, `\`, `\\`))
		} else {
			source.WriteString(value(part))
		}
	}
	return source.String()
}

// fill gives the path or glob that a template is for one task.
func (s *step) fill(t *template, values placeholder.Values) (pattern, error) {
	if !t.perItem {
		return t.fixed, nil
	}
	return s.parse(t, values)
}

func (s *step) parse(t *template, values placeholder.Values) (filled pattern, err error) {
	if t.wild {
		// What a task writes is collected by its executor, dot files included.
		filled, err = parseGlob(t.source(func(part placeholder.Part) string { return escape(part.Value(values)) }), t.writes)
	} else {
		filled, err = parsePath(t.Fill(values))
	}
	switch {
	case errors.Is(err, errLeaves):
		return filled, s.mistake(t.key, fmt.Sprintf("%s %q, which %v", t.verb(), t.Fill(values), err),
			"use a relative path that stays inside it; a symlink there may point to an input that lies elsewhere")
	case err != nil:
		return filled, s.mistake(t.key, fmt.Sprintf("%s %q, which %v", t.verb(), t.Fill(values), err),
			fmt.Sprintf("check what %q becomes", t.text))
	case t.writes && filled.text == root:
		return filled, s.mistake(t.key, "writes the job's folder itself, which its result would replace",
			`name the files that it writes, or a folder of their own such as "out"`)
	}
	return filled, nil
}

func (t *template) verb() string {
	if t.writes {
		return "writes"
	}
	return "reads"
}
