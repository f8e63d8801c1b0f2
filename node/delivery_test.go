package node_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var folderSeeds = flag.Uint64("folder-seeds", 8, "how many folders get random jobs, edits and kills")

// everyAction sets up a folder, and returns a job that has each kind of thing to do there, and has ended.
func everyAction(o *owner) ([]*writer, *order) {
	o.wait(o.submit([]*writer{making("res", tree{"res/old/stale": "made1", "res/changed": "made2", "res/next": "made3"})}, false), nil)
	for _, name := range []string{"there", "edited", "photos/1", "parent", "res/thesis", "res/changed", "n", "d/grows", "d/moves", "d/goes", "d/stays"} {
		o.edit(name, o.unique("user"))
	}
	writers := []*writer{
		making("there", tree{"there": large("made4")}),
		making("edited", tree{"edited": "made5"}),
		making("photos", tree{"photos": "made6"}),
		making("parent/new", tree{"parent/new/file": "made7", "parent/new/link": aLink + "file"}),
		making("res", tree{"res/next": "made8"}),
		updating("n", o.seen).appends("n", "+"),
		updating("d", o.seen).appends("d/grows", "+").moves("d/moves", "d/sub/moved").removes("d/goes"),
	}
	j := o.submit(writers, false)
	o.edit("edited", o.unique("user"))
	o.letEnd(j)
	return writers, j
}

func TestKillAtEveryStepOfDelivery(t *testing.T) {
	m := newMachine(t)
	for step, killed := 0, m != nil; killed; step++ {
		killed = false
		t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			o := newOwner(t, m)
			writers, j := everyAction(o)
			reached := o.crash(j, step)
			if step%2 == 0 {
				o.wait(j, nil)
			}
			o.wait(o.submit(writers, true), nil)
			o.wait(j, nil)
			left := slices.DeleteFunc(o.seen.paths(), func(name string) bool { return j.brings[name] != "" || asideMark.MatchString(name) })
			equal(t, "what is left beside the results", fmt.Sprint(left), "[res/changed res/thesis]")
			if killed = reached; !killed && step < 20 {
				t.Errorf("the delivery had only %d steps", step)
			}
		})
	}
}

// With nothing else to do, only the update itself can make the journal sync in time.
func TestKillAtEveryStepOfAnUpdate(t *testing.T) {
	m := newMachine(t)
	for step, killed := 0, m != nil; killed; step++ {
		o := newOwner(t, m)
		o.edit("n", "user")
		writers := []*writer{updating("n", o.seen).appends("n", "+")}
		j := o.submit(writers, false)
		o.letEnd(j)
		killed = o.crash(j, step)
		o.wait(o.submit(writers, true), nil)
	}
}

func TestEditAtEveryStepOfDelivery(t *testing.T) {
	m := newMachine(t)
	for step, reached := 0, true; reached; step++ {
		reached = false
		t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			o, left := newOwner(t, m), step
			_, j := everyAction(o)
			o.wait(j, func() bool {
				if left--; left == -1 {
					for _, name := range []string{"there", "edited", "res/next", "res/old/stale", "n", "d/grows", "d/goes", "d/stays", "d/sub/moved"} {
						o.edit(name, o.unique("user"))
					}
				}
				return false
			})
			reached = left < 0
		})
	}
}

// chance makes up jobs and edits from so few names that they keep meeting.
type chance struct {
	*owner
	*rand.Rand
	// spared are the tops that edits keep out of.
	spared map[string]bool
}

var tops, insides = []string{"a", "b", "c"}, []string{"/x.txt", "/y.txt", "/sub", "/sub/z"}

func (c chance) pick(from []string) string { return from[c.IntN(len(from))] }

func (c chance) content(prefix string) string {
	if c.IntN(4) == 0 {
		return large(c.unique(prefix))
	}
	return c.unique(prefix)
}

func (c chance) edits(most int) (made bool) {
	for range c.IntN(most + 1) {
		name := c.pick(tops)
		if c.spared[name] {
			continue
		}
		if made = true; c.IntN(6) > 0 {
			name += c.pick(insides)
		}
		switch c.IntN(10) {
		case 0:
			c.edit(name, "")
		case 1: // A result must not be written through it.
			target := c.unique("attic/user")
			c.edit(target, target)
			c.edit(name, aLink+filepath.Join(c.dir, target))
		default:
			c.edit(name, c.content("user"))
		}
	}
	return made
}

// folder makes up the contents of a folder result.
func (c chance) folder(top string) tree {
	files := tree{top: aFolder}
	for range c.IntN(5) {
		files.put(top+c.pick(insides), []string{aFolder, aLink + c.unique("made"), c.content("made"), c.content("made"), c.content("made")}[c.IntN(5)])
	}
	return files
}

// update makes up an update in place, if what is at a path allows one.
func (c chance) update(top string) *writer {
	var files []string
	matches, plain := tree{}, true
	for _, name := range c.seen.under(top).paths() {
		content := c.seen[name]
		if matched, _ := path.Match(top+"/*.txt", name); matched {
			matches[name], plain = content, plain && isFile(content)
		}
		if plain = plain && !strings.HasPrefix(content, aLink); isFile(content) {
			files = append(files, name)
		}
	}
	if len(files) == 0 {
		return nil
	}
	file, mark := c.pick(files), c.unique("+")
	switch kind := c.IntN(4); {
	case kind == 0 || !plain || file == top:
		return updating(file, c.seen).appends(file, mark)
	case kind == 1 && len(matches) > 0:
		return updatingEach(top+"/*.txt", matches, mark)
	}
	w := updating(top, c.seen).appends(file, mark)
	if c.IntN(2) == 0 {
		return w.moves(c.pick(files), c.unique(top+"/moved"))
	}
	return w.removes(c.pick(files))
}

func (c chance) writers(top string) []*writer {
	inner := top + c.pick(insides)
	switch c.IntN(9) {
	case 0:
		return []*writer{making(top, tree{top: c.content("made")})}
	case 1:
		return []*writer{making(inner, tree{inner: c.content("made")})}
	case 2:
		return []*writer{making(top+"/*.txt", tree{top + "/x.txt": c.content("made"), top + "/y.txt": c.content("made")})}
	case 3:
		return []*writer{making(top, c.folder(top)), making(inner, tree{inner: c.content("made")})}
	case 4, 5, 6:
		if w := c.update(top); w != nil {
			return []*writer{w}
		}
	}
	return []*writer{making(top, c.folder(top))}
}

// round runs one job until its results are in place, by way of edits, kills and --resume.
func (c chance) round() *order {
	var writers []*writer
	resumes := c.IntN(3)
	clear(c.spared)
	c.edits(8)
	for _, top := range tops {
		for _, w := range c.writers(top) {
			if writers = append(writers, w); c.IntN(8) == 0 {
				w.failing()
			}
			// An edit would make it a new update, and not a repeated one.
			c.spared[top] = resumes > 0 && w.sent != nil
		}
	}
	for try := 0; ; try++ {
		j := c.submit(writers, try > 0)
		if c.edits(3); c.IntN(3) > 0 {
			c.letEnd(j)
		}
		if c.IntN(2) == 0 {
			c.crash(j, c.IntN(16))
			if c.edits(2); try < resumes && c.IntN(2) == 0 {
				continue
			}
		}
		c.wait(j, func() bool { return c.IntN(8) == 0 && c.edits(1) })
		if c.edits(3); c.IntN(2) == 0 {
			c.wait(j, nil)
		}
		if try == resumes {
			return j
		}
	}
}

func TestRandomJobsLoseNothingOfTheUsers(t *testing.T) {
	for seed := range *folderSeeds {
		m := newMachine(t)
		if m == nil {
			return
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			defer m.stop()
			c := chance{newOwner(t, m), rand.New(rand.NewPCG(seed, 0)), map[string]bool{}}
			first := c.round()
			c.round()
			c.round()
			c.wait(first, nil)
		})
	}
}
