package main

import (
	"context"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/cli/terminal"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/textfile"
	"github.com/moyai-net/moyai/jobs"
)

const (
	// maxItemBytes bounds what is read from a source that never ends.
	maxItemBytes = 256 << 20
	maxValues    = 10_000_000
)

// items has a row for each task, with a value for each column.
type items struct {
	// names has the name that a header gave each column, or "".
	names []string
	rows  [][]string
}

func tooManyItems() error {
	return session.Usage("too many items: a job takes up to %s, with %s in %s\n  give each task several, or split the list",
		terminal.Count(jobs.MaxTasks, "item"), terminal.Count(maxValues, "value"), terminal.Bytes(maxItemBytes))
}

// readItems gives every combination of the sources' items. The last source changes fastest.
func (o *eachOptions) readItems(ctx context.Context, sources []source) (items, error) {
	if len(sources) == 0 {
		sources = []source{{file: "-"}}
	}
	var groups []items
	for _, from := range sources {
		lines, err := o.readLines(ctx, from)
		if err != nil {
			return items{}, err
		}
		next, err := o.splitColumns(lines)
		if err != nil {
			return items{}, err
		}
		if len(next.rows) == 0 && len(sources) > 1 {
			next.rows = [][]string{make([]string, len(next.names))} // as GNU parallel has it
		}
		if last := len(groups) - 1; from.linked && last >= 0 {
			groups[last] = groups[last].beside(next)
		} else {
			groups = append(groups, next)
		}
	}
	all := groups[0]
	for _, next := range groups[1:] {
		if count := int64(len(all.rows)) * int64(len(next.rows)); count > jobs.MaxTasks || count*int64(len(all.names)+len(next.names)) > maxValues {
			return items{}, tooManyItems()
		}
		all = all.times(next)
	}
	return all, nil
}

func (a items) beside(b items) items {
	both := items{names: slices.Concat(a.names, b.names)}
	for i := range min(len(a.rows), len(b.rows)) {
		both.rows = append(both.rows, slices.Concat(a.rows[i], b.rows[i]))
	}
	return both
}

func (a items) times(b items) items {
	both := items{names: slices.Concat(a.names, b.names)}
	for _, left := range a.rows {
		for _, right := range b.rows {
			both.rows = append(both.rows, slices.Concat(left, right))
		}
	}
	return both
}

func (o *eachOptions) readLines(ctx context.Context, from source) ([]string, error) {
	if from.file == "" {
		return from.items, nil
	}
	file := os.Stdin
	if from.file != "-" {
		var err error
		if file, err = os.Open(from.file); err != nil {
			return nil, session.Usage("cannot read the items: %w", err)
		}
		defer file.Close()
	}
	if terminal.IsTerminal(file) {
		o.env.Say("type an item a line, then Ctrl-D; or give the items after :::")
	}
	data, err := io.ReadAll(io.LimitReader(session.Interruptible(ctx, file), maxItemBytes+1))
	if err != nil {
		return nil, session.Usage("cannot read the items: %w", err)
	}
	if len(data) > maxItemBytes {
		return nil, tooManyItems()
	}
	text, end := string(data), "\x00"
	if !o.null {
		// File names need not be UTF-8.
		if text, end = textfile.Normalize(data), "\n"; strings.Contains(text, "\x00") {
			return nil, session.Usage("the items hold a NUL byte\n  if NULs separate them, as from find -print0, give -0; if they are UTF-16, save them as UTF-8")
		}
	}
	switch {
	case text == "":
		return nil, nil
	case strings.Count(text, end) > jobs.MaxTasks+o.header:
		return nil, tooManyItems()
	}
	return strings.Split(strings.TrimSuffix(text, end), end), nil
}

// splitColumns drops the blank rows of a table, and gives a row that is shorter than the others empty values.
func (o *eachOptions) splitColumns(lines []string) (items, error) {
	separator := o.colsep
	if separator == nil && o.header > 0 {
		separator = regexp.MustCompile("\t")
	}
	rows, width := make([][]string, len(lines)), 1
	for i, line := range lines {
		if rows[i] = lines[i : i+1]; separator != nil {
			rows[i] = separator.Split(line, maxValues/len(lines)+1)
			for at, value := range rows[i] {
				rows[i][at] = strings.TrimSpace(value)
			}
		}
		if width = max(width, len(rows[i])); width*len(lines) > maxValues {
			return items{}, tooManyItems()
		}
	}
	if separator != nil {
		rows = slices.DeleteFunc(rows, func(row []string) bool { return strings.Join(row, "") == "" })
	}
	for i, row := range rows {
		rows[i] = append(row, make([]string, width-len(row))...)
	}
	if o.header > 0 && len(rows) > 0 {
		return items{names: rows[0], rows: rows[1:]}, nil
	}
	return items{names: make([]string, width), rows: rows}, nil
}

// numbers are the columns' names in the job.
func (it items) numbers() (names []string) {
	for i := range it.names {
		names = append(names, strconv.Itoa(i+1))
	}
	return names
}

func (it items) each() *jobs.Each {
	if len(it.names) == 1 || len(it.rows) == 0 {
		return &jobs.Each{Values: slices.Concat(it.rows...), SendFiles: true}
	}
	return &jobs.Each{Table: &jobs.Table{Columns: it.numbers(), Rows: it.rows}, SendFiles: true}
}

// scope knows each column by its number, by its number from the end, and by its name.
func (it items) scope() placeholder.Scope {
	names := it.numbers()
	for i := range it.names {
		names = append(names, strconv.Itoa(i-len(it.names)))
	}
	for _, name := range it.names {
		if name == "" {
			name = "{" // so that {.} is no piece of it
		}
		names = append(names, name)
	}
	return placeholder.Scope{Item: true, Names: names}
}

func (it items) usedBy(text string) bool {
	t := placeholder.Compile(text, it.scope())
	return t.UsesItem() || slices.ContainsFunc(t.Parts, func(p placeholder.Part) bool { return p.Kind == placeholder.Named })
}

var escapeBraces = strings.NewReplacer("${}", "${}", "{}", "{{}}")

// respell turns GNU parallel's placeholders into those of [items.each]. There,
// {} would be one argument; here it is one for each column.
func (it items) respell(text string) string {
	columns := it.numbers()
	if len(columns) == 1 {
		columns[0] = ""
	}
	var out strings.Builder
	for _, part := range placeholder.Compile(text, it.scope()).Parts {
		switch part.Kind {
		case placeholder.Literal:
			out.WriteString(escapeBraces.Replace(part.Text))
		case placeholder.Number, placeholder.CPUs:
			out.WriteString(part.Text)
		case placeholder.Named:
			out.WriteString("{" + columns[part.Index%len(columns)] + max(part.Piece, placeholder.Item).Suffix() + "}")
		default:
			var each []string
			for _, column := range columns {
				each = append(each, "{"+column+part.Kind.Suffix()+"}")
			}
			out.WriteString(strings.Join(each, " "))
		}
	}
	return out.String()
}
