package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/cli/parallel"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/job/registry"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/jobs"
)

// eachRun is one use of "submit each", once its flags are known.
type eachRun struct {
	*eachOptions
	dir     string
	syntax  *parallel.Syntax
	plan    *parallel.Plan
	printer *parallel.Printer
	// succeeded are the tasks that an earlier run's log has, by their numbers.
	succeeded map[int]bool
	// lacksItems is said if there are none.
	lacksItems string
}

func each(ctx context.Context, o *eachOptions, line eachLine) (err error) {
	r := &eachRun{eachOptions: o, lacksItems: "there are no items, so nothing runs"}
	if r.dir, err = os.Getwd(); err != nil {
		return err
	}
	var list items
	if !o.cuts() {
		if list, err = o.readItems(ctx, line.sources); err != nil {
			return err
		}
	}
	if len(line.words)+len(line.sources)+len(list.rows) == 0 {
		return errNoCommand
	}
	if err := r.prepare(line, list); err != nil {
		return session.Usage("%w", err)
	}
	defer func() { err = errors.Join(err, r.printer.Close(), r.disconnect()) }()
	if o.cuts() {
		return r.runBlocks(ctx, line.sources)
	}
	return r.runItems(ctx, list)
}

func (r *eachRun) prepare(line eachLine, list items) (err error) {
	script := strings.TrimSpace(strings.Join(line.words, " "))
	r.name, r.terse = cmp.Or(r.name, defaultName(cmp.Or(script, "each"))), true
	r.syntax = &parallel.Syntax{Columns: list.names, Grouped: r.groups(), Repeat: r.repeatEach || r.repeat && !r.many && !r.xargs,
		Plus: r.plus, Vars: r.vars, CPUs: r.step.CPUs}
	if r.replace != "{}" {
		r.syntax.Item = r.replace
	}
	typed, err := r.syntax.Parse(script)
	if err == nil && r.header > 0 && !r.cuts() {
		err = r.checkNames(script, typed.Varies(), list)
	}
	if err != nil {
		return err
	}
	if !typed.Varies() && len(line.sources) == 0 && !r.cuts() && script != "" {
		r.lacksItems += "\n  to run a command once: submit exec -- bash -c " + shell.Quote(script)
	}
	command, err := r.syntax.Command(line.words, r.quote, !r.cuts())
	if err != nil {
		return err
	}
	mentions := r.functions
	if script == "" {
		mentions = append(mentions, slices.Concat(list.rows...)...)
	}
	if r.plan, err = parallel.NewPlan(command, r.step, r.dir, mentions); err != nil {
		return err
	}
	if r.resumeFailed {
		if r.succeeded, err = parallel.Succeeded(r.joblog); err != nil {
			return err
		}
		r.joblog = "+" + strings.TrimPrefix(r.joblog, "+")
	}
	return r.preparePrinter(command)
}

// checkNames catches a header that is not what the command expects, whose braces would be left alone.
func (r *eachRun) checkNames(script string, varies bool, list items) error {
	scope := placeholder.Scope{Item: true, Names: slices.AppendSeq(slices.Clone(list.names), maps.Keys(r.vars))}
	if r.plus {
		scope.Names = append(scope.Names, "slot", "uniq", "choose_k")
	}
	matched := placeholder.MatchCase(script, scope, list.names)
	if stray, found := shell.Stray(matched, scope); found && !r.quote {
		return session.Usage("the command uses %s, but the header names %.60q\n"+
			"  check --colsep, and that the names stand on the first line with no quotes", stray, list.names[:min(len(list.names), shortList)])
	}
	paths := strings.Join(r.step.Out, " ")
	for _, in := range r.step.In {
		paths += " " + in.Path
	}
	// In quotes alone, and beside other placeholders, it may well be awk's {print} or Python's {name}.
	_, bare := shell.Stray(script, scope)
	if r.syntax.AnyCase = matched == script || bare || !varies || r.quote || placeholder.MatchCase(paths, scope, list.names) != paths; !r.syntax.AnyCase {
		r.env.Warn("braces inside quotes stay as they are, since they differ from a column's name in letter case\n  to make them a placeholder, write: %s", matched)
	}
	return nil
}

func (r *eachRun) preparePrinter(command *parallel.Command) (err error) {
	p := &parallel.Printer{Command: command, Echo: r.echo, Trace: r.trace, Stdout: r.env.Terminal, Stderr: r.env.Log()}
	r.printer = p
	if r.ungroup {
		// As in GNU parallel, what is not held back is neither tagged nor put in order.
		p.Buffering, r.options.KeepOrder, r.tag, r.tagString = parallel.Unbuffered, false, false, nil
	} else if r.lineBuffer {
		p.Buffering = parallel.Lines
	}
	if r.live() {
		p.Stderr, p.Ordered = r.env.Relay(), r.options.KeepOrder
		r.options.Live, r.noProgress = true, true
	}
	// The job's own tags are also there for submit wait and submit logs.
	r.options.Tag = r.tag && (r.options.Detach || r.tagString == nil && !r.groups() && !r.cuts() && !r.live() && !r.echo && !r.show && r.resultsWhere == "")
	if r.tagString != nil || r.tag && !r.options.Tag {
		tag, err := r.syntax.ParseText(*cmp.Or(r.tagString, new(cmp.Or(r.replace, "{}"))))
		if p.Tag = &tag; err != nil {
			return err
		}
	}
	if r.dryRun && !r.show {
		r.env.Say("this is the job's plan; for every command, as GNU parallel prints them, write --dryrun")
	}
	if r.dryRun || r.show {
		return nil
	}
	if r.resultsWhere != "" {
		if p.Results, err = parallel.OpenResults(r.syntax, r.resultsWhere, r.env.Terminal); err != nil {
			return session.Usage("--results: %w", err)
		}
	}
	if r.joblog != "" {
		if r.options.Resume && !r.resumeFailed {
			r.env.Say("--resume goes by the earlier jobs and not by the log: failed tasks run again, and the others' output is printed again")
		}
		if p.Joblog, err = parallel.OpenJoblog(r.joblog); err != nil {
			return session.Usage("--joblog: %w", err)
		}
	}
	return nil
}

// slots counts the tasks that the peers have room for just now, and is at least 1. It leaves the session open for the job.
func (r *eachRun) slots(ctx context.Context) (slots int, err error) {
	if r.conn == nil {
		if r.conn, err = r.open(ctx); err != nil {
			return 0, err
		}
	}
	if err := r.conn.Ready(ctx); err != nil {
		return 0, err
	}
	pool, err := r.conn.Pool(ctx)
	for _, p := range pool.Peers {
		if p.Answered && p.State == "" {
			slots += p.Slots / max(r.step.CPUs, 1)
		} else if !p.Answered && p.Path != "none" {
			slots++ // a peer of the first release does not say
		}
	}
	return max(slots, 1), err
}

func (r *eachRun) disconnect() (err error) {
	if r.conn != nil {
		err, r.conn = r.conn.Close(), nil
	}
	return err
}

// atOnce is the cap on running tasks, or 0. With always, no cap means that of the slots.
func (r *eachRun) atOnce(ctx context.Context, always bool) (int, error) {
	if !r.jobs.needsSlots() && (r.jobs.count > 0 || !always) {
		return r.jobs.of(0), nil
	}
	slots, err := r.slots(ctx)
	return cmp.Or(r.jobs.of(slots), slots), err
}

func (r *eachRun) runItems(ctx context.Context, list items) (err error) {
	grouping := parallel.Grouping{Most: 1, Drop: r.most == 0}
	if r.groups() && !grouping.Drop {
		grouping.Most = max(r.most, 0)
	}
	if (r.many || r.repeatEach) && len(list.rows) > 1 {
		if grouping.Spread, err = r.atOnce(ctx, true); err != nil {
			return err
		}
	}
	tasks, err := r.plan.Tasks(list.rows, grouping)
	if err != nil {
		return session.Usage("%w", err)
	}
	for _, notice := range r.plan.Command.Differences(tasks) {
		r.env.Warn("%s", notice)
	}
	if len(list.rows) == 0 {
		r.env.Warn("%s", r.lacksItems)
	}
	return r.runClosed(ctx, slices.DeleteFunc(tasks, r.isDone), nil)
}

// isDone takes the log's word only if the task's outputs are there too: it may have been written just before a crash.
func (r *eachRun) isDone(t parallel.Task) bool {
	return r.succeeded[t.Number] && !slices.ContainsFunc(r.plan.Outputs(t), func(path string) bool {
		_, err := os.Lstat(filepath.Join(cmp.Or(r.options.Dir, r.dir), path))
		return err != nil
	})
}

// runClosed runs tasks that are all known.
func (r *eachRun) runClosed(ctx context.Context, tasks []parallel.Task, stdin []string) error {
	if r.show {
		for _, t := range tasks {
			if err := r.printer.Show(t); err != nil {
				return err
			}
		}
		return nil
	}
	atOnce, err := r.atOnce(ctx, r.plan.UsesSlot())
	if err != nil {
		return err
	}
	job, err := r.jobOf(tasks, stdin, atOnce)
	if err != nil {
		return err
	}
	job.Steps[0].Halt = r.halt.of(len(tasks))
	if p := r.printer; p.Holds() || p.Joblog != nil || r.live() {
		defer p.Flush()
		r.intercept = func(conn *session.Session, id string, w *jobs.Watcher) {
			r.print(ctx, conn, id, w, func(_ string, number int) (int, parallel.Task) {
				if number < 1 || number > len(tasks) {
					return 0, parallel.Task{}
				}
				return number, tasks[number-1]
			})
		}
	}
	return r.start(ctx, job)
}

func (r *eachRun) jobOf(tasks []parallel.Task, stdin []string, atOnce int) (*jobs.Job, error) {
	step, vars, err := r.plan.Step(tasks, stdin, atOnce)
	if err != nil {
		return nil, session.Usage("%w", err)
	}
	return &jobs.Job{Name: r.name, Dir: r.dir, Vars: vars, Steps: []jobs.Step{step}}, nil
}

// print puts the printer between a job and its watcher. find gives a task's place among those that run, or 0.
func (r *eachRun) print(ctx context.Context, conn *session.Session, id string, w *jobs.Watcher, find func(item string, number int) (int, parallel.Task)) {
	p := r.printer
	if p.Stdout, p.Tell = w.Stdout, w.Task; p.Holds() {
		w.Stdout = p
	}
	w.Task = func(report jobs.TaskReport) {
		if place, t := find(report.Item, report.Number); place > 0 {
			p.Ended(place, t, report)
		} else {
			p.Tell(report)
		}
	}
	if r.live() {
		w.Output = func(o jobs.Output) {
			if place, t := find(o.Item, o.Number); place > 0 {
				p.Piece(place, t, o.Stderr, o.Data)
			}
		}
	}
	p.WholeStderr = func(report jobs.TaskReport, to io.Writer) error {
		return wholeStderr(context.WithoutCancel(ctx), conn, id, report, to)
	}
}

// wholeStderr has to pass over the other tasks that have the same item.
func wholeStderr(ctx context.Context, conn *session.Session, id string, of jobs.TaskReport, to io.Writer) error {
	query, before := registry.Query{Step: of.Step, Item: &of.Item, Brief: true}, 0
	for t, err := range conn.Tasks(ctx, id, query) {
		if err != nil {
			return err
		} else if t.Number < of.Number && (t.State == jobs.Done || t.State == jobs.Failed) {
			before++
		}
	}
	stderr := &haltingWriter{halt: func() {}, w: io.Discard}
	next := func(jobs.TaskReport) {
		if stderr.w = io.Discard; before == 0 {
			stderr.w = to
		}
		before--
	}
	next(of)
	return cmp.Or(conn.Output(ctx, id, query, io.Discard, stderr, next), stderr.err)
}

func defaultName(script string) string {
	const longest = 40
	word := []rune(strings.Fields(script)[0])
	return string(word[:min(len(word), longest)])
}
