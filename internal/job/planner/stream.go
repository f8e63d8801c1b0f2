package planner

import "fmt"

// maxStreamPairs bounds the writers of a stream times the tasks of a step that reads it.
const maxStreamPairs = 1_000_000

// streamDeps are what each task of a step waits for to read its stream.
func (s *step) streamDeps() (deps []Dep, err error) {
	for _, writer := range s.writers {
		if (len(deps)+writer.size())*s.size() > maxStreamPairs {
			return nil, s.mistake("from", fmt.Sprintf("has so many tasks that, times the writers of %q, they pass the limit of %d", s.From, maxStreamPairs),
				"use fewer readers or writers, or put a step that reads and writes a stream between them")
		}
		for i := range ID(writer.size()) {
			deps = append(deps, Dep{On: writer.first + i, Optional: writer.AllowFailure, Stream: true})
		}
		if writer.gap != none {
			deps = append(deps, Dep{On: writer.gap})
		}
	}
	return deps, nil
}

// Writers lists, in the order of steps and items, the tasks that write the stream that a planned step reads.
func (p *Plan) Writers(step int) (ids []ID) {
	for _, writer := range p.byID[step].writers {
		for i := range ID(writer.size()) {
			ids = append(ids, writer.first+i)
		}
	}
	return ids
}
