package makefile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// plan works out the files of one line. Its paths start from make's folder.
type plan struct {
	script
	*rule
	environ map[string]string
	// software are the folders that travel with the job, and that tasks see where they are.
	software []string
	// project is the folder whose absolute paths a task may use, or "". samePaths says that the line does.
	project   string
	samePaths bool

	in, folders []string
	// named are the files and folders that exist and that the line names, and mentioned also those that do not exist yet.
	named, mentioned []string
	// written are those of named that it removes or writes over.
	written []string
	// searched are the folders for headers and libraries.
	searched, libraries []string
	// unsendable completes "since it", if the line names what no task can have.
	unsendable string
}

var (
	// listers read all that is in a folder, which is the working one if they name none.
	listers = strings.Fields("cp diff du find grep ls rg rsync tar tree zip")
	// placers name a folder and do not read it.
	placers = strings.Fields("[ cd mkdir pushd set test")
	// writers do not read the files that they name.
	writers = strings.Fields("chmod ln mv rm tee touch")
	// sideEndings are those of the files that compilers and TeX keep beside a target of the same stem, and do not name.
	sideEndings = strings.Fields(".d .dep .gcno .dwo .su .map .lst .output .aux .log .toc .out .bbl .blg")
	// excludes matches an option whose value is a path to leave alone.
	excludes = lazy.Regexp(`^--(exclude|exclude-dir|ignore)=`)
	// separators stand around a path inside a word, as in -Wl,--script=x or open('x').
	separators = lazy.Regexp(`[\s=,:;'"()<>|&@]+`)
)

// gather lists what the line is sent.
func (p *plan) gather(h *headers) {
	for _, names := range [][]string{p.reads, p.writes, p.appends, p.globbed} {
		for i, name := range names {
			names[i] = p.relative(name)
		}
	}
	for _, name := range p.normal {
		p.prerequisite(name, p.holdsTarget(name))
	}
	for _, name := range p.orderOnly {
		p.prerequisite(name, true)
	}
	for _, c := range p.calls {
		p.readCall(c)
	}
	for _, name := range slices.Concat(p.reads, p.appends, p.globbed) {
		p.name(name, true)
	}
	for _, name := range p.writes {
		p.mention(name)
	}
	for _, folder := range p.searched {
		for _, library := range p.libraries {
			p.name(filepath.Join(folder, "lib"+library+".a"), false)
			p.name(filepath.Join(folder, "lib"+library+".so"), false)
		}
	}
	sources := slices.DeleteFunc(slices.Clone(p.named), func(name string) bool { return !isSource(name) })
	// A line with only headers and no option of a compiler's treats them as text.
	if slices.ContainsFunc(sources, func(name string) bool { return !strings.HasPrefix(filepath.Ext(name), ".h") }) || len(p.searched) > 0 ||
		slices.ContainsFunc(p.calls, func(c call) bool {
			return slices.Contains(c.words, "-o") || slices.Contains(c.words, "-c") || slices.Contains(c.words, "-E")
		}) {
		p.named = append(p.named, h.of(p.dir, sources, p.searched)...)
	}
	p.in = slices.Concat(p.in, p.named, p.made, p.sideFiles())
	// An old target may be added to, as ar does, unless the line starts it afresh.
	if target := p.relative(filepath.Clean(p.target)); !slices.Contains(p.writes, target) {
		p.in = append(p.in, target)
	}
	if p.samePaths {
		p.folders = append(p.folders, p.project)
	}
	p.in, p.folders = distinct(p.in), distinct(p.folders)
}

// relative spells an absolute path of the project from make's folder.
func (p *plan) relative(name string) string {
	if !filepath.IsAbs(name) || p.project == "" || !holds(p.project, name) || p.isOnPeers(name) {
		return name
	}
	p.samePaths = true
	name, _ = filepath.Rel(p.dir, name)
	return name
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (p *plan) prerequisite(name string, bare bool) {
	switch {
	case p.isOnPeers(name):
	case bare && isFolder(from(p.dir, name)):
		p.folders = append(p.folders, name)
	default:
		p.in = append(p.in, name)
	}
}

func (p *plan) isOnPeers(name string) bool {
	return systemPath().MatchString(name) && !holds(p.dir, name) || slices.ContainsFunc(p.software, func(folder string) bool { return holds(folder, name) })
}

// holds reports whether a path is a folder or lies in it. Both are absolute, or neither.
func holds(folder, name string) bool {
	rest, err := filepath.Rel(folder, name)
	return err == nil && filepath.IsLocal(rest)
}

func (p *plan) holdsTarget(folder string) bool {
	folder, target := from(p.dir, folder), from(p.dir, p.target)
	return holds(folder, p.dir) || folder != target && holds(folder, target)
}

// isOwn reports whether a path is the target, is named after it, or comes from an earlier line.
func (p *plan) isOwn(name string) bool {
	target, _ := filepath.Rel(p.dir, from(p.dir, p.target))
	return holds(target, name) || strings.HasPrefix(name, strings.TrimSuffix(target, filepath.Ext(target))+".") || slices.Contains(p.made, name)
}

func (p *plan) readCall(c call) {
	program, lists := c.program(), slices.Contains(listers, c.program())
	if program == "echo" || program == "printf" {
		return
	}
	operands := 0
	for i, word := range c.words {
		if excludes().MatchString(word) || i > 0 && excludes().MatchString(c.words[i-1]+"=") && !strings.Contains(c.words[i-1], "=") {
			continue
		}
		option := ""
		switch {
		case i > 0 && slices.Contains([]string{"-I", "-L", "-iquote", "-isystem", "-idirafter"}, c.words[i-1]):
			option = "-I"
		case len(word) > 2 && word[0] == '-' && word[1] != '-':
			option, word = word[:2], word[2:]
		case i > 0 && !strings.HasPrefix(word, "-"):
			operands++
		}
		if option == "-D" || i == 0 && !strings.Contains(word, "/") || strings.Contains(word, "-prefix-map=") {
			continue
		} else if option == "-l" {
			p.libraries = append(p.libraries, word)
		}
		for _, dir := range c.dirs {
			name := p.relative(filepath.Clean(from(dir, word)))
			if slices.Contains(writers, program) || option == "-o" || i > 0 && (c.words[i-1] == "-o" || c.words[i-1] == "-MF" || program == "cp" && i == len(c.words)-1) {
				p.written = append(p.written, name)
			}
			switch {
			case word == "":
			case option == "-I" || option == "-L":
				if p.mention(name) && isFolder(from(p.dir, name)) {
					p.searched, p.folders = append(p.searched, name), append(p.folders, name)
				}
			case lists && option == "" && isFolder(from(p.dir, name)) && p.holdsTarget(name) && (program != "cp" || i < len(c.words)-1):
				p.lookAround(program, name)
			default:
				p.name(name, option == "" && !slices.Contains(placers, program))
			}
			if pieces := separators().Split(word, -1); len(pieces) > 1 && !exists(from(p.dir, name)) {
				for _, piece := range pieces {
					// A lone word after a slash is more often a pattern for sed, or the rest of a URL.
					if piece != "" && !strings.HasPrefix(piece, "//") {
						p.name(p.relative(filepath.Clean(from(dir, piece))), strings.HasPrefix(word, "--") && len(pieces) == 2)
					}
				}
			}
		}
	}
	if operands == 0 && slices.Contains([]string{"du", "find", "ls", "tree"}, program) {
		p.lookAround(program, ".")
	}
}

func (p *plan) lookAround(program, folder string) {
	if !p.isOnPeers(folder) && !slices.Contains(p.in, folder) {
		p.unsendable = fmt.Sprintf("has %s look through the folder %s", program, folder)
	}
}

// mention notes a word that may be a path, and reports whether a task could have that.
func (p *plan) mention(name string) bool {
	if filepath.IsAbs(name) {
		// A word such as /^#/d is no path.
		if top, _, _ := strings.Cut(name[1:], "/"); !p.isOnPeers(name) && exists("/"+top) {
			p.unsendable = "names the absolute path " + name
		}
		return false
	}
	if folder := filepath.Dir(name); isFolder(from(p.dir, folder)) {
		if p.mentioned = append(p.mentioned, name); folder != "." {
			p.folders = append(p.folders, folder)
		}
	}
	return true
}

// name sends what a word names. Of a folder it may send only that it is there.
func (p *plan) name(name string, contents bool) {
	if !p.mention(name) {
		return
	}
	switch info, err := os.Stat(from(p.dir, name)); {
	case err != nil:
	case !info.IsDir() && !info.Mode().IsRegular():
		p.unsendable = fmt.Sprintf("names %s, which is no plain file", name)
	case info.IsDir() && (!contents || p.holdsTarget(name)):
		p.folders = append(p.folders, name)
	default:
		p.named = append(p.named, name)
	}
}

// sideFiles are those that an earlier build may have left. Automake keeps its own in folders that its lines work out as they run.
func (p *plan) sideFiles() (names []string) {
	folder, base := filepath.Split(p.target)
	stem := strings.TrimSuffix(base, filepath.Ext(base))
	for _, ending := range sideEndings {
		names = append(names, folder+stem+ending)
	}
	if ending := filepath.Ext(base); ending == ".o" || ending == ".lo" {
		names = append(names, folder+".deps/"+stem+".Po", folder+".deps/"+stem+".Plo", folder+".libs/"+stem+".o", folder+stem+".o")
		for _, hidden := range []string{folder + ".deps", folder + ".libs"} {
			if isFolder(from(p.dir, hidden)) {
				p.folders = append(p.folders, hidden)
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !exists(from(p.dir, name)) || isFolder(from(p.dir, name)) })
}

// undeclared are the files that the line reads and make does not know of.
func (p *plan) undeclared(shared []string) []string {
	declared := map[string]bool{}
	for _, name := range slices.Concat(p.normal, p.orderOnly, shared) {
		declared[from(p.dir, name)] = true
	}
	return slices.DeleteFunc(distinct(p.named), func(name string) bool {
		for at := from(p.dir, name); at != filepath.Dir(at); at = filepath.Dir(at) {
			if declared[at] {
				return true
			}
		}
		return p.isOwn(name) || slices.Contains(p.writes, name) || slices.Contains(p.written, name)
	})
}
