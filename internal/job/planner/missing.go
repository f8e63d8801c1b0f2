package planner

import (
	"fmt"
	"path"

	"github.com/moyai-net/moyai/internal/syntax/suggest"
)

// maxCandidates bounds the search for what a mistyped path was meant to be.
const maxCandidates = 2000

// absent is the error for a path that a task reads and that is not there.
func (v view) absent(s *step, r read, local []string) error {
	w := v.cover(r.text)
	if w == unwritten {
		return s.mistake(r.from.key, fmt.Sprintf("reads %q, but no earlier step writes it and ./%s does not exist", r.text, r.text),
			v.remedy(s, r.text, local))
	}
	remedy := "check the name against what that step's command makes"
	var names []string
	folder, _ := v.output(w.by, w.path)
	for _, entry := range folder.Contents[:min(len(folder.Contents), maxCandidates)] {
		names = append(names, below(w.path)+entry.Path)
	}
	if meant, ok := suggest.Closest(r.text, names); ok {
		remedy = fmt.Sprintf("did you mean %q?", meant)
	}
	return s.mistake(r.from.key, fmt.Sprintf("reads %q, but %q as step %q wrote it holds no such thing", r.text, w.path, v.steps[w.step].Name), remedy)
}

// unmatched is the error for a glob that matches nothing.
func (v view) unmatched(s *step, key string, p pattern, local []string) error {
	text := p.text
	if key == "each" && s.each.typed != "" {
		text = s.Each.Glob
	}
	what := fmt.Sprintf("reads %q, which matches nothing", text)
	if wanted := v.demand(p); len(wanted.deps) > 0 && v.claims(p) {
		return s.mistake(key, fmt.Sprintf("%s that step %q wrote", what, v.stepOf(wanted.deps[0].On).Name),
			"check what that step writes, and whether its tasks succeeded")
	}
	return s.mistake(key, what+" in the job's folder or among the outputs of earlier steps", v.remedy(s, p.text, local))
}

// remedy guesses what a step meant to read: an output, or one of the local names given.
func (v view) remedy(s *step, name string, local []string) string {
	for _, later := range v.steps[s.index:] {
		for _, t := range later.writes {
			if later != s && !t.perItem && t.fixed.matches(name) {
				return fmt.Sprintf("step %q writes it, but steps run from top to bottom: move that step up", later.Name)
			}
		}
	}
	writer := map[string]string{}
	var names []string
	note := func(output string, by *step) {
		for ; output != root && len(names) < maxCandidates; output = path.Dir(output) {
			writer[output], names = by.Name, append(names, output)
		}
	}
	for _, earlier := range before(v.unplanned, s.index) {
		for _, shape := range earlier.shape().writes {
			note(shape.anchor(), earlier)
		}
	}
	for w := range v.standing(pattern{text: root}) {
		note(w.path, v.steps[w.step])
	}
	meant, ok := suggest.Closest(name, append(names, local...))
	switch {
	case ok && writer[meant] != "":
		return fmt.Sprintf("did you mean %q, written by step %q?", meant, writer[meant])
	case ok:
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return "check the spelling, or add it to the out of the earlier step that makes it"
}
