package planner

import (
	"cmp"
	"slices"
)

// demand is what reading something has to wait for.
type demand struct {
	deps []Dep // with repeats
	// named are the deps that write the very paths that are read.
	named []Dep
	// gaps are the deps that have failed already, and left an earlier step short of items.
	gaps []ID
	// unsure says that the names that a glob will match are not yet known.
	unsure bool
}

func (d *demand) add(more demand) {
	d.deps = append(d.deps, more.deps...)
	d.named = append(d.named, more.named...)
}

func (v view) demand(p pattern) (d demand) {
	for w := range v.standing(p) {
		if p.glob == nil && within(p.text, w.path) {
			d.deps, d.named = append(d.deps, Dep{On: w.by}), append(d.named, Dep{On: w.by})
			continue
		}
		optional := v.steps[w.step].AllowFailure
		d.deps = append(d.deps, Dep{On: w.by, Optional: optional})
		if p.glob != nil && !d.unsure {
			_, inside := p.relate(w.path)
			d.unsure = optional || inside || p.glob.folders && p.matches(w.path)
		}
	}
	for id := range v.globbed(p, p.overlaps) {
		d.deps = append(d.deps, Dep{On: id, Optional: v.stepOf(id).AllowFailure})
		d.unsure = p.glob != nil
	}
	d.gaps = v.gaps(p, p.overlaps)
	for _, id := range d.gaps {
		d.deps = append(d.deps, Dep{On: id})
	}
	return d
}

// settle gives the deps that a task needs for a demand. What a gate has waited
// for is left out, but for the named deps and one failure that skips the task.
func (v view) settle(d demand) []Dep {
	deps, doomed := d.named, false
	for _, dep := range d.deps {
		fatal := !dep.Optional && v.failed(dep.On)
		if !v.hasEnded(dep.On) || fatal && !doomed {
			deps, doomed = append(deps, dep), doomed || fatal
		}
	}
	return distinct(deps)
}

// distinct sorts deps in place and keeps one for each ID, the strictest.
func distinct(deps []Dep) []Dep {
	rank := func(d Dep) int64 {
		rank := int64(d.On) << 2
		if d.Stream {
			rank |= 2
		}
		if d.Optional {
			rank |= 1
		}
		return rank
	}
	slices.SortFunc(deps, func(a, b Dep) int { return cmp.Compare(rank(a), rank(b)) })
	return slices.CompactFunc(deps, func(a, b Dep) bool { return a.On == b.On })
}
