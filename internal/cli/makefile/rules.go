package makefile

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// instance is one running make, as hook.mk tells of it.
type instance struct {
	log, dir string
	// program is its $(MAKE).
	program string
	phony   map[string]bool
	// defines are the variables that its Makefiles or its command line set or export.
	defines map[string]bool

	mu sync.Mutex
	// read is how much of the log is in recipes.
	read    int64
	recipes map[string]*recipe
}

// recipe is what one line of a target leaves for the next. make runs them in turn.
type recipe struct {
	// at is where the log has its rule, which is too large to keep for every target.
	at int64
	// before is the target as the first line found it, or nil.
	before os.FileInfo
	// made are the paths that earlier lines have written, or may have.
	made []string
}

// rule is a target whose recipe is under way.
type rule struct {
	*instance
	*recipe
	target            string
	normal, orderOnly []string
	// member is true if the target is an archive, of which this rule makes one member.
	member bool
}

// ruleLines is the length of a rule in the log: target, prerequisites, order-only ones, and member in brackets.
const ruleLines = 4

var exportLine = lazy.Regexp(`(?m)^ *(?:[^\t#\n]*:\s*)?export[ \t]+([\w \t]+)`)

func readInstance(log, dir string) (*instance, error) {
	text, err := os.ReadFile(log + ".facts")
	facts := strings.Split(string(text), "\n")
	if err != nil || len(facts) < 3 {
		return nil, fmt.Errorf("make has not told of itself in %s.facts", log)
	}
	phony, _ := os.ReadFile(log + ".phony") // there is none if no target is
	m := &instance{log: log, dir: dir, program: facts[0], phony: setOf(string(phony)), defines: setOf(facts[2]), recipes: map[string]*recipe{}}
	for _, name := range m.names(facts[1]) {
		if filepath.Ext(name) == ".d" {
			continue
		}
		text, _ := os.ReadFile(from(dir, name)) // it may have been a pipe
		for _, match := range exportLine().FindAllSubmatch(text, -1) {
			for name := range strings.FieldsSeq(string(match[1])) {
				m.defines[name] = true
			}
		}
	}
	return m, nil
}

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

func (b *Build) ruleOf(l line, variable string) (*rule, error) {
	log, target, _ := strings.Cut(variable, " ")
	b.mu.Lock()
	m, err := b.makes[log], error(nil)
	if m == nil {
		if m, err = readInstance(log, l.Dir); err == nil {
			b.makes[log] = m
		}
	}
	b.mu.Unlock()
	if err != nil {
		return nil, err
	}
	file, err := os.Open(log)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r := &rule{instance: m, recipe: m.recipeOf(file, target), target: target}
	if r.recipe == nil {
		return nil, fmt.Errorf("make has not told the prerequisites of %q", target)
	}
	fields, _ := nextRule(readerAt(file, r.at))
	if r.member = fields[3] != "()"; !r.isPhony() {
		r.normal, r.orderOnly = m.names(fields[1]), m.names(fields[2])
	}
	return r, nil
}

func readerAt(file *os.File, at int64) *bufio.Reader {
	return bufio.NewReader(io.NewSectionReader(file, at, 1<<62))
}

// nextRule gives a size of 0 if make has not finished writing one.
func nextRule(log *bufio.Reader) (fields [ruleLines]string, size int64) {
	for i := range fields {
		text, err := log.ReadString('\n')
		if err != nil {
			return fields, 0
		}
		fields[i], size = strings.TrimSuffix(text, "\n"), size+int64(len(text))
	}
	return fields, size
}

// recipeOf catches up with the log. A target with several double-colon rules is there once for each.
func (m *instance) recipeOf(log *os.File, target string) *recipe {
	m.mu.Lock()
	defer m.mu.Unlock()
	for reader := readerAt(log, m.read); ; {
		fields, size := nextRule(reader)
		if size == 0 {
			return m.recipes[target]
		}
		before, _ := os.Lstat(from(m.dir, fields[0]))
		m.recipes[fields[0]], m.read = &recipe{at: m.read, before: before}, m.read+size
	}
}

// names splits a list from make, which does not mark the spaces inside a name, into the paths that exist and are not phony.
func (m *instance) names(list string) (names []string) {
	const mostWords = 16
	words := strings.Split(list, " ")
	for i, word := range words {
		if word == "" || m.phony[word] {
			continue
		}
		// "a b" may be one name although "a" is a file too. It is only looked for then if "b" is not.
		plain := exists(from(m.dir, word))
		if plain {
			names = append(names, word)
		}
		if plain && (i+1 == len(words) || words[i+1] != "" && exists(from(m.dir, words[i+1]))) {
			continue
		}
		for end := i + 2; end <= min(len(words), i+mostWords); end++ {
			if name := strings.Join(words[i:end], " "); exists(from(m.dir, name)) {
				names = append(names, name)
			}
		}
	}
	return names
}

var customary = strings.Fields("all check dist distcheck help test tests")

// isPhony also knows the customary names, which old Makefiles do not declare.
func (r *rule) isPhony() bool {
	name := r.target
	bare := !strings.ContainsAny(name, "./")
	return r.phony[name] || slices.Contains(customary, name) ||
		bare && (strings.HasSuffix(name, "clean") || strings.HasPrefix(strings.TrimPrefix(name, "un"), "install"))
}

// spoil has the next make run a recipe again that has changed its target and could not finish.
func (r *rule) spoil() {
	name := from(r.dir, r.target)
	switch now, err := os.Lstat(name); {
	case err != nil, r.isPhony(), r.before != nil && now.ModTime().Equal(r.before.ModTime()):
	case r.before == nil && len(r.normal) == 0 && slices.Contains(r.made, filepath.Clean(r.target)):
		_ = os.Remove(name) // with no prerequisite, it would be up to date at any age
	case now.Mode().Type() != os.ModeSymlink:
		_ = os.Chtimes(name, time.Time{}, time.Unix(1, 0))
	}
}

// from gives the absolute path of one that starts at a folder.
func from(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}
