package parallel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/job/planner"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/jobs"
)

const (
	// mostPathColumns keeps the table of a step with many items in a task well within a job's limits.
	mostPathColumns = 250
	longestLabel    = 1000
)

// Plan turns a command and its tasks into a step.
type Plan struct {
	Command *Command
	syntax  *Syntax
	// step has the flags as they were typed, and texts the templates of its paths and variables.
	step  jobs.Step
	texts map[string]Template
	place func(string) string
	// functions are the exported ones that travel, by name.
	functions map[string]string
	// mentions is all the text that a task runs, as far as it is known.
	mentions []string
}

// NewPlan plans a step that runs in dir. The exported functions that the command or the further texts mention go with it.
func NewPlan(c *Command, step jobs.Step, dir string, further []string) (p *Plan, err error) {
	p = &Plan{Command: c, syntax: c.syntax, step: step, texts: map[string]Template{}, mentions: append(further, c.outline())}
	for _, text := range slices.AppendSeq(p.paths(), maps.Values(step.Env)) {
		if p.texts[text], err = p.syntax.ParseText(text); err != nil {
			return nil, err
		}
	}
	p.functions = functionsIn(p.mentions...)
	p.mentions = slices.AppendSeq(p.mentions, maps.Values(p.functions))
	p.place, err = planner.Placer(dir)
	return p, err
}

func (p *Plan) paths() []string {
	paths := slices.Concat(p.step.Out, p.step.Checkpoint)
	for _, in := range p.step.In {
		paths = append(paths, in.Path)
	}
	return paths
}

// pathColumns counts the columns that each value of a task takes in the table of [Plan.spelled].
func (p *Plan) pathColumns() (count int) {
	for _, path := range p.paths() {
		for _, k := range p.texts[path].tokens {
			if k.kind == value {
				count++
			}
		}
	}
	return count
}

func (p *Plan) any(holds func(Template) bool) bool {
	return p.Command.any(holds) || slices.ContainsFunc(slices.Collect(maps.Values(p.texts)), holds)
}

func (p *Plan) reads(variable string) bool {
	_, set := p.step.Env[variable]
	return !set && slices.ContainsFunc(p.mentions, func(text string) bool { return strings.Contains(text, variable) })
}

// UsesSlot reports whether the command has {%} or its variable.
func (p *Plan) UsesSlot() bool {
	return p.Command.any(func(t Template) bool { return t.has(slot) }) || p.reads(task.SlotVariable)
}

// Streams reports whether tasks can start before all are known. Two that write one path are noticed only within a step.
func (p *Plan) Streams() bool {
	return !p.syntax.needsTotal && !slices.ContainsFunc(p.step.Out, func(out string) bool { return !p.texts[out].has(number) })
}

// placed gives a task's values as they name the files that are sent with it.
func (p *Plan) placed(t Task) Task {
	t.Values = slices.Clone(t.Values)
	for i, v := range t.Values {
		t.Values[i] = p.place(v)
	}
	return t
}

// Step returns the step that runs some tasks, and the vars of its job. If
// stdin is set, it has a file for each task. At most atOnce run at a time, unless that is 0.
func (p *Plan) Step(tasks []Task, stdin []string, atOnce int) (step jobs.Step, vars map[string]string, err error) {
	step, vars = p.step, maps.Clone(p.syntax.Vars)
	step.AtOnce, step.Env = atOnce, map[string]string{}
	plain := p.Command.script != nil && len(p.syntax.Columns) > 0 && !p.syntax.Grouped && p.syntax.Item == "" && len(tasks) == p.syntax.Total &&
		len(p.functions) == 0 && !p.UsesSlot() && !p.any(func(t Template) bool { return !t.isPlain() })
	if plain {
		p.asJobFile(&step, tasks)
	} else {
		err = p.spelled(&step, tasks, stdin)
	}
	// A function is in the outline so that the programs that it calls are needed, and it is not.
	for i, name := range slices.Sorted(maps.Keys(p.functions)) {
		step.Env[functionVariable(name)] = placeholder.Verbatim("function"+strconv.Itoa(i), p.functions[name], &vars)
		step.Run = name + " " + escapeBraces.Replace(p.functions[name]) + "\n" + step.Run
	}
	return step, vars, err
}

// asJobFile fills the step in with placeholders, which takes little room, and which peers of any release can keep.
func (p *Plan) asJobFile(step *jobs.Step, tasks []Task) {
	step.Run, step.Each = p.Command.words[0].respell(), &jobs.Each{SendFiles: true}
	p.rewrite(step, func(t Template, _ bool) []string { return []string{t.respell()} })
	if p.reads(task.NumberVariable) {
		step.Env[task.NumberVariable] = "{#}" // so that it is in the task's key
	}
	if len(p.syntax.Columns) > 1 && len(tasks) > 0 {
		step.Each.Table = &jobs.Table{Columns: columnNumbers(len(p.syntax.Columns))}
	}
	for _, t := range tasks {
		if table := step.Each.Table; table != nil {
			table.Rows = append(table.Rows, t.Values)
		} else {
			step.Each.Values = append(step.Each.Values, t.Values[0])
		}
	}
}

// rewrite gives the step its paths and variables. One path may become several.
func (p *Plan) rewrite(step *jobs.Step, write func(_ Template, isPath bool) []string) {
	step.In, step.Out, step.Checkpoint = nil, nil, nil
	for _, in := range p.step.In {
		for _, path := range write(p.texts[in.Path], true) {
			step.In = append(step.In, jobs.Input{Path: path})
		}
	}
	for _, out := range p.step.Out {
		step.Out = append(step.Out, write(p.texts[out], true)...)
	}
	for _, path := range p.step.Checkpoint {
		step.Checkpoint = append(step.Checkpoint, write(p.texts[path], true)...)
	}
	for _, name := range slices.Sorted(maps.Keys(p.step.Env)) {
		step.Env[name] = write(p.texts[p.step.Env[name]], false)[0]
	}
}

// spelled fills the step in with a script for each task, and a table for its paths and variables.
func (p *Plan) spelled(step *jobs.Step, tasks []Task, stdin []string) error {
	var cells []func(Task) string
	table := &jobs.Table{}
	column := func(cell func(Task) string) string {
		cells, table.Columns = append(cells, cell), append(table.Columns, "each."+strconv.Itoa(len(cells)))
		return "{" + table.Columns[len(cells)-1] + "}"
	}
	if numbers := column(func(t Task) string { return strconv.Itoa(t.Number) }); p.reads(task.NumberVariable) {
		step.Env[task.NumberVariable] = numbers
	}
	widest := 1
	for _, t := range tasks {
		widest = max(widest, len(t.Values))
	}
	p.rewrite(step, func(t Template, isPath bool) []string {
		if !t.Varies() {
			return []string{t.respell()}
		} else if !isPath {
			return []string{column(t.Fill)}
		}
		return p.pathsOf(t, widest, column)
	})
	step.Run, step.Each = p.Command.outline(), &jobs.Each{SendFiles: true, Table: table}
	if stdin != nil {
		step.Run = "cat; " + step.Run
	}
	if p.UsesSlot() {
		step.Run += "\n: $" + task.SlotVariable // which asks for peers that set it
	}
	for i, typed := range tasks {
		t := p.placed(typed)
		script, err := p.Command.Text(t)
		if err != nil {
			return fmt.Errorf("cannot make the command of task %d: %w", t.Number, err)
		}
		spelled := jobs.Spelled{Number: t.Number, Item: label(typed), Run: cmp.Or(script, ":"), Files: typed.Values}
		if stdin != nil {
			spelled.Item, spelled.Files = strconv.Itoa(t.Number), stdin[i:i+1]
			// Programs such as wc and head treat a file otherwise than a pipe.
			spelled.Run = "exec < <(cat " + shell.Quote(p.place(stdin[i])) + "); " + spelled.Run
		}
		row := make([]string, len(cells))
		for at, cell := range cells {
			row[at] = cell(t)
		}
		table.Rows, step.Each.Spelled = append(table.Rows, row), append(step.Each.Spelled, spelled)
	}
	if len(tasks) == 0 {
		step.In, step.Out, step.Checkpoint, step.Each = nil, nil, nil, &jobs.Each{SendFiles: true}
	}
	return nil
}

// pathsOf gives a path with {} once for each value. A task with fewer values names some of its paths twice.
func (p *Plan) pathsOf(t Template, widest int, column func(func(Task) string) string) []string {
	if !slices.ContainsFunc(t.tokens, func(k token) bool { return k.kind == value && k.position == 0 }) {
		widest = 1
	}
	paths := make([]string, widest)
	for i := range paths {
		for _, k := range t.tokens {
			if k.kind == literal {
				paths[i] += escapeBraces.Replace(k.text)
				continue
			}
			paths[i] += column(func(of Task) string {
				one := k
				if count := max(len(of.Values), 1); k.position == 0 {
					one.position = i%count + 1
				} else if max(k.position, -k.position) > count {
					one.position = 1
				}
				return strings.Join(p.syntax.values(one, of), "")
			})
		}
	}
	return paths
}

// label is a task's item in reports and messages.
func label(t Task) string {
	text := strings.Join(t.Values, " ")
	if len(text) > longestLabel && len(t.Values) > 1 {
		return fmt.Sprintf("%.*s … (%d values)", longestLabel, t.Values[0], len(t.Values))
	}
	return text
}

// Outputs are the paths that a task declares, if they are no globs.
func (p *Plan) Outputs(t Task) (paths []string) {
	t = p.placed(t)
	for _, out := range p.step.Out {
		if !strings.ContainsAny(out, "*?[") {
			paths = append(paths, p.pathsOf(p.texts[out], max(len(t.Values), 1), func(cell func(Task) string) string { return cell(t) })...)
		}
	}
	return paths
}
