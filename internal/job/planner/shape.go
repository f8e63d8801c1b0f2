package planner

import (
	"cmp"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/placeholder"
)

// shapes are patterns that cover all that a step could read and write, whatever
// its items turn out to be. They stand for a step until it is planned.
type shapes struct {
	reads, writes []pattern
}

func (s *step) shape() *shapes {
	if s.shapes != nil {
		return s.shapes
	}
	s.shapes = &shapes{}
	if s.each != nil {
		s.shapes.reads = append(s.shapes.reads, s.each.pattern)
	}
	if s.sendsFiles() {
		for i := range s.size() {
			for _, name := range s.itemPaths(i) {
				s.shapes.reads = append(s.shapes.reads, pattern{text: name})
			}
		}
	}
	for _, t := range s.reads {
		s.shapes.reads = append(s.shapes.reads, s.widen(t)...)
	}
	for _, t := range s.writes {
		s.shapes.writes = append(s.shapes.writes, s.widen(t)...)
	}
	return s.shapes
}

// shapeIndex finds the steps whose shapes lie near a pattern.
type shapeIndex struct{ tree index[stepShape] }

type stepShape struct {
	step *step
	pattern
}

func (p *Plan) indexShapes(s *step) {
	if !s.shaped {
		s.shaped = true
		p.mayRead.add(s, s.shape().reads)
		p.mayWrite.add(s, s.shape().writes)
	}
}

func (x *shapeIndex) add(s *step, shapes []pattern) {
	for _, shape := range shapes {
		branch := x.tree.branch(shape.key())
		branch.values = append(branch.values, stepShape{s, shape})
	}
}

func (x *shapeIndex) near(p pattern) iter.Seq2[*step, pattern] {
	return func(yield func(*step, pattern) bool) {
		for branch := range x.tree.near(p) {
			for _, v := range slices.Backward(branch.values) {
				if !v.step.gone && !yield(v.step, v.pattern) {
					return
				}
			}
		}
	}
}

// find returns a step for which a shape near p passes a test, or nil.
func (x *shapeIndex) find(p pattern, test func(s *step, shape pattern) bool) *step {
	for s, shape := range x.near(p) {
		if test(s, shape) {
			return s
		}
	}
	return nil
}

// unplannedWriter returns an unplanned step before s that may write at a pattern, or nil.
func (p *Plan) unplannedWriter(s *step, read pattern) *step {
	return p.mayWrite.find(read, func(earlier *step, shape pattern) bool {
		return earlier.index < s.index && !earlier.planned && read.overlaps(shape)
	})
}

// fewItems is how many paths are cheaper to compare than one loose glob is to wait for.
const fewItems = 16

// widen gives patterns that cover a template for every item.
func (s *step) widen(t *template) (covers []pattern) {
	switch {
	case !t.perItem:
		return []pattern{t.fixed}
	case s.each != nil:
		for _, item := range s.each.outlines() {
			covers = append(covers, s.loosen(t, item.value))
		}
	case s.size() > fewItems:
		covers = append(covers, s.loosen(t, s.outlineValues))
	default:
		for i := range s.size() {
			if filled, err := s.fill(t, s.values(i)); err == nil {
				covers = append(covers, filled)
			}
		}
	}
	return covers
}

// Glob syntax for what a placeholder may become.
const (
	anyName = "?*" // not *, since two of those in a row would cross folders
	// anyPath ends a glob: whatever follows the folder that it stands in can match.
	anyPath = "\x00"
	// anywhere voids a glob: the value may climb out of the folder that it stands in.
	anywhere = "\x00\x00"
)

func (s *step) loosen(t *template, outline func(placeholder.Part) string) pattern {
	shared := s.sharedValues()
	loose := *t
	if !t.wild {
		loose.Parts = slices.Clone(t.Parts)
		for i, part := range loose.Parts {
			if part.Kind == placeholder.Literal {
				loose.Parts[i].Kind = placeholder.Fixed
			}
		}
	}
	source := loose.source(func(part placeholder.Part) string {
		if s.ofItem(part) {
			return outline(part)
		}
		return escape(part.Value(shared))
	})
	climbs := strings.Contains(source, anywhere) || slices.Contains(strings.Split(source, "/"), "..") && strings.ContainsAny(source, anyPath+"*")
	if before, _, cut := strings.Cut(source, anyPath); cut {
		source = before[:strings.LastIndexByte(before, '/')+1] + "**"
	}
	cover, err := parseGlob(source, t.writes || s.each == nil)
	if err != nil || climbs {
		cover, _ = parseGlob("**", true)
	}
	return cover
}

// outlineValues covers what a placeholder is for all the items of a list, grid or table.
func (s *step) outlineValues(part placeholder.Part) string {
	outline := anyName
	for i := range s.size() {
		switch value := part.Value(s.values(i)); {
		case strings.Contains(value, ".."):
			return anywhere
		case value == "" || value == "." || strings.Contains(value, "/"):
			outline = anyPath
		}
	}
	return outline
}

// outline is glob syntax for an item of an each glob, in a form that can be
// taken apart: neither its folder nor its name ends in **.
type outline struct {
	folder []segment
	name   segment
}

func (e *eachGlob) outlines() (outlines []outline) {
	var literal []segment
	for part := range strings.SplitSeq(e.text, "/") {
		literal = append(literal, segment{text: part})
	}
	alternatives := [][]segment{literal}
	if e.glob != nil {
		alternatives = e.glob.alternatives
	}
	for _, alternative := range alternatives {
		for _, whole := range endings(alternative) {
			if last := len(whole) - 1; last >= 0 {
				for _, folder := range endings(whole[:last]) {
					outlines = append(outlines, outline{folder, whole[last]})
				}
			}
		}
	}
	return outlines
}

// endings spells a final ** in its two senses: nothing, and at least one name.
func endings(segments []segment) [][]segment {
	last := len(segments) - 1
	if last < 0 || !segments[last].deep() {
		return [][]segment{segments}
	}
	return append(endings(segments[:last]), append(slices.Clip(segments), parseSegment(anyName)))
}

func (o outline) value(part placeholder.Part) string {
	folder := ""
	for _, s := range o.folder {
		folder += s.outline() + "/"
	}
	switch part.Kind {
	case placeholder.Item:
		return folder + o.name.outline()
	case placeholder.NoExt:
		return folder + o.stem()
	case placeholder.Base:
		return o.name.outline()
	case placeholder.BaseNoExt:
		return o.stem()
	case placeholder.Folder:
		return cmp.Or(strings.TrimSuffix(folder, "/"), root)
	default:
		return anyName
	}
}

// outline keeps the plain text at both ends of a segment.
func (s segment) outline() string {
	switch {
	case s.wild == "":
		return escape(s.text)
	case s.deep():
		return s.wild
	case s.head == "" && s.tail == "":
		return anyName
	}
	return escape(s.head) + "*" + escape(s.tail)
}

func (o outline) stem() string {
	name := o.name
	if name.wild == "" {
		return escape(placeholder.Part{Kind: placeholder.NoExt}.Value(placeholder.Values{Item: name.text}))
	}
	if strings.HasPrefix(name.head, ".") {
		return ".*"
	}
	if extension := path.Ext(name.tail); extension != "" {
		name.tail = strings.TrimSuffix(name.tail, extension)
	} else {
		name.head, _, _ = strings.Cut(name.head, ".")
		name.tail = ""
	}
	return name.outline()
}
