package planner_test

import (
	"fmt"
	"hash/fnv"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/jobs"
)

// paths lists the files of a tree and their folders, sorted.
func (t tree) paths() []string {
	all := map[string]bool{}
	for name := range t {
		for ; name != "."; name = path.Dir(name) {
			all[name] = true
		}
	}
	return sortedKeys(all)
}

// collect lists the outermost paths that outputs name in a task's folder.
func collect(outputs []task.Output, files tree) (names []string) {
	for _, name := range files.paths() {
		declared := slices.ContainsFunc(outputs, func(o task.Output) bool {
			return !o.Print && o.Path == name || o.Glob && doublestar.MatchUnvalidated(o.Path, name)
		})
		if declared && !slices.ContainsFunc(names, func(outer string) bool { return within(name, outer) }) {
			names = append(names, name)
		}
	}
	return names
}

// scramble is the command of every random step. All that it writes, names too,
// depends on all that it reads. An output with no extension is a folder. In a
// step whose name ends in !, some tasks fail.
func scramble(step, item string, outputs []string, inputs tree) (written tree, ok bool) {
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, step, item, inputs)
	digest := hash.Sum64() >> 8
	written = tree{}
	for _, output := range outputs {
		names := []string{output}
		if strings.Contains(output, "*") {
			names = nil
			for i := range 1 + digest%3 {
				names = append(names, strings.Replace(output, "*", fmt.Sprintf("%x", digest%0xffffff+i), 1))
			}
		} else if path.Ext(output) == "" {
			names = []string{output + "/.mark"} // no glob matches it, so the folder never runs empty
			for i, inner := range []string{"a.txt", "b.txt", "c.dat", "sub/.mark", "sub/a.txt"} {
				if digest>>min(i, 3)&1 == 0 {
					names = append(names, output+"/"+inner)
				}
			}
		}
		for _, name := range names {
			written[name] = fmt.Sprintf("%s %x", step, digest)
		}
	}
	return written, !strings.HasSuffix(step, "!") || digest%5 > 1
}

// origin is an output that no later one has replaced.
type origin struct {
	keep, read bool
	failed     bool
}

// model runs steps from top to bottom in one folder, with none of the planner's code.
type model struct {
	folder  tree
	origins map[string]origin
	ever    []string        // each file that a task wrote, or failed to
	seen    map[string]tree // each task's inputs
}

func (m model) clone() model {
	return model{maps.Clone(m.folder), maps.Clone(m.origins), slices.Clip(m.ever), maps.Clone(m.seen)}
}

func (m model) originOf(name string) string {
	for ; name != "."; name = path.Dir(name) {
		if _, ok := m.origins[name]; ok {
			return name
		}
	}
	return ""
}

func (m model) failedAbove(name string) bool {
	return name != "." && (m.origins[name].failed || m.failedAbove(path.Dir(name)))
}

// glob matches the job's own names if it can, and else the submitter's.
func (m model) glob(pattern string) (names []string) {
	own := tree{}
	for name := range m.folder {
		if m.originOf(name) != "" {
			own[name] = ""
		}
	}
	match := func(files tree) []string {
		return slices.DeleteFunc(files.paths(), func(name string) bool {
			return strings.HasPrefix(path.Base(name), ".") || !doublestar.MatchUnvalidated(pattern, name)
		})
	}
	if names = match(own); len(names) > 0 || len(match(named(strings.Join(m.ever, " ")))) > 0 {
		return names
	}
	return match(m.folder)
}

// read copies out what paths and globs name. It fails if one names nothing, or a failed task's output.
func (m model) read(reads []string) (inputs tree, ok bool) {
	inputs = tree{}
	for _, read := range reads {
		names := []string{read}
		if strings.Contains(read, "*") {
			names = m.glob(read)
		} else if m.failedAbove(read) {
			return nil, false
		}
		found := false
		for file, content := range m.folder {
			if slices.ContainsFunc(names, func(name string) bool { return within(file, name) }) {
				inputs[file], found = content, true
			}
		}
		if !found {
			return nil, false
		}
	}
	for file := range inputs {
		if name := m.originOf(file); name != "" {
			m.origins[name] = origin{keep: m.origins[name].keep, read: true}
		}
	}
	return inputs, true
}

// impossible outputs are the job's folder itself, and those inside a file.
func impossible(output string) bool {
	return output == "." || strings.Contains(output, ".txt/") || strings.Contains(output, ".dat/")
}

// run runs a step, and reports whether it made sense.
func (m *model) run(step jobs.Step) bool {
	items := []string{""}
	if step.Each != nil {
		if items = step.Each.Values; step.Each.Glob != "" {
			items = m.glob(step.Each.Glob)
		}
	}
	var ends []func()
	var taken []string
	for i, item := range items {
		fill := strings.NewReplacer("{}", item, "{/}", path.Base(item), "{//}", path.Dir(item), "{#}", strconv.Itoa(i+1),
			"{.}", strings.TrimSuffix(item, path.Ext(item)), "{/.}", strings.TrimSuffix(path.Base(item), path.Ext(item))).Replace
		var reads, declared []string
		if step.Each != nil && step.Each.Glob != "" {
			reads = append(reads, item)
		}
		for _, in := range step.In {
			reads = append(reads, path.Clean(fill(in.Path)))
		}
		var outputs []task.Output
		for _, out := range step.Out {
			out = path.Clean(fill(out))
			declared, outputs = append(declared, out), append(outputs, task.Output{Path: out, Glob: strings.Contains(out, "*")})
		}
		inputs, ok := m.read(reads)
		if !ok || slices.ContainsFunc(declared, impossible) {
			return false
		}
		m.seen[step.Name+":"+item] = inputs
		written, ok := scramble(step.Name, item, declared, inputs)
		names := collect(outputs, written)
		for _, name := range names {
			if slices.ContainsFunc(taken, func(other string) bool { return within(name, other) || within(other, name) }) {
				return false // two tasks write one path
			}
		}
		taken = append(taken, names...)
		ends = append(ends, func() { m.write(names, written, origin{keep: step.Keep, failed: !ok}) })
	}
	for _, end := range ends {
		end()
	}
	return len(items) > 0 && len(items) <= 24
}

func (m *model) write(names []string, written tree, from origin) {
	m.ever = append(m.ever, sortedKeys(written)...)
	for _, name := range names {
		m.folder.remove(name)
		maps.DeleteFunc(m.origins, func(inner string, _ origin) bool { return within(inner, name) })
		m.origins[name] = from
	}
	if !from.failed {
		maps.Copy(m.folder, written)
	}
}

// results writes what should come back over a copy of the submitter's folder.
func (m model) results(local tree, keepAll bool) tree {
	files := maps.Clone(local)
	for name, from := range m.origins {
		if from.failed || from.read && !from.keep && !keepAll {
			continue
		}
		files.remove(name)
		for file, content := range m.folder {
			if within(file, name) {
				files[file] = content
			}
		}
	}
	return files
}

// settled leaves out the paths of failed tasks, where any earlier version may remain.
func (m model) settled(files tree) tree {
	maps.DeleteFunc(files, func(name, _ string) bool { return m.origins[m.originOf(name)].failed })
	return files
}
