package shell

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// List is what one placeholder stands for in [Script.TextOfLists].
type List struct {
	Values []string
	// Variable, if set, names one that holds the value when the script runs.
	Variable string
}

// Quoted returns the places in the scope's names of the placeholders that stand inside quotes.
func (s *Script) Quoted() (indexes []int) {
	for _, site := range s.sites {
		if site.quoting != bare && site.quoting != comment && site.demand == anything {
			indexes = append(indexes, site.part.Index)
		}
	}
	return indexes
}

// TextOfLists is [Script.Text] for named placeholders that stand for any number of values, with
// spaces between them. With repeat, the word around a placeholder is written again for each value.
func (s *Script) TextOfLists(lists []List, repeat bool) (string, error) {
	w := listWriter{lists: lists}
	before := s.texts[0]
	for first := 0; first < len(s.sites) && w.err == nil; {
		end, copies := first+1, len(lists[s.sites[first].part.Index].Values)
		for ; repeat && end < len(s.sites) && !strings.ContainsAny(s.texts[end], blanks+operators); end++ {
			copies = max(copies, len(lists[s.sites[end].part.Index].Values))
		}
		sites, between, after := s.sites[first:end], s.texts[first+1:end], s.texts[end]
		var prefix, suffix string
		if repeat && copies > 1 {
			prefix, suffix, w.err = wordAround(before, between, after)
		}
		w.body.WriteString(strings.TrimSuffix(before, prefix))
		for i := range max(copies, 1) {
			if i > 0 {
				w.body.WriteByte(' ')
			}
			w.body.WriteString(prefix)
			for at, site := range sites {
				if at > 0 {
					w.body.WriteString(between[at-1])
				}
				w.write(site, i)
			}
			w.body.WriteString(suffix)
		}
		first, before = end, after[len(suffix):]
	}
	return w.assignments.String() + w.body.String() + before, w.err
}

const blanks, operators = " \t\n", ";|&<>()"

// quoteless matches a piece of a word that neither opens nor ends a quotation.
const quoteless = "(?:[^'\"`\\\\$;|&<>(){}]" + `|\\[\w.]|\$\w|\$\(\w+\)|\$?\{[\w,.]*\})`

// selfContained matches a text that leaves the quotes as it finds them, so that each copy of it is read alike.
var selfContained = lazy.Regexp(`^(?:` + quoteless + `|'` + quoteless + `*'|"` + quoteless + `*")*$`)

// wordAround returns the end of before and the start of after that belong to the word with the placeholders.
func wordAround(before string, between []string, after string) (prefix, suffix string, err error) {
	word := func() string { return prefix + "x" + strings.Join(between, "x") + "x" + suffix }
	for _, starts := range []string{blanks, blanks + ";|&<>("} {
		for _, ends := range []string{blanks, blanks + ";|&<>)"} {
			prefix, suffix = before[strings.LastIndexAny(before, starts)+1:], after[:strings.IndexAny(after+" ", ends)]
			if selfContained().MatchString(word()) {
				return prefix, suffix, nil
			}
		}
	}
	return "", "", fmt.Errorf("the word %s{}%s cannot be repeated for each item; take the placeholder out of its quotes", prefix, suffix)
}

type listWriter struct {
	lists             []List
	assignments, body strings.Builder
	variables         int
	err               error
}

// write puts in a list's ith value, or its only one.
func (w *listWriter) write(at site, i int) {
	list := w.lists[at.part.Index]
	if list.Variable != "" {
		w.body.WriteString(at.reference(list.Variable))
	}
	if len(list.Values) == 0 {
		return
	}
	value := list.Values[i%len(list.Values)]
	if err := at.check(value); err != nil {
		w.err = err
		return
	}
	text, ok := at.inline(value)
	switch {
	case !ok:
		variable := "MOYAI_VALUE_" + strconv.Itoa(w.variables)
		w.variables++
		w.assignments.WriteString("export " + variable + "=" + Quote(value) + "; ")
		text = at.reference(variable)
	case at.quoting == bare && at.demand == anything && !madeOf(value, parallelChars):
		text = QuoteAsParallel(value)
	}
	w.body.WriteString(text)
}

// parallelChars are those that GNU parallel leaves without quotes.
const parallelChars = nameChars + "-./+"

// QuoteAsParallel is [Quote] in GNU parallel's spelling, for the commands that both programs print.
func QuoteAsParallel(word string) string {
	if madeOf(word, parallelChars) {
		return word
	}
	pieces := strings.Split(word, "'")
	for i, piece := range pieces {
		if piece != "" || word == "" {
			pieces[i] = "'" + piece + "'"
		}
	}
	return strings.Join(pieces, `"'"`)
}
