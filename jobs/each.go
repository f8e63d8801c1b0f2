package jobs

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/units"
	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
)

// count is the number of tasks, or one more than [MaxTasks] if it is larger.
// A glob counts as one, since its matches are not known yet.
func (e *Each) count() int {
	switch {
	case e == nil || e.Glob != "":
		return 1
	case e.Table != nil:
		return len(e.Table.Rows)
	case len(e.Grid) > 0:
		product := int64(1)
		for _, axis := range e.Grid {
			product = min(product*int64(len(axis.Values)), MaxTasks+1)
		}
		return int(product)
	default:
		return len(e.Values)
	}
}

// longest is the length of the longest item that is known, its columns joined.
func (e *Each) longest() (length int) {
	if e == nil {
		return 0
	}
	longestOf := func(values []string) (length int) {
		for _, value := range values {
			length = max(length, len(value))
		}
		return length
	}
	for _, axis := range e.Grid {
		length += longestOf(axis.Values)
	}
	if e.Table != nil {
		for _, row := range e.Table.Rows {
			length = max(length, len(strings.Join(row, " ")))
		}
	}
	return max(length, longestOf(e.Values))
}

// names lists the placeholders that a grid or table brings.
func (e *Each) names() []string {
	if e == nil {
		return nil
	}
	var names []string
	for _, axis := range e.Grid {
		names = append(names, axis.Name)
	}
	if e.Table != nil {
		names = append(names, e.Table.Columns...)
	}
	return names
}

func (r *jobReader) each(n *yamlfile.Node) *Each {
	const forms = `give a glob, a list, a range such as 1..10, {grid: {NAME: VALUES}} or {table: FILE}`
	switch {
	case n.Kind == yamlfile.List:
		return &Each{Values: r.texts(n, "each")}
	case n.Kind == yamlfile.Mapping && !n.LooksLikePlaceholder():
		fields := r.fields(n, "each", "grid", "table")
		if len(fields) != 1 {
			r.Fail(n.At, "each takes either a grid or a table", forms)
			return nil
		}
		if fields[0].Key == "grid" {
			return r.grid(fields[0].Value)
		}
		return &Each{Table: r.table(fields[0].Value)}
	case unset(n) || r.Text(n, "each") == "":
		r.Fail(n.At, "each is empty", forms)
		return nil
	}
	if text := r.fillVars(n); !strings.Contains(text, ",") || !r.namesFile(text) {
		if values, ok := r.rangeOf(n.At, text); ok {
			return &Each{Values: values}
		}
	}
	return &Each{Glob: n.Text}
}

// namesFile reports a path that is in the job's folder, or that an earlier step writes under this very name.
func (r *jobReader) namesFile(path string) bool {
	if r.job.Dir != "" {
		if _, err := os.Lstat(filepath.Join(r.job.Dir, path)); err == nil {
			return true
		}
	}
	return slices.ContainsFunc(r.job.Steps, func(step Step) bool { return slices.Contains(step.Out, path) })
}

func (r *jobReader) rangeOf(at Position, text string) ([]string, bool) {
	values, isRange, err := units.ParseRange(text, MaxTasks)
	r.failWith(at, "each", err)
	return values, isRange
}

func (r *jobReader) grid(n *yamlfile.Node) *Each {
	if len(n.Fields) == 0 {
		r.Fail(n.At, "a grid needs names with values", "write it like grid: {rate: [0.1, 0.2], seed: 1..10}")
	}
	r.check(n.At, checkNameCount("columns or grid keys", len(n.Fields)))
	each := &Each{}
	for _, f := range r.axes(n) {
		values, isRange := r.rangeOf(f.Value.At, r.fillVars(f.Value))
		if !isRange {
			values = r.texts(r.withVars(f.Value), f.Key)
		}
		if len(values) == 0 {
			r.Fail(f.At, "the grid has no values for "+f.Key, "give it a list or a range, or remove it")
		}
		each.Grid = append(each.Grid, Axis{Name: f.Key, Values: values})
		if each.count() > MaxTasks {
			r.check(f.At, tooManyTasks())
		}
		if r.Err != nil {
			break
		}
	}
	return each
}

// axes puts together a list of ranges that YAML cut at its commas: it reads
// {seed: 1..3,7} as two keys, of which the second has no value.
func (r *jobReader) axes(grid *yamlfile.Node) (axes []yamlfile.Field) {
	for rest := grid.Fields; len(rest) > 0; {
		axis, parts := rest[0], []string{rest[0].Value.Text}
		for rest = rest[1:]; grid.Braced && len(rest) > 0 && rest[0].Value.Kind == yamlfile.Blank && yamlfile.Numeric(rest[0].Key); rest = rest[1:] {
			parts = append(parts, rest[0].Key)
		}
		if len(parts) > 1 {
			joined := &yamlfile.Node{Kind: yamlfile.Scalar, At: axis.Value.At, Text: strings.Join(parts, ",")}
			if _, isRange, _ := units.ParseRange(r.fillVars(joined), 0); !isRange {
				r.Fail(joined.At, "the values of "+axis.Key+" are neither a range nor a list", "put them in brackets: [1, 2, 3]")
			}
			axis.Value = joined
		}
		axes = append(axes, axis)
	}
	return axes
}

func (r *jobReader) table(n *yamlfile.Node) *Table {
	if r.job.Dir == "" {
		r.Fail(n.At, "this job has no folder to read a table from", "write its items as a list or a grid")
		return nil
	}
	path := filepath.FromSlash(r.Text(r.withVars(n), "table"))
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(r.file), path)
	}
	if table, ok := r.tables[path]; ok || r.Err != nil {
		return table
	}
	text, err := yamlfile.ReadText(path, maxTableSize)
	if unread, ok := errors.AsType[*yamlfile.Error](err); ok && unread.At.Line == 0 {
		r.Fail(n.At, "the table "+path+": "+unread.Message, "a table is read from the job file's folder before any step runs; "+unread.Remedy)
		return nil
	}
	if r.Err = err; err == nil {
		r.tables[path], r.Err = parseTable(path, text)
	}
	return r.tables[path]
}
