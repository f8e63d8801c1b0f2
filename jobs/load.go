package jobs

import (
	"bytes"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/suggest"
	"github.com/moyai-net/moyai/internal/syntax/textfile"
	"github.com/moyai-net/moyai/internal/syntax/units"
	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
)

// A test holds the schemas to these.
var (
	jobKeys  = []string{"name", "vars", "scorer", "priority", "steps"}
	stepKeys = []string{"name", "run", "call", "with", "wasm", "args", "in", "out", "each", "keep", "env",
		"needs", "uses", "where", "network", "cpus", "memory", "timeout", "retries", "allow_failure", "copies", "verify",
		"to", "from", "spawn", "gpus", "at_once", "software", "image", "checkpoint", "checkpoint_every"}
	inputKeys    = []string{"from", "as", "sha256"}
	functionKeys = []string{"name", "version", "doc", "params", "run", "cost"}
	paramKeys    = []string{"name", "mode", "type", "doc"}
)

// Load reads and validates a job file. The values in set replace those of its
// vars, and a bare name under env takes this process's value. A mistake in the file, or in a table that it names, is an [*Error].
func Load(path string, set map[string]string) (*Job, error) {
	text, err := yamlfile.ReadText(path, maxFileSize)
	if err != nil {
		return nil, public(err)
	}
	return parseJob(path, text, set)
}

// Parse reads the text of a job file that has no folder, such as one that a
// task spawns. It touches no file, so the text can name no table. The job has
// the given vars unless it sets them itself, and may have no steps.
func Parse(name string, data []byte, vars map[string]string) (*Job, error) {
	text, err := textfile.ReadFrom(bytes.NewReader(data), maxFileSize)
	if err != nil {
		return nil, public(yamlfile.Unreadable(name, err))
	}
	root, err := format.Parse(name, text)
	if err != nil {
		return nil, public(err)
	}
	steps := root.Get("steps")
	if unset(root) || steps != nil && (unset(steps) || steps.Kind == yamlfile.List && len(steps.Items) == 0) {
		return &Job{}, nil
	}
	r := jobReader{file: name, job: Job{Vars: maps.Clone(vars)}}
	return r.finish(root, nil)
}

// jobReader reads one job file.
type jobReader struct {
	reader
	file string
	job  Job
	// tasks counts those of the steps read so far, so that no range is listed in vain.
	tasks  int
	tables map[string]*Table
	vars   placeholder.Scope
	// filled counts the bytes of the settings, with their vars filled in.
	filled int
}

func parseJob(file, text string, set map[string]string) (*Job, error) {
	root, err := format.Parse(file, text)
	if err != nil {
		return nil, public(err)
	}
	r := jobReader{file: file, tables: map[string]*Table{}}
	if r.job.Dir, err = filepath.Abs(filepath.Dir(file)); err != nil {
		return nil, mistake(Position{File: file}, "cannot find its folder: "+err.Error(), "give the file's full path")
	}
	r.job.Name = strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	return r.finish(root, set)
}

func (r *jobReader) finish(root *yamlfile.Node, set map[string]string) (*Job, error) {
	r.read(root, set)
	if r.Err != nil {
		return nil, public(r.Err)
	}
	if err := r.job.Validate(); err != nil {
		return nil, err
	}
	return &r.job, nil
}

func (r *jobReader) read(root *yamlfile.Node, set map[string]string) {
	const stepsRemedy = "a job file has a line `steps:`, and below it a list such as `- run: echo hello`"
	if root.Kind != yamlfile.Mapping {
		r.Fail(root.At, "the job has no steps", stepsRemedy)
		return
	}
	// Anchors need somewhere to stand.
	root.Fields = slices.DeleteFunc(root.Fields, func(f yamlfile.Field) bool {
		return !slices.Contains(jobKeys, f.Key) && (f.Value.Anchored || strings.HasPrefix(f.Key, "x-"))
	})
	var steps []*yamlfile.Node
	for _, f := range r.fields(root, "the job", jobKeys...) {
		switch f.Key {
		case "name":
			r.job.Name = r.Text(f.Value, f.Key)
			r.check(f.Value.At, checkTitle("the job", r.job.Name))
		case "vars":
			if own := r.textMap(f.Value, f.Key); r.job.Vars == nil {
				r.job.Vars = own
			} else {
				maps.Copy(r.job.Vars, own)
			}
			r.check(f.At, checkNameCount("vars", len(r.job.Vars)))
			for _, v := range r.pairs(f.Value, f.Key) {
				r.check(v.At, checkPlaceholderName("var", v.Key))
			}
		case "scorer":
			r.job.Scorer = r.Text(f.Value, f.Key)
			r.check(f.Value.At, checkWord("scorer", r.job.Scorer))
		case "priority":
			var err error
			if r.job.Priority, err = strconv.Atoi(strings.TrimSpace(r.Text(f.Value, f.Key))); err != nil {
				r.Fail(f.Value.At, fmt.Sprintf("priority is %q", f.Value.Text), "give a whole number, such as 10 or -1")
			}
		case "steps":
			steps = f.Value.Entries()
		}
	}
	if len(steps) == 0 {
		r.Fail(root.At, "the job has no steps", stepsRemedy)
	}
	if len(steps) > MaxSteps {
		r.check(steps[MaxSteps].At, tooManySteps())
	}
	r.setVars(set)
	r.vars.Names = slices.Collect(maps.Keys(r.job.Vars))
	for _, n := range steps {
		if r.Err != nil {
			return
		}
		step := r.step(n)
		step.matchCase(r.vars.Names)
		r.job.Steps = append(r.job.Steps, step)
	}
	nameSteps(r.job.Steps)
}

func (r *jobReader) setVars(set map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if _, ok := r.job.Vars[name]; ok {
			r.job.Vars[name] = set[name]
			continue
		}
		remedy := fmt.Sprintf("declare it in the file: vars: {%s: VALUE}", name)
		if len(r.job.Vars) > 0 {
			remedy = suggest.OneOf(name, slices.Sorted(maps.Keys(r.job.Vars)))
		}
		r.Fail(Position{File: r.file}, fmt.Sprintf("--set names %q, which is not among the job's vars", name), remedy)
	}
}

// nameSteps calls a step with no name after its number.
func nameSteps(steps []Step) {
	taken := map[string]bool{}
	for _, step := range steps {
		taken[step.Name] = true
	}
	for i := range steps {
		if steps[i].Name != "" {
			continue
		}
		name := "step" + strconv.Itoa(i+1)
		for taken[name] {
			name += "_"
		}
		steps[i].Name = name
	}
}

// withVars fills the vars into a setting, which must be known when the file is read.
func (r *jobReader) withVars(n *yamlfile.Node) *yamlfile.Node {
	filled := *n
	filled.Text = r.fillVars(n)
	filled.Items, filled.Fields = slices.Clone(n.Items), slices.Clone(n.Fields)
	for i, item := range n.Items {
		filled.Items[i] = r.withVars(item)
	}
	for i, f := range n.Fields {
		filled.Fields[i].Value = r.withVars(f.Value)
	}
	return &filled
}

func (r *jobReader) fillVars(n *yamlfile.Node) string {
	var text strings.Builder
	for _, part := range placeholder.Compile(n.Text, r.vars).Parts {
		if part.Kind == placeholder.Named {
			part.Text = r.job.Vars[r.vars.Names[part.Index]]
		}
		if r.filled += len(part.Text); r.filled > maxExpanded {
			r.check(n.At, tooLargeFilled())
			return ""
		}
		text.WriteString(part.Text)
	}
	return text.String()
}

func (r *jobReader) step(n *yamlfile.Node) Step {
	step := Step{Origin: Origin{Step: n.At, Keys: map[string]Position{}}}
	for _, f := range r.fields(n, "a step", stepKeys...) {
		step.Origin.record(f)
		r.stepKey(&step, f.Key, f.Value)
	}
	// In a step with items, a bare {} is far more likely to be one than an empty record.
	if with := n.Get("with"); with != nil && step.Each != nil {
		for _, argument := range with.Fields {
			if argument.Value.LooksLikePlaceholder() {
				r.Text(argument.Value, "with")
			}
		}
	}
	if r.tasks += step.Each.count(); r.tasks > MaxTasks {
		r.check(step.Origin.At("each"), tooManyTasks())
	}
	return step
}

// record notes where a key's value and its entries are.
func (o Origin) record(f yamlfile.Field) {
	o.Keys[f.Key] = f.Value.At
	switch f.Key {
	case "run":
		if f.Value.TextAt.Line > 0 {
			o.Keys[scriptStart] = f.Value.TextAt
		}
		if f.Value.Commented {
			o.Keys[scriptCut] = f.Value.At
		}
	case "in", "out", "software", "checkpoint":
		for i, item := range f.Value.Items {
			o.Keys[f.Key+"."+strconv.Itoa(i)] = item.At
		}
	case "with", "env":
		for _, inner := range f.Value.Fields {
			o.Keys[f.Key+"."+inner.Key] = inner.Value.At
		}
	}
}

func (r *jobReader) stepKey(step *Step, key string, n *yamlfile.Node) {
	switch key {
	case "name":
		step.Name = r.Text(n, key)
	case "run":
		if n.Kind == yamlfile.List {
			step.Argv = r.texts(n, key)
		} else {
			step.Run = r.Text(n, key)
		}
	case "call":
		step.Call = r.Text(n, key)
	case "with":
		step.With = r.arguments(n)
	case "wasm":
		step.Wasm = r.Text(n, key)
	case "args":
		if strings.ContainsAny(n.Text, " \t\n") {
			r.Fail(n.At, "args is one text with spaces in it", "write a list, with an entry for each argument: [a, b]")
		}
		step.Args = r.texts(n, key)
	case "in":
		for _, entry := range n.Entries() {
			step.In = append(step.In, r.input(entry))
		}
	case "out":
		step.Out = r.texts(n, key)
	case "checkpoint":
		step.Checkpoint = r.texts(n, key)
	case "each":
		step.Each = r.each(n)
	case "keep":
		step.Keep = r.Flag(n, key)
	case "allow_failure":
		step.AllowFailure = r.Flag(n, key)
	case "env":
		step.Env = r.env(n)
	case "to":
		step.To = r.Text(n, key)
	case "from":
		step.From = r.Text(n, key)
	case "spawn":
		step.Spawn = r.Text(n, key)
	default:
		r.resourceKey(step, key, r.withVars(n))
	}
}

// env takes a bare name's value from this process, but only for a file of the user's own.
func (r *jobReader) env(n *yamlfile.Node) map[string]string {
	given, passed := &yamlfile.Node{Kind: yamlfile.List, At: n.At}, map[string]string{}
	for _, entry := range n.Entries() {
		if entry.Kind != yamlfile.Scalar || r.job.Dir == "" || !variableName().MatchString(entry.Text) {
			given.Items = append(given.Items, entry)
		} else if value, set := os.LookupEnv(entry.Text); set {
			passed[entry.Text] = placeholder.Verbatim(entry.Text, value, &r.job.Vars)
		} else {
			r.Fail(entry.At, fmt.Sprintf("env passes a variable on, but %s is not set", entry.Text), "export it, or give it a value: "+entry.Text+"=VALUE")
		}
	}
	maps.Copy(passed, r.textMap(given, "env"))
	return passed
}

// resourceKey reads a key that says where a step may run, and within what limits.
func (r *jobReader) resourceKey(step *Step, key string, n *yamlfile.Node) {
	var err error
	switch key {
	case "needs":
		step.Needs = r.words(n, key)
	case "uses":
		step.Uses = r.words(n, key)
	case "software":
		step.Software = r.texts(n, key)
	case "image":
		step.Image = r.Text(n, key)
	case "where":
		step.Where = r.textMap(n, key)
	case "network":
		step.Network = r.Flag(n, key)
	case "cpus":
		step.CPUs = r.number(n, key, 1)
	case "gpus":
		step.GPUs = r.number(n, key, 0)
	case "at_once":
		step.AtOnce = r.number(n, key, 1)
	case "memory":
		step.Memory, err = units.ParseSize(r.Text(n, key))
	case "timeout":
		step.Timeout, err = units.ParseDuration(r.Text(n, key))
	case "checkpoint_every":
		step.CheckpointEvery, err = units.ParseDuration(r.Text(n, key))
	case "retries":
		step.Retries = new(r.number(n, key, 0))
	case "copies":
		step.Copies = r.number(n, key, 1)
	case "verify":
		step.Verify = r.number(n, key, 1)
	}
	r.failWith(n.At, key, err)
}

// failWith takes an error of the form "cause: remedy".
func (r *reader) failWith(at Position, key string, err error) {
	if err != nil {
		text := err.Error()
		colon := strings.LastIndex(text, ": ")
		r.Fail(at, key+": "+text[:colon], text[colon+len(": "):])
	}
}

func (r *jobReader) arguments(n *yamlfile.Node) map[string]string {
	arguments := map[string]string{}
	for _, f := range r.pairs(n, "with") {
		if f.Value.Kind == yamlfile.List || f.Value.Kind == yamlfile.Mapping && (len(f.Value.Fields) == 0 || !f.Value.LooksLikePlaceholder()) {
			arguments[f.Key] = asJSON(f.Value)
		} else {
			arguments[f.Key] = r.Text(f.Value, "with")
		}
	}
	return arguments
}

func (r *jobReader) input(n *yamlfile.Node) Input {
	if n.Kind != yamlfile.Mapping || n.LooksLikePlaceholder() {
		return Input{Path: r.Text(n, "in")}
	}
	var in Input
	for _, f := range r.fields(n, "an input", inputKeys...) {
		switch text := r.Text(f.Value, f.Key); f.Key {
		case "from":
			in.From = text
		case "as":
			in.Path = text
		case "sha256":
			in.SHA256 = strings.ToLower(text)
		}
	}
	if address, err := url.Parse(in.From); in.Path == "" && err == nil && address.Host != "" {
		_, in.Path = path.Split(address.Path)
	}
	if in.From == "" || in.Path == "" {
		r.Fail(n.At, "this input needs both from and as", "write it like {from: URL_OR_CID, as: PATH}")
	}
	return in
}
