package makefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/cli/advice"
	"github.com/moyai-net/moyai/internal/cli/errand"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/jobs"
)

const (
	stepName = "make"
	// exitRefused is the status of a line that was not run, or whose result cannot be trusted.
	exitRefused     = 125
	exitInterrupted = 130
)

// answer runs a line on the pool, or says that it is to run here.
func (b *Build) answer(ctx context.Context, l line, stdout, stderr io.Writer) (verdict, error) {
	environ := mapOf(l.Environ)
	r, err := b.ruleOf(l, environ[ruleVariable])
	if err != nil {
		b.fail(err)
		return verdict{Exit: exitRefused}, nil
	}
	v, err := b.place(ctx, l, r, environ, stdout, stderr)
	if err == nil && ctx.Err() == nil {
		return v, nil
	}
	r.spoil()
	if ctx.Err() != nil || errors.Is(err, jobs.ErrCancelled) {
		return verdict{Exit: exitInterrupted}, nil
	}
	b.fail(fmt.Errorf("the recipe for %s: %w", r.target, err))
	return verdict{Exit: exitRefused}, nil
}

func (b *Build) place(ctx context.Context, l line, r *rule, environ map[string]string, stdout, stderr io.Writer) (verdict, error) {
	if ctx.Err() != nil {
		return verdict{}, ctx.Err()
	}
	s, readable := readScript(l.Argv[len(l.Argv)-1], l.Dir, environ)
	if s.runsMake(r.program) {
		return verdict{Here: true}, nil
	}
	if r.member {
		return verdict{Here: true}, b.archives.take(ctx, from(r.dir, r.target), l.PID)
	}
	if r.isPhony() {
		return b.here(ctx, l, s, environ)
	}
	p := &plan{script: s, rule: r, environ: environ, software: b.softwareFolders(), project: b.projectOf(r.dir)}
	p.gather(&b.headers)
	// What a line writes here is not known, so the next is sent all that this one named.
	mayHaveMade := func() {
		r.made = distinct(slices.Concat(r.made, slices.DeleteFunc(p.mentioned, func(name string) bool { return exists(from(r.dir, name)) })))
	}
	why := p.whyHere(b.host.Step, b.environ["PATH"])
	if script, variable := b.withheld(p); why == "" && script != "" {
		why = fmt.Sprintf("depends on your variable %s, through %s; to pass that on: --env %[1]s", variable, script)
	}
	switch {
	case !readable:
		why = "is not in the syntax of bash"
	case s.isChore():
		mayHaveMade()
		return verdict{Here: true}, nil
	}
	if why == "" {
		v, reason, err := b.send(ctx, l, p, stdout, stderr)
		if why = reason; why == "" {
			return v, err
		}
	}
	if b.host.Step.Image != "" {
		return verdict{}, fmt.Errorf("a line cannot run in the image, since it %s\n  to run it on this machine, start it with +", why)
	}
	words := strings.Fields(why)
	b.host.WarnOnce(strings.Join(words[:min(len(words), 2)], " "), "a line for %s runs on this machine, as do others like it, since it %s", r.target, why)
	mayHaveMade()
	return b.here(ctx, l, s, environ)
}

// here waits until this machine has a core for a line.
func (b *Build) here(ctx context.Context, l line, s script, environ map[string]string) (verdict, error) {
	if b.cores == nil || s.isChore() || environ[turnVariable] != "" {
		return verdict{Here: true}, nil
	}
	return verdict{Here: true, HasTurn: true}, b.cores.take(ctx, "", l.PID)
}

// send runs a line on the pool. If that turns out not to do, nothing has changed, and whyHere completes "since it".
func (b *Build) send(ctx context.Context, l line, p *plan, stdout, stderr io.Writer) (v verdict, whyHere string, err error) {
	c := errand.Command{Step: stepName, Item: p.target, Dir: l.Dir, Argv: slices.Clone(l.Argv), Cautious: true, SamePaths: p.samePaths,
		In: p.in, Folders: p.folders, Out: append([]string{p.target}, p.writes...), Env: b.variablesOf(p), Needs: programsOf(l.Argv)}
	c.Out = slices.DeleteFunc(c.Out, func(name string) bool {
		return name != p.target && (filepath.IsAbs(name) || !isFolder(from(p.dir, filepath.Dir(name))))
	})
	if !p.isOnPeers(c.Argv[0]) {
		c.Argv[0] = filepath.Base(c.Argv[0])
	}
	b.advise(c, p)
	result, hint, err := b.host.Try(ctx, c, stdout, stderr)
	switch {
	case p.samePaths && errors.Is(err, jobs.ErrNoPeer):
		b.noSamePaths.Store(true)
		return v, "names an absolute path in " + p.project + ", and no peer could run it so", nil
	case errors.Is(err, jobs.ErrNoPeer) && slices.ContainsFunc(c.Needs, func(name string) bool { return lookUp(name, p.environ["PATH"], p.dir) == "" }):
		return v, "runs a program that neither a peer nor this machine has", nil
	case err != nil && hint != "":
		return v, "", fmt.Errorf("%w\n  hint: %s\n  to run the line on this machine, start it with +", err, hint)
	case err != nil:
		return v, "", err
	case len(result.Refused) > 0:
		return v, fmt.Sprintf("changes %s, which it neither names nor has as a prerequisite, or which is hidden, outside its folder, or linked elsewhere", errand.Few(result.Refused)), nil
	case strings.Contains(result.Trouble, "which cannot be stored"):
		return v, "writes what cannot come back, such as a symlink that leaves the folder", nil
	}
	if p.made = distinct(slices.Concat(p.made, result.Wrote)); len(result.Missed) > 0 {
		hint = fmt.Sprintf("the recipe for %s reads %s, which it was not sent; make that a prerequisite, or give --in %s", p.target, errand.Few(result.Missed), shell.Quote(b.fromStart(p.dir, result.Missed[0])))
	}
	switch {
	case result.Trouble != "" && result.Exit == exitRefused:
		return v, "", errors.New(result.Trouble)
	case len(result.Missed) > 0:
		// Whatever it has made, it would have made something else here.
		p.spoil()
		b.fail(errors.New(hint))
		return verdict{Exit: max(result.Exit, 1)}, "", nil
	case result.Trouble != "":
		p.spoil()
		fmt.Fprintf(stderr, "submit: the recipe for %s %s\n", p.target, result.Trouble)
	}
	if hint != "" {
		fmt.Fprintf(stderr, "submit: the recipe for %s failed on %s\n  hint: %s\n", p.target, result.Peer, hint)
	}
	return verdict{Exit: result.Exit}, "", nil
}

// projectOf is the folder that submit was started in if that holds a make's own, and is not the user's whole home.
func (b *Build) projectOf(dir string) string {
	start, _ := filepath.EvalSymlinks(b.host.Job.Dir)
	for _, folder := range []string{start, dir} {
		if !b.noSamePaths.Load() && holds(folder, dir) && !holds(folder, b.environ["HOME"]) && !systemPath().MatchString(folder) {
			return folder
		}
	}
	return ""
}

// fromStart spells a path from the folder in which submit was started.
func (b *Build) fromStart(dir, name string) string {
	if relative, err := filepath.Rel(b.host.Job.Dir, from(dir, name)); err == nil {
		return relative
	}
	return name
}

// advise tells, once each, where a task differs from the same line run here.
func (b *Build) advise(c errand.Command, p *plan) {
	if names := p.undeclared(b.host.Shared(p.dir)); len(names) > 0 {
		b.host.WarnOnce("undeclared", "the recipe for %s reads more than its prerequisites: %s. Such files are sent along, but make does not rebuild when they change\n"+
			"  hint: add it to the rule, or give --in %s", p.target, errand.Few(names), shell.Quote(b.fromStart(p.dir, names[0])))
	}
	step := b.host.Step
	step.Name, step.Argv, step.In, step.Env = stepName, c.Argv, nil, c.Env
	for name, value := range b.host.Step.Env {
		if _, set := step.Env[name]; !set {
			step.Env[name] = value
		}
	}
	for _, notice := range advice.Before(&jobs.Job{Dir: p.dir, Steps: []jobs.Step{step}}) {
		b.host.WarnOnce(notice, "%s", notice)
	}
}

// programsOf lists those that a peer must have: the shell, unless every system has that, and what the line calls.
func programsOf(argv []string) (programs []string) {
	if compiled, err := shell.Compile(argv[len(argv)-1], placeholder.Scope{}); err == nil {
		programs = compiled.Programs()
	}
	if name := filepath.Base(argv[0]); name != "sh" {
		programs = append(programs, name)
	}
	return programs
}

func (b *Build) softwareFolders() (folders []string) {
	for _, name := range b.host.Step.Software {
		if rest, inHome := strings.CutPrefix(name, "~/"); inHome {
			name = filepath.Join(b.environ["HOME"], rest)
		}
		folders = append(folders, from(b.host.Job.Dir, name))
	}
	return folders
}
