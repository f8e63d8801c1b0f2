package makefile

import (
	"os"
	"slices"
	"strings"
)

// arguments are those of a make.
type arguments struct {
	options, goals []string
	// jobs is true if they say how many recipes run at a time, and pretend if only the lines with a + do.
	jobs, pretend bool
}

var longWithValue = []string{"--directory", "--eval", "--file", "--makefile", "--include-dir", "--old-file", "--assume-old", "--what-if", "--new-file", "--assume-new"}

func readArguments(words []string) (a arguments) {
	for i := 0; i < len(words); i++ {
		word, takesNext := words[i], false
		nextIsNumber := i+1 < len(words) && strings.Trim(words[i+1], "0123456789.") == ""
		switch name, _, _ := strings.Cut(word, "="); {
		case strings.HasPrefix(word, "--"):
			a.jobs = a.jobs || name == "--jobs"
			takesNext = slices.Contains(longWithValue, word) || nextIsNumber && slices.Contains([]string{"--jobs", "--load-average", "--max-load"}, word)
		case strings.HasPrefix(word, "-"):
			// The first letter that takes a value ends the letters.
			letters := word
			if at := strings.IndexAny(word, "CEfIoWjlO"); at >= 0 {
				letters = word[:at+1]
				takesNext = letters == word && word[at] != 'O' && (nextIsNumber || word[at] != 'j' && word[at] != 'l')
			}
			a.jobs, a.pretend = a.jobs || strings.Contains(letters, "j"), a.pretend || strings.ContainsAny(letters, "ntq")
		case name == word:
			a.goals = append(a.goals, word)
			continue
		}
		if a.options = append(a.options, word); takesNext && i+1 < len(words) {
			i++
			a.options = append(a.options, words[i])
		}
	}
	return a
}

// inheritedFlags are the options in MAKEFLAGS, whose first word may lack its dash.
func inheritedFlags() []string {
	flags, _, _ := strings.Cut(" "+os.Getenv("MAKEFLAGS"), " -- ")
	words := strings.Fields(flags)
	if len(words) > 0 && !strings.HasPrefix(words[0], "-") && !strings.Contains(words[0], "=") {
		words[0] = "-" + words[0]
	}
	return words
}

// inTurn gives each goal a make of its own if one of them cleans. Whoever types "clean all" with no -j means one after the other.
func (a arguments) inTurn() (runs [][]string) {
	if len(a.goals) < 2 || !slices.ContainsFunc(a.goals, cleans) {
		return [][]string{slices.Concat(a.options, a.goals)}
	}
	for _, goal := range a.goals {
		runs = append(runs, slices.Concat(a.options, []string{goal}))
	}
	return runs
}

func cleans(goal string) bool {
	return strings.Contains(goal, "clean") || goal == "clobber" || goal == "mrproper"
}
