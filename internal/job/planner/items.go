package planner

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/jobs"
)

// eachGlob is the glob whose matches are a step's items.
type eachGlob struct {
	pattern
	// A glob outside the job's folder begins with typed, which is placed at inside.
	typed, inside string
}

func columnNames(each *jobs.Each) (names []string) {
	switch {
	case each == nil:
	case each.Table != nil:
		names = each.Table.Columns
	default:
		for _, axis := range each.Grid {
			names = append(names, axis.Name)
		}
	}
	return names
}

// splitEach cuts an each glob, its vars filled in, into the folder that it names outright and the rest.
func splitEach(job *jobs.Job, s *jobs.Step) (base, rest string) {
	var scope placeholder.Scope
	values := placeholder.Values{CPUs: s.CPUs}
	scope.Names, values.Named = sortedVars(job)
	t := template{Template: placeholder.Compile(s.Each.Glob, scope)}
	parts := strings.SplitAfter(t.source(func(part placeholder.Part) string { return escape(part.Value(values)) }), "/")
	n := 0
	for n < len(parts)-1 && parseSegment(parts[n]).wild == "" && !strings.Contains(strings.ReplaceAll(parts[n], `\{`, ""), "{") {
		n++
	}
	return unescape(strings.Join(parts[:n], "")), strings.Join(parts[n:], "")
}

func (s *step) compileEach() error {
	if s.Each != nil && s.Each.Table != nil && s.columns == 0 {
		return s.mistake("each", "has a table with no columns", "name at least one")
	}
	if s.Each == nil || s.Each.Glob == "" {
		return nil
	}
	s.each = &eachGlob{}
	base, rest := splitEach(s.job, s.Step)
	if leaves(path.Clean(base)) {
		inside, ok := s.bundle.Placed[base]
		if !ok {
			return s.mistake("each", fmt.Sprintf("reads %q, which matches nothing: there is no folder %q", s.Each.Glob, base), "check the spelling")
		}
		s.each.typed, s.each.inside, base = base, inside, inside+"/"
	}
	var err error
	if s.each.pattern, err = parseGlob(escape(base)+rest, false); err != nil {
		return s.mistake("each", "has a glob that "+err.Error(), "put any .. before its first wildcard, and keep it simple")
	}
	return nil
}

// size is the number of the step's tasks. For an each glob, it must have been matched.
func (s *step) size() int {
	switch {
	case s.Each == nil:
		return 1
	case s.each != nil:
		return len(s.matches)
	case s.Each.Table != nil:
		return len(s.Each.Table.Rows)
	case len(s.Each.Grid) == 0:
		return len(s.Each.Values)
	}
	size := 1
	for _, axis := range s.Each.Grid {
		size *= len(axis.Values)
	}
	return size
}

// row holds the values of a grid's axes, or of a table's columns, for task i.
func (s *step) row(i int) []string {
	if s.Each.Table != nil {
		return s.Each.Table.Rows[i]
	}
	row := make([]string, s.columns)
	for at, axis := range slices.Backward(s.Each.Grid) {
		row[at], i = axis.Values[i%len(axis.Values)], i/len(axis.Values)
	}
	return row
}

// sharedValues fills in the texts that are the same for every task.
func (s *step) sharedValues() placeholder.Values {
	values := placeholder.Values{CPUs: s.CPUs, Named: s.vars}
	if s.columns > 0 {
		values.Named = append(make([]string, s.columns), s.vars...)
	}
	return values
}

// values fills in the texts of task i, counted from 0.
func (s *step) values(i int) placeholder.Values {
	values := placeholder.Values{Number: i + 1, CPUs: s.CPUs, Named: s.vars}
	switch {
	case s.Each == nil:
	case s.each != nil:
		values.Item = s.matches[i]
	case s.columns > 0:
		row := s.row(i)
		values.Named = slices.Concat(row, s.vars)
		for at, value := range row {
			values.Named[at] = s.asPlaced(value)
		}
		values.Item = strings.Join(values.Named[:len(row)], " ")
	default:
		values.Item = s.asPlaced(s.Each.Values[i])
	}
	return values
}

// asPlaced names in the task's folder the file that a value names, if that is sent.
func (s *step) asPlaced(value string) string {
	if inside, ok := s.bundle.Placed[value]; ok && s.Each.SendFiles && len(s.Each.Spelled) == 0 {
		return nameInside(value, inside)
	}
	return value
}

// itemPaths are the files and folders that task i reads because its item names them.
func (s *step) itemPaths(i int) (paths []string) {
	var values []string
	switch {
	case s.each != nil:
		return s.matches[i : i+1]
	case !s.sendsFiles():
	case s.spelled(i) != nil:
		values = s.spelled(i).Files
	case s.columns > 0:
		values = s.row(i)
	default:
		values = s.Each.Values[i : i+1]
	}
	seen := map[string]bool{}
	for _, value := range values {
		if inside, ok := s.bundle.Placed[value]; ok && !seen[inside] {
			paths, seen[inside] = append(paths, inside), true
		}
	}
	return paths
}

func (s *step) usesNumber() bool {
	texts := slices.Concat([]string{s.Run, s.Wasm}, s.Argv, s.Args, s.Out, slices.Collect(maps.Values(s.With)), slices.Collect(maps.Values(s.Env)))
	for _, in := range s.In {
		texts = append(texts, in.Path)
	}
	return slices.ContainsFunc(texts, func(text string) bool {
		return slices.ContainsFunc(placeholder.Compile(text, s.scope).Parts, func(p placeholder.Part) bool { return p.Kind == placeholder.Number })
	})
}

func (s *step) sendsFiles() bool {
	return s.Each != nil && s.Each.SendFiles && (len(s.Each.Values) > 0 || s.Each.Table != nil)
}

// label is the item of task i as its submitter knows it.
func (s *step) label(i int) string {
	switch {
	case s.Each == nil:
		return ""
	case s.spelled(i) != nil:
		return s.spelled(i).Item
	case s.each != nil && s.each.typed != "":
		return s.each.typed + strings.TrimPrefix(s.matches[i], below(s.each.inside))
	case s.each != nil:
		return s.matches[i]
	case s.columns == 0:
		return s.Each.Values[i]
	}
	words := slices.Clone(s.row(i))
	for at, name := range s.scope.Names[:s.columns] {
		if name != strconv.Itoa(at+1) {
			words[at] = name + "=" + words[at]
		}
	}
	return strings.Join(words, " ")
}
