// Package advice tells a submitter where a task differs from the same command in
// their own shell, and which flag or line mends that. It looks at this process's
// variables and at the job's folder. Where it cannot be sure, it says nothing.
package advice

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/jobs"
)

// step is a step that advice is given for.
type step struct {
	jobs.Step
	shell.Outline
	job   *jobs.Job
	scope placeholder.Scope
	// known is false for a step of which there is only the name.
	known bool
}

func stepOf(job *jobs.Job, name string) *step {
	if at := slices.IndexFunc(job.Steps, func(s jobs.Step) bool { return s.Name == name }); at >= 0 {
		return stepAt(job, at)
	}
	return &step{Step: jobs.Step{Name: name}, job: job}
}

func stepAt(job *jobs.Job, at int) *step {
	s := &step{Step: job.Steps[at], job: job, known: true}
	if s.scope.Item = s.Each != nil; s.scope.Item && s.Each.Table != nil {
		s.scope.Names = slices.Clone(s.Each.Table.Columns)
	} else if s.scope.Item {
		for _, axis := range s.Each.Grid {
			s.scope.Names = append(s.scope.Names, axis.Name)
		}
	}
	s.scope.Names = append(s.scope.Names, slices.Sorted(maps.Keys(job.Vars))...)
	if s.Outline = shell.OutlineOf(s.Run, s.scope); len(s.Argv) > 0 {
		s.Outline = shell.OutlineOf(shell.Join(s.Argv), s.scope)
	}
	return s
}

// sets reports whether the step or its command gives a variable a value.
func (s *step) sets(name string) bool {
	_, given := s.Env[name]
	return given || slices.Contains(s.Sets, name)
}

func (s *step) inFile() bool { return s.Origin.Step.File != "" }

// key spells a step key as its user writes it: as flags, or as a line with the entries that it has already.
func (s *step) key(key string, has []string, values ...string) string {
	var words []string
	if !s.inFile() {
		for _, value := range values {
			words = append(words, "--"+key+" "+shell.Quote(value))
		}
		if !s.known {
			return strings.Join(words, " ") + " (in a job file, under " + key + ")"
		}
		return strings.Join(words, " ")
	}
	for _, value := range slices.Concat(has, values) {
		if shell.Quote(value) != value || strings.ContainsAny(value, ",:@%") {
			value = "'" + strings.ReplaceAll(value, "'", "''") + "'"
		}
		words = append(words, value)
	}
	return key + ": [" + strings.Join(words, ", ") + "]"
}

// adding is [step.key] for a key whose entries are too many or too intricate to repeat.
func (s *step) adding(key string, had int, values ...string) string {
	if s.inFile() && had > 0 {
		return s.key(key, nil, values...) + ", beside the entries that it has"
	}
	return s.key(key, nil, values...)
}

// about starts a sentence with the step's name, unless that is none of the user's.
func (s *step) about(text string) string {
	if s.inFile() {
		return "step " + s.Name + ": " + text
	}
	return text
}

// here is where a path of a task lies on this machine.
func (s *step) here(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.job.Dir, name)
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// firstLine has the line's end. It is empty for all but a plain file.
func firstLine(name string) string {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	start := make([]byte, 512)
	n, _ := file.Read(start) // what cannot be read gives no advice
	return strings.SplitAfter(string(start[:n]), "\n")[0]
}

func appendNew(list []string, texts ...string) []string {
	for _, text := range texts {
		if text != "" && !slices.Contains(list, text) {
			list = append(list, text)
		}
	}
	return list
}
