package jobs

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/moyai-net/moyai/internal/syntax/placeholder"
)

const (
	maxTableSize = 64 << 20
	maxCells     = 10_000_000
)

// row is a line of a table, or several if a quoted value spans them.
type row struct {
	line  int
	cells []string
}

// parseTable reads values under a line of column names. The separator is the
// first of tab, semicolon and comma that is in that line and fits all the others.
func parseTable(file, text string) (*Table, error) {
	separators := "\t;,"
	if hint, rest, _ := strings.Cut(text, "\n"); len(hint) == len("sep=;") && strings.HasPrefix(hint, "sep=") {
		separators, text = hint[len("sep="):], "\n"+rest
	}
	header, _, _ := strings.Cut(strings.TrimLeft(text, " \n"+separators), "\n")
	var first error
	for _, separator := range separators {
		if !strings.ContainsRune(header, separator) {
			continue
		}
		table, err := splitTable(file, text, separator)
		if err == nil && (first == nil || len(table.Columns) > 1) {
			return table, nil
		}
		if first == nil {
			first = err
		}
	}
	if first != nil {
		return nil, first
	}
	return splitTable(file, text, rune(separators[len(separators)-1]))
}

func splitTable(file, text string, separator rune) (*Table, error) {
	rows, err := readRows(file, text, separator)
	if err != nil {
		return nil, err
	}
	if len(rows) < 2 {
		return nil, mistake(Position{File: file, Line: 1}, "the table has no rows", "write the column names on the first line, and a line for each task below")
	}
	header := rows[0]
	table := &Table{Columns: withoutEmptyEnd(header.cells, 0)}
	for i, name := range table.Columns {
		table.Columns[i] = strings.TrimSpace(name)
	}
	if found := checkColumns(table.Columns); found != nil {
		return nil, mistake(Position{File: file, Line: header.line}, found.message, found.remedy)
	}
	for _, row := range rows[1:] {
		cells := withoutEmptyEnd(row.cells, len(table.Columns))
		if len(cells) != len(table.Columns) {
			return nil, mistake(Position{File: file, Line: row.line},
				fmt.Sprintf("this row has %d values, but line %d names %d columns", len(cells), header.line, len(table.Columns)),
				fmt.Sprintf("the column names must come first, with no title above them; put a value that holds %q in double quotes", separator))
		}
		if len(cells) > 1 && slices.Equal(cells, table.Columns) {
			return nil, mistake(Position{File: file, Line: row.line}, "this row repeats the column names", "remove it; tables that were joined need only the first")
		}
		table.Rows = append(table.Rows, cells)
	}
	return table, nil
}

// withoutEmptyEnd drops the empty cells that spreadsheets add, and keeps at least width.
func withoutEmptyEnd(cells []string, width int) []string {
	for len(cells) > width && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// readRows skips blank rows, and trims the cells that have no quotes.
func readRows(file, text string, separator rune) ([]row, error) {
	if strings.Count(text, string(separator))+strings.Count(text, "\n") > maxCells {
		return nil, mistake(Position{File: file}, "the table has more than the limit of "+humanize.Comma(maxCells)+" values",
			"keep the columns that the commands use")
	}
	lines := strings.Split(text, "\n")
	records := csv.NewReader(strings.NewReader(text))
	records.Comma, records.FieldsPerRecord, records.TrimLeadingSpace = separator, -1, separator != '\t'
	var rows []row
	for {
		cells, err := records.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err != nil {
			at := Position{File: file}
			if broken, ok := errors.AsType[*csv.ParseError](err); ok {
				at.Line, err = broken.StartLine, broken.Err
			}
			return nil, mistake(at, "broken table: "+err.Error(), `write a value that holds a quote like "5"" disk", with nothing after the closing quote`)
		}
		for i := range cells {
			if line, column := records.FieldPos(i); !strings.HasPrefix(lines[line-1][min(column-1, len(lines[line-1])):], `"`) {
				cells[i] = strings.TrimSpace(cells[i])
			}
		}
		if !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) {
			continue
		}
		line, _ := records.FieldPos(0)
		if len(rows) > MaxTasks {
			found := tooManyTasks()
			return nil, mistake(Position{File: file, Line: line}, found.message, found.remedy)
		}
		rows = append(rows, row{line: line, cells: cells})
	}
}

// matchCase lets {dose} stand for the column Dose. Spreadsheets capitalize as they please.
func (s *Step) matchCase(vars []string) {
	if s.Each == nil || s.Each.Table == nil {
		return
	}
	columns := s.Each.Table.Columns
	scope := placeholder.Scope{Item: true, Names: slices.Concat(columns, vars)}
	match := func(text *string) { *text = placeholder.MatchCase(*text, scope, columns) }
	for _, text := range []*string{&s.Run, &s.Wasm, &s.Spawn} {
		match(text)
	}
	for _, list := range [][]string{s.Argv, s.Args, s.Out, s.Checkpoint} {
		for i := range list {
			match(&list[i])
		}
	}
	for i := range s.In {
		match(&s.In[i].Path)
		match(&s.In[i].From)
		match(&s.In[i].SHA256)
	}
	for _, texts := range []map[string]string{s.With, s.Env} {
		for name, text := range texts {
			match(&text)
			texts[name] = text
		}
	}
}

// checkColumns lets the first column go without a name, as R and pandas write row numbers.
func checkColumns(columns []string) *problem {
	seen := map[string]bool{}
	for i, name := range columns {
		switch {
		case name == "" && i > 0:
			return &problem{fmt.Sprintf("column %d has no name", i+1), "name every column on the table's first line"}
		case seen[name]:
			return &problem{fmt.Sprintf("two columns are named %q", name), "rename one; the table's first line must hold the column names"}
		case strings.ContainsAny(name, "{}\n"):
			return &problem{fmt.Sprintf("the column %q cannot be a placeholder", name), "take the braces and line breaks out of its name"}
		}
		seen[name] = true
	}
	return nil
}
