package registry

import (
	"path"
	"strings"
	"unicode"

	"github.com/moyai-net/moyai/jobs"
)

// publicName is what other members are told that a job is called. "submit each" names a job after the
// first word of its command, which may be a path or a variable's value. Of that they learn only the program.
func publicName(job *jobs.Job) string {
	if len(job.Steps) != 1 || job.Steps[0].Name != "each" || strings.ContainsFunc(job.Name, unicode.IsSpace) {
		return job.Name
	}
	command := strings.TrimPrefix(job.Steps[0].Run, "exec < {}; ") // that is for --pipe
	literal, _, _ := strings.Cut(job.Name, "{")                    // placeholders may have been respelt
	if !strings.HasPrefix(command, literal) || job.Name == programOf(job.Name) {
		return job.Name
	}
	return programOf(command)
}

// programOf names a command's first program, with no folder, or gives "each" where that is not plain to see.
func programOf(command string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_./~+-", r)
	}
	for word := range strings.FieldsSeq(command) {
		end := strings.IndexFunc(word+";", special)
		switch next := (word + ";")[end]; {
		case next == '=' && !strings.ContainsAny(word, "'\"`\\({#<>"):
			continue // an assignment, whose value surely ends with this word
		case end > 0 && word[end-1] != '/' && strings.IndexByte(";|&<>", next) >= 0:
			return path.Base(word[:end])
		}
		break
	}
	return "each"
}
