package parallel

import (
	"slices"
)

// longestScript leaves room below the 128 KiB that one argument of a Linux program may have.
const longestScript = 120_000

// Grouping says how many items a task gets.
type Grouping struct {
	// Most is the most items of a task. Zero means as many as fit its command.
	Most int
	// Spread, unless 0, is the number of tasks among which the items of the last are shared.
	Spread int
	// Drop gives a task none of its items' values.
	Drop bool
}

// Tasks shares the rows of items out, and leaves out the tasks that the command skips.
func (p *Plan) Tasks(rows [][]string, g Grouping) (tasks []Task, err error) {
	var groups [][][]string
	if g.Most == 1 {
		groups = slices.Collect(slices.Chunk(rows, 1))
	} else if groups, err = p.fit(rows, g.Most); err != nil {
		return nil, err
	}
	if last := len(groups) - 1; g.Spread > 0 && last >= 0 {
		groups = slices.AppendSeq(groups[:last:last], slices.Chunk(groups[last], (len(groups[last])+g.Spread-1)/g.Spread))
	}
	p.syntax.Total, tasks = len(groups), make([]Task, 0, len(groups))
	for i, group := range groups {
		t := Task{Number: i + 1, Values: group[0]}
		if g.Drop {
			t.Values = nil
		} else if len(group) > 1 {
			t.Values = slices.Concat(group...)
		}
		if !p.Command.skips(t) {
			tasks = append(tasks, t)
		}
	}
	return tasks, nil
}

// fit cuts rows into groups whose commands are short enough.
func (p *Plan) fit(rows [][]string, most int) (groups [][][]string, err error) {
	length := func(values ...string) int {
		text, failed := p.Command.Text(p.placed(Task{Number: len(rows), Values: values}))
		if err == nil {
			err = failed
		}
		return len(text)
	}
	if columns := p.pathColumns() * len(p.syntax.Columns); most == 0 && columns > 0 {
		most = max(mostPathColumns/columns, 1)
	}
	// A command grows by a constant and by what its values take.
	width := len(p.syntax.Columns)
	base := 2*length(slices.Repeat([]string{"1"}, width)...) - length(slices.Repeat([]string{"1"}, 2*width)...)
	for start, size, i := 0, base, 0; i < len(rows) && err == nil; i++ {
		more := length(rows[i]...) - base
		if size += more; i > start && (size > longestScript || i-start == most) {
			groups, start, size = append(groups, rows[start:i]), i, base+more
		}
		if i == len(rows)-1 {
			groups = append(groups, rows[start:])
		}
	}
	return groups, err
}
