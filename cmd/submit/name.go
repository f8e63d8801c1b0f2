package main

import (
	"path"
	"strings"
	"unicode"
)

// defaultName is the name of a command's first program, or "each" where that is not plain to see.
// Every member can read it, so it has no folder, argument or variable.
func defaultName(script string) string {
	const longest = 40
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_./~+-", r)
	}
	for word := range strings.FieldsSeq(script) {
		end := strings.IndexFunc(word+";", special)
		switch next := (word + ";")[end]; {
		case next == '=' && !strings.ContainsAny(word, "'\"`\\({#<>"):
			continue // an assignment, whose value surely ends with this word
		case end > 0 && word[end-1] != '/' && strings.IndexByte(";|&<>", next) >= 0:
			name := []rune(path.Base(word[:end]))
			return string(name[:min(len(name), longest)])
		}
		break
	}
	return "each"
}
