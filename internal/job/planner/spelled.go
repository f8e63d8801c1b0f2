package planner

import (
	"path"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/jobs"
)

// spelled is nil unless task i has a script of its own.
func (s *step) spelled(i int) *jobs.Spelled {
	if s.Each == nil || len(s.Each.Spelled) == 0 {
		return nil
	}
	return &s.Each.Spelled[i]
}

// needsSpelledFormat reports a step that an earlier keeper would run wrongly.
func needsSpelledFormat(s jobs.Step) bool {
	return s.Delay > 0 || s.Each != nil && len(s.Each.Spelled) > 0
}

// Sequence is the number of a task of "submit each", and 0 for any other.
func (p *Plan) Sequence(id ID) int {
	s, i, err := p.taskOf(id)
	if err != nil || s.isRoutine() || !s.Lenient || !s.sendsFiles() {
		return 0
	} else if own := s.spelled(i); own != nil {
		return own.Number
	}
	return i + 1
}

// Placer returns a function that gives a value as it names, in a task's folder, the file that is sent for it from dir.
func Placer(dir string) (func(string) string, error) {
	folder, err := openDisk(dir)
	return func(value string) string {
		if leaves(path.Clean(value)) || strings.Contains(value, "..") || strings.Contains(value, `\`) {
			if inside, ok := folder.place(value); ok && inside != outside {
				return nameInside(value, inside)
			}
		}
		return value
	}, err
}

// nameInside keeps ./a and a/, which still name their file there; b/../a might not.
func nameInside(value, inside string) string {
	if inside != path.Clean(value) || slices.Contains(strings.Split(value, "/"), "..") {
		return inside
	}
	return value
}
