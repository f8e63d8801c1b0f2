package advice

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/jobs"
)

var quote = shell.Quote

// inputs are the paths and globs that the task was sent.
func (f *failure) inputs() (paths []string) {
	for _, in := range f.In {
		paths = append(paths, path.Clean(f.fill(in.Path)))
	}
	if !f.known || f.Each != nil && (f.Each.SendFiles || f.Each.Glob != "") {
		for _, value := range append([]string{f.values.Item}, f.values.Named[:len(f.values.Named)-len(f.job.Vars)]...) {
			if value != "" && exists(f.here(value)) {
				paths = append(paths, path.Clean(value))
			}
		}
	}
	return paths
}

func (f *failure) outputs() (paths []string) {
	for _, out := range f.Out {
		paths = append(paths, path.Clean(f.fill(out)))
	}
	return paths
}

// among reports whether a path is one of some paths and globs, or lies in one.
func among(name string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		inside, _ := doublestar.Match(pattern+"/**", name)
		return inside || pattern == "." || strings.HasPrefix(name+"/", pattern+"/")
	})
}

// above reports whether a folder leads to one of some paths.
func above(folder string, paths []string) bool {
	return slices.ContainsFunc(paths, func(name string) bool { return strings.HasPrefix(name, folder+"/") })
}

func (f *failure) sent(name string) bool {
	return filepath.IsLocal(name) && among(path.Clean(name), f.inputs())
}

// unsent reports whether the job's folder has a path that the task's lacked.
func (f *failure) unsent(name string) bool {
	name = path.Clean(name)
	all := append(f.inputs(), f.outputs()...)
	return filepath.IsLocal(name) && name != "." && !among(name, all) && !above(name, all) && f.couldSend(name)
}

// couldSend reports whether the job's folder has a path or a glob's match, or an earlier step writes it.
func (f *failure) couldSend(name string) bool {
	if matches, _ := filepath.Glob(f.here(name)); len(matches) > 0 || exists(f.here(name)) {
		return true
	}
	earlier := f.job.Steps[:max(0, slices.IndexFunc(f.job.Steps, func(s jobs.Step) bool { return s.Name == f.Name }))]
	return slices.ContainsFunc(earlier, func(s jobs.Step) bool {
		return slices.ContainsFunc(s.Out, func(out string) bool { return path.Clean(f.fill(out)) == name })
	})
}

// words are those of the command, with their placeholders.
func (f *failure) words() (words []string) {
	for _, call := range f.Calls {
		for _, word := range call {
			words = appendNew(words, word, word[strings.Index(word, "=")+1:])
		}
	}
	return appendNew(words, f.Writes...)
}

// general spells a path so that it fits every task of the step.
func (f *failure) general(name string) string {
	if f.report.Item == "" {
		return name
	}
	for _, word := range append(f.words(), "{}") {
		if filled := path.Clean(f.fill(word)); placeholder.Compile(word, f.scope).HasPlaceholder() && !strings.ContainsAny(word, `"'$`) {
			if rest, starts := strings.CutPrefix(name, filled); starts && (rest == "" || rest[0] == '.') {
				return word + rest
			}
		}
	}
	if stem := path.Clean(f.fill("{.}")); strings.HasPrefix(name, stem+".") {
		return "{.}" + name[len(stem):]
	}
	return name
}

func (f *failure) notSent(names ...string) string {
	if len(names) == 0 {
		return ""
	}
	var general []string
	for _, name := range names {
		general = append(general, f.general(name))
	}
	return fmt.Sprintf("the task was not sent %s; to send that: %s", strings.Join(names, ", "), f.adding("in", len(f.In), general...))
}

var (
	// A path in a message is in quotes, before a colon, or has a dot or a slash.
	quotedPath = lazy.Regexp("(?:^|[\\s(=])['\"‘`]([^'\"‘’`\n]+)['\"’]")
	barePath   = lazy.Regexp(`(?:^|: )([^:'"‘]+): (?:No such file|File exists)`)
	dottedPath = lazy.Regexp(`[^\s:'"‘’(),\[\]=]*[./][^\s:'"‘’(),\[\]]*[^\s:'"‘’(),\[\].]`)
	// taskFolder starts the paths that a program has made absolute, under any sandbox.
	taskFolder = lazy.Regexp(`^(/.*?)??/task/`)

	isMissing = lazy.Regexp(`(?i)no such file|not found|does not exist|(can't|cannot|could ?n[o']t|unable to|fail(ed)? to) (open|find|locate|load|stat|access|remove)|no rule to make`)
	isDenied  = lazy.Regexp(`(?i)permission denied|is a directory|invalid|format`)
	isWrite   = lazy.Regexp(`(?i)output|writ(e|ing)\b|creat(e|ing)\b|cannot (touch|move)|nonexistent`)
	isThere   = lazy.Regexp(`(?i)file exists|already exists`)
)

// pathsIn lists what may be paths in the lines that a pattern matches, each with its line.
func (f *failure) pathsIn(pattern *regexp.Regexp) (names []string, lines map[string]string) {
	lines = map[string]string{}
	for line := range strings.Lines(f.text) {
		if !pattern.MatchString(line) {
			continue
		}
		found := dottedPath().FindAllString(line, 10)
		for _, match := range append(quotedPath().FindAllStringSubmatch(line, 10), barePath().FindAllStringSubmatch(line, 10)...) {
			found = slices.Insert(found, 0, match[1])
		}
		for _, name := range found {
			// A line may start with the script or the program that speaks.
			if rest, speaks := strings.CutPrefix(line, name+":"); !speaks || strings.HasPrefix(rest, " No such") {
				if !exists(f.here(name)) {
					name = taskFolder().ReplaceAllString(name, "")
				}
				names, lines[path.Clean(name)] = appendNew(names, path.Clean(name)), line
			}
		}
	}
	return names, lines
}

func (f *failure) madeFolder() string {
	names, _ := f.pathsIn(isThere())
	for _, name := range names {
		if above(name, f.outputs()) && !f.sent(name) {
			return fmt.Sprintf("the folder %s was made for the task, since an output lies in it; let the command take it as it is (mkdir -p), or name the folder in place of that output: %s",
				name, f.key("out", nil, f.general(name)))
		}
	}
	return ""
}

var noModule = lazy.Regexp(`No module named '?([\w.]+)|Can't locate (\S+\.pm) in|Cannot find module '(\.[^']+)'`)

func (f *failure) module() string {
	for _, module := range f.matches(noModule()) {
		file := strings.ReplaceAll(module, ".", "/")
		// A script finds modules beside itself.
		for _, folder := range f.inputFolders() {
			for _, name := range []string{file + ".py", file, module, module + ".js"} {
				name = path.Join(folder, name)
				if sources, _ := doublestar.Glob(os.DirFS(f.here(name)), "*.{py,js}"); f.unsent(name) && (len(sources) > 0 || path.Ext(name) != "") {
					return f.notSent(name)
				}
			}
		}
		// To look for a part of a package, Python would run that package.
		if file == module && f.known && len(f.Software) == 0 && f.Image == "" && strings.Contains(f.text, "No module named") {
			if software := f.pythonWith(module); software != "" {
				return fmt.Sprintf("this machine's Python has the module %s; to send that along: %s", module, f.key("software", nil, software))
			}
		}
	}
	return ""
}

func (f *failure) inputFolders() []string {
	var folders []string
	for _, input := range f.inputs() {
		folders = appendNew(folders, path.Dir(input))
	}
	return appendNew(folders, ".")
}

var noIndex = lazy.Regexp(`(?im)^.*\b(no|not|unable|fail|failed|only|without|missing|requires?)\b.*\b(index|indexed|fai)\b.*$`)

// indexEndings are those of the files that programs look for beside one that they are given, and seldom name.
var indexEndings = []string{".fai", ".gzi", ".bai", ".csi", ".crai", ".tbi", ".amb", ".ann", ".bwt", ".pac", ".sa", ".*.bt2", ".*.ht2"}

func (f *failure) index() string {
	if !noIndex().MatchString(f.text) {
		return ""
	}
	var names []string
	for _, word := range append(f.words(), f.inputs()...) {
		file := path.Clean(f.fill(word))
		if exists(f.here(file)) && !f.sent(file) {
			continue
		}
		candidates := []string{strings.TrimSuffix(file, ".bam") + ".bai"}
		for _, ending := range indexEndings {
			candidates = append(candidates, file+ending)
		}
		for _, name := range candidates {
			if found, _ := doublestar.Glob(os.DirFS(f.job.Dir), name); len(found) > 0 && !strings.ContainsAny(file, "*?") && f.unsent(found[0]) {
				names = appendNew(names, name)
			}
		}
	}
	return f.notSent(names...)
}

var (
	outputOption = lazy.Regexp(`^(-o|--out(put)?|tee)$`)
	opensToWrite = lazy.Regexp(`open\(.*, *\\?['"][wax]|savefig\(|\.save\(|\.to_csv\(|\.write_(text|bytes)\(`)
)

// writes reports whether the command meant to write a path that a line says is missing.
func (f *failure) writes(name, line string) bool {
	targets := slices.Clone(f.Writes)
	for _, words := range f.Calls {
		for i, word := range words[1:] {
			if outputOption().MatchString(words[i]) || words[0] == "ffmpeg" && i == len(words)-2 {
				targets = append(targets, word)
			}
		}
	}
	return slices.ContainsFunc(targets, func(target string) bool { return path.Clean(f.fill(target)) == name }) ||
		isWrite().MatchString(strings.ReplaceAll(line, name, "")) || strings.Contains(line, "[Errno 2]") && opensToWrite().MatchString(f.text+f.Run)
}

var isSource = lazy.Regexp(`\.(h|hh|hpp|inc)$`)

func (f *failure) missingPath() string {
	var unsent []string
	names, lines := f.pathsIn(isMissing())
	moves := slices.ContainsFunc(f.Calls, func(words []string) bool { return words[0] == "cd" || words[0] == "pushd" })
	for _, name := range names {
		folder := path.Dir(name)
		switch {
		case isDenied().MatchString(strings.ReplaceAll(lines[name], name, "")), strings.Contains(lines[name], "command not found"):
		case moves && !filepath.IsAbs(name) && !strings.Contains(lines[name], "cd: "): // it is not known from where the name starts
		case exists(f.here(name)) && environmentOf(f.here(name)) != "" && path.Base(folder) == "bin" && !f.sent(name):
			return f.environmentAt(name)
		case !filepath.IsLocal(name):
			if hint := f.outside(name); hint != "" {
				return hint
			}
		case folder != "." && f.writes(name, lines[name]):
			if f.unsent(folder) && isFolder(f.here(folder)) {
				return fmt.Sprintf("a task has only the folders that its outputs lie in, and so no %s; to name this output: %s", folder, f.adding("out", len(f.Out), f.general(name)))
			}
		case f.unsent(name):
			unsent = append(unsent, name)
		case isSource().MatchString(name): // a compiler looks beside the file that includes it
			for _, folder := range f.inputFolders() {
				if beside := path.Join(folder, name); f.unsent(beside) {
					unsent = appendNew(unsent, beside)
				}
			}
		}
	}
	return f.notSent(unsent[:min(len(unsent), 8)]...)
}

var systemPath = lazy.Regexp(`^/(usr|bin|sbin|lib\w*|etc|dev|proc|sys)(/|$)`)

// outside is for a path of this machine that is not named from the job's folder.
func (f *failure) outside(name string) string {
	here := f.here(name)
	if !exists(here) || systemPath().MatchString(filepath.ToSlash(here)) || slices.Contains(f.inputs(), name) || filepath.Dir(here) == here {
		return ""
	}
	if inside := f.short(here); inside == "." {
		return "a task runs in a folder of its own, and not in " + name + "; name files from that folder"
	} else if inside != here {
		return fmt.Sprintf("a task has no %s; call it %s in the command, and send it: %s", name, inside, f.adding("in", len(f.In), f.general(inside)))
	}
	link := path.Base(name)
	return fmt.Sprintf("%s lies outside the job's folder; link it there (ln -s %s .), call it %s in the command, and send it: %s", name, quote(name), link, f.adding("in", len(f.In), link))
}

func (f *failure) environmentAt(name string) string {
	software := f.key("software", f.Software, f.short(environmentOf(f.here(name))))
	if path.Base(name) == "activate" {
		return "an environment that travels is active already; leave out " + name + ", and send it along: " + software
	}
	return fmt.Sprintf("%s is in an environment; call it as %s, and send that along: %s", name, path.Base(name), software)
}
