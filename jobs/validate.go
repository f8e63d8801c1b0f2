package jobs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
)

// The limits of one job.
const (
	MaxSteps = 10_000
	MaxTasks = 1_000_000
)

const (
	maxTitle = 255
	// maxNames bounds the vars of a job, and the columns or axes of a step.
	maxNames = 1000
)

// Keys of an [Origin] that say more about a script.
const (
	// scriptStart is its first character, if its lines and columns are those of its file.
	scriptStart = "run.text"
	// scriptCut is there if a YAML comment ends it.
	scriptCut = "run.comment"
)

// problem is a mistake whose position its finder does not know.
type problem struct{ message, remedy string }

func tooManySteps() *problem {
	return &problem{"the job has more than the limit of " + humanize.Comma(MaxSteps) + " steps", "let one step with each do the work of many"}
}

func tooManyTasks() *problem {
	return &problem{"the job has more than the limit of " + humanize.Comma(MaxTasks) + " tasks", "let each task do several items, or split the job"}
}

func tooLargeFilled() *problem {
	return &problem{fmt.Sprintf("with its placeholders filled in, the job is larger than the limit of %d MiB", maxExpanded>>20),
		"keep long texts in files, and list those under in"}
}

func checkNameCount(what string, count int) *problem {
	if count > maxNames {
		return &problem{fmt.Sprintf("there are more than the limit of %s %s", humanize.Comma(maxNames), what), "keep those that the commands use"}
	}
	return nil
}

// Validate returns an [*Error] for the first mistake that shows without
// looking at any file or peer. It changes nothing.
func (j *Job) Validate() error {
	var r reader
	if len(j.Steps) == 0 {
		return mistake(Position{}, "the job has no steps", "add one")
	}
	if len(j.Steps) > MaxSteps {
		r.check(j.Steps[MaxSteps].Origin.Step, tooManySteps())
	}
	r.check(Position{}, checkTitle("the job", j.Name))
	if j.Scorer != "" {
		r.check(Position{}, checkWord("scorer", j.Scorer))
	}
	r.check(Position{}, checkNameCount("vars", len(j.Vars)))
	vars := slices.Sorted(maps.Keys(j.Vars))
	for _, name := range vars {
		r.check(Position{}, checkPlaceholderName("var", name))
	}
	names, tasks, size := map[string]bool{}, 0, 0
	for i := 0; i < len(j.Steps) && r.Err == nil; i++ {
		step := &j.Steps[i]
		if step.Name == "" {
			r.Fail(step.Origin.Step, fmt.Sprintf("step %d has no name", i+1), "give it one")
		}
		r.check(step.Origin.At("name"), checkTitle("a step", step.Name))
		if names[step.Name] {
			r.Fail(step.Origin.At("name"), fmt.Sprintf("two steps are named %q", step.Name), "give each step a name of its own")
		}
		names[step.Name] = true
		if tasks += step.Each.count(); tasks > MaxTasks {
			r.check(step.Origin.At("each"), tooManyTasks())
		}
		checker := stepChecker{reader: &r, step: step, vars: j.Vars,
			scope: placeholder.Scope{Item: step.Each != nil, Names: append(step.Each.names(), vars...)}}
		r.check(step.Origin.At("each"), checkNameCount("columns or grid keys", len(step.Each.names())))
		if r.Err != nil {
			break
		}
		if size += checker.filledSize(); size > maxExpanded {
			r.check(step.Origin.Step, tooLargeFilled())
		}
		checker.all()
	}
	r.checkStreams(j.Steps)
	return public(r.Err)
}

func checkTitle(of, name string) *problem {
	if len(name) > maxTitle || strings.ContainsFunc(name, unicode.IsControl) {
		return &problem{fmt.Sprintf("%.40q cannot be the name of %s", name, of), fmt.Sprintf("use one line of at most %d bytes", maxTitle)}
	}
	return nil
}

// The length is checked apart, since a counted repeat of these classes takes milliseconds to compile.
var word = lazy.Regexp(`^[\pL\pN_][\pL\pM\pN_.-]*$`)

func checkWord(what, name string) *problem {
	if utf8.RuneCountInString(name) > 128 || !word().MatchString(name) {
		return &problem{fmt.Sprintf("%.80q cannot be the name of a %s", name, what), "use up to 128 letters, digits and _ - . with neither - nor . first"}
	}
	return nil
}

func checkPlaceholderName(what, name string) *problem {
	if name == "cpus" {
		return &problem{"a " + what + " cannot be named cpus, since {cpus} is the number of cores that a task has", "call it threads, say"}
	}
	return checkWord(what, name)
}

// checkScript places a mistake in a script at its line in the file.
func (r *reader) checkScript(of, script string, scope placeholder.Scope, origin Origin) {
	_, err := shell.Compile(script, scope)
	broken, ok := errors.AsType[*shell.Error](err)
	if !ok {
		return
	}
	at, exact := origin.Keys[scriptStart]
	switch {
	case exact && broken.Line > 0:
		at.Line += broken.Line - 1
		at.Column += broken.Column - 1
	case broken.Line > 0:
		at = origin.At("run")
		of += fmt.Sprintf(", at %d:%d of its command", broken.Line, broken.Column)
	default:
		at = origin.At("run")
	}
	if _, cut := origin.Keys[scriptCut]; cut {
		broken.Remedy += "; YAML ends a value at \" #\" unless it is in quotes or below `run: |`"
	}
	r.Fail(at, of+": "+broken.Message, broken.Remedy)
}
