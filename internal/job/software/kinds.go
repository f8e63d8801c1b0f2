package software

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	format "github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/syntax/shell"
)

const (
	// condaPlaceholder is the length of the prefix that conda's packages are built in.
	condaPlaceholder = 255
	// maxInterpreters is how many scripts the kernel lets interpret each other.
	maxInterpreters = 4
)

func isConda(folder string) bool       { return exists(folder + "/conda-meta") }
func isVenv(folder string) bool        { return exists(folder + "/pyvenv.cfg") }
func isEnvironment(folder string) bool { return isConda(folder) || isVenv(folder) }

// glob matches a pattern under a folder whose name may hold any sign.
func glob(folder, pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(folder), pattern) // the patterns are well formed
	for i := range matches {
		matches[i] = path.Join(folder, matches[i])
	}
	return matches
}

// addFolder takes an environment or an application, and activates it.
func (p *parcel) addFolder(ctx context.Context, typed string) error {
	source := resolved(typed)
	place, err := p.takeFolder(ctx, typed)
	if err != nil {
		return err
	}
	if p.index.Path = []string{place}; exists(source + "/bin/") {
		p.index.Path = []string{place + "/bin"}
		if bin := resolved(source + "/bin"); bin != source+"/bin" && p.taken[bin] != "" {
			p.index.Path = []string{p.taken[bin]}
		}
	}
	if isVenv(source) {
		p.index.Env = append(p.index.Env, "VIRTUAL_ENV="+place)
	} else if isConda(source) {
		return p.activateConda(source)
	}
	return nil
}

func (p *parcel) takeFolder(ctx context.Context, typed string) (place string, err error) {
	source := resolved(typed)
	if err := checkWhole(source); err != nil {
		return "", err
	}
	if place = p.placeOf(source); slices.Contains(p.environments, source) {
		return place, nil
	} else if place != source && isEnvironment(source) {
		return "", refuse(format.CheckRoot(source).Error(), "an environment works only at its own path, so make it elsewhere")
	}
	p.environments = append(p.environments, source)
	var pick chooser
	if isConda(source) {
		pick, p.padding = withoutOtherEnvironments(source), max(condaPlaceholder-len(source), 0)
	}
	if _, err := p.take(ctx, source, place, pick); err != nil {
		return "", err
	}
	p.alias(typed, place)
	// Its scripts name it as its maker did, perhaps through a link.
	for _, script := range glob(source, "bin/pip*") {
		if words, _ := shebang(script); len(words) > 0 && resolved(path.Dir(path.Dir(words[0]))) == source {
			p.alias(path.Dir(path.Dir(words[0])), place)
		}
	}
	if isVenv(source) {
		if err := p.takeBasePython(ctx, source); err != nil {
			return "", err
		}
	}
	for _, packages := range glob(source, "lib*/python*/site-packages") {
		if err := p.takeEditables(ctx, resolved(packages)); err != nil {
			return "", err
		}
	}
	return place, nil
}

// withoutOtherEnvironments leaves out what conda keeps in its base environment.
// The others' folders stay, empty, for a step that names one of them too.
func withoutOtherEnvironments(prefix string) chooser {
	return func(source string, _ fs.DirEntry) choice {
		switch name := strings.Split(strings.TrimPrefix(source, prefix+"/"), "/"); {
		case name[0] == "pkgs", name[0] == "conda-bld", len(name) > 2:
			return leave
		case name[0] != "envs":
			return whole
		}
		if info, err := os.Lstat(source); err != nil || !info.IsDir() {
			return leave
		}
		return choose
	}
}

// activateConda notes what `conda activate` would do.
func (p *parcel) activateConda(prefix string) error {
	variables := map[string]string{"CONDA_PREFIX": prefix, "CONDA_DEFAULT_ENV": path.Base(prefix), "CONDA_SHLVL": "1"}
	for _, file := range slices.Concat(glob(prefix, "etc/conda/env_vars.d/*.json"), glob(prefix, "conda-meta/state")) {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		var state struct {
			Variables map[string]string `json:"env_vars"`
		}
		if path.Base(file) == "state" {
			err = json.Unmarshal(text, &state)
		} else {
			err = json.Unmarshal(text, &state.Variables)
		}
		if err != nil && strings.TrimSpace(string(text)) != "" {
			return fmt.Errorf("cannot read the variables in %s: %w", file, err)
		}
		maps.Copy(variables, state.Variables)
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if variables[name] != "***unset***" {
			p.index.Env = append(p.index.Env, name+"="+variables[name])
		}
	}
	p.index.Activate = glob(prefix, "etc/conda/activate.d/*.sh")
	return nil
}

// addProgram puts one program on the PATH, under the name that it was given by.
func (p *parcel) addProgram(ctx context.Context, typed string) error {
	typed = unshimmed(ctx, typed, p.job.Dir)
	prefix := path.Dir(path.Dir(typed))
	// Such a program may call its neighbours, as it can here while its environment is active.
	if needsEnvironment(typed) && slices.Contains(p.searchPath("PATH"), path.Dir(typed)) {
		return p.addFolder(ctx, prefix)
	}
	place, err := p.takeProgram(ctx, typed, 0)
	if err != nil {
		return err
	}
	folder := p.private + "/bin"
	p.index.Path = []string{folder}
	entry := p.link(folder+"/"+path.Base(typed), place)
	if entry.source = typed; needsEnvironment(typed) && isPython(typed) {
		// Python finds its virtual environment by the name that it is called by.
		entry.File = format.File{Path: entry.Path, Mode: 0o755}
		entry.head, entry.cut = "#!/bin/sh\nexec "+shell.Quote(place)+" \"$@\"\n", allOfIt
	}
	p.alias(typed, place)
	return nil
}

// needsEnvironment reports whether a program lies in an environment, and is more than machine code.
func needsEnvironment(program string) bool {
	words, _ := shebang(program)
	return isEnvironment(path.Dir(path.Dir(program))) && (len(words) > 0 || isPython(program))
}

// takeProgram takes a program with all that it takes to start it, and returns the place to call it by.
func (p *parcel) takeProgram(ctx context.Context, typed string, depth int) (string, error) {
	source := resolved(typed)
	if path.Base(path.Dir(typed)) == "shims" {
		return "", refuse(typed+" only passes calls on to a version manager", "name the program itself, as in \"$(pyenv which "+path.Base(typed)+")\"")
	} else if source == "/usr/bin/snap" && path.Base(typed) != "snap" {
		return "", refuse(typed+" is a snap, which runs only where snapd does", "name another build of the program")
	}
	for _, name := range []string{typed, source} {
		if prefix := path.Dir(path.Dir(name)); needsEnvironment(name) || depth > 0 && isEnvironment(prefix) {
			place, err := p.takeFolder(ctx, prefix)
			return path.Join(place, path.Base(path.Dir(name)), path.Base(name)), err
		}
	}
	if isPython(source) && standardLibrary(source) != nil {
		return p.takePython(ctx, source, true)
	}
	it, err := p.carry(ctx, source)
	if err != nil {
		return "", err
	}
	if p.essential = append(p.essential, it); strings.HasPrefix(path.Base(source), "perl") && depth > 0 || path.Base(typed) == "perl" {
		return it.Path, p.takePerlModules(ctx, source)
	}
	if err := p.takeWrapped(ctx, source); err != nil {
		return "", err
	}
	return it.Path, p.takeInterpreter(ctx, it, depth)
}

// takeWrapped takes the programs beside a script that are named after it, as bowtie2-align-s is after bowtie2.
func (p *parcel) takeWrapped(ctx context.Context, script string) error {
	if words, _ := shebang(script); len(words) == 0 {
		return nil
	}
	for _, beside := range glob(path.Dir(script), "*-*") {
		if !strings.HasPrefix(beside, script+"-") {
			continue
		}
		info, err := os.Lstat(beside)
		if words, _ := shebang(beside); err == nil && isProgram(info.Mode()) && len(words) == 0 {
			if _, err := p.carry(ctx, beside); err != nil {
				return err
			}
		}
	}
	return nil
}

// shebang returns the words of a script's first line, and that line's length.
func shebang(file string) (words []string, length int) {
	const longest = 4096
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return nil, 0
	}
	script, err := os.Open(file)
	if err != nil {
		return nil, 0
	}
	defer script.Close()
	line, _ := bufio.NewReader(io.LimitReader(script, longest)).ReadString('\n')
	if command, ok := strings.CutPrefix(line, "#!"); ok {
		return strings.Fields(command), len(line)
	}
	return nil, 0
}

// takeInterpreter has a script name the copy of its interpreter. Every peer has a shell.
func (p *parcel) takeInterpreter(ctx context.Context, script *item, depth int) error {
	words, length := shebang(script.source)
	if len(words) == 0 {
		return nil
	}
	at := 0
	if path.Base(words[0]) == "env" {
		at = 1 + slices.IndexFunc(words[1:], func(word string) bool { return word[0] != '-' && !strings.Contains(word, "=") })
	}
	interpreter, found := words[at], path.IsAbs(words[at]) && exists(words[at])
	if name := path.Base(interpreter); name == "sh" || name == "bash" {
		return nil
	} else if at > 0 && !found {
		interpreter, found = p.lookPath(interpreter)
	}
	if !found || depth == maxInterpreters {
		return refuse(fmt.Sprintf("%s is run by %s, which this machine cannot start", script.source, words[at]), "mend the script's first line")
	}
	place, err := p.takeProgram(ctx, unshimmed(ctx, interpreter, p.job.Dir), depth+1)
	words[at] = place
	script.head, script.cut = "#!"+strings.Join(words, " ")+"\n", int64(length)
	return err
}

// unshimmed asks pyenv, rbenv or the like which program one of its shims stands for in a folder.
func unshimmed(ctx context.Context, program, dir string) string {
	root := path.Dir(path.Dir(program))
	manager := path.Join(root, "bin", strings.TrimPrefix(path.Base(root), "."))
	if path.Base(path.Dir(program)) != "shims" || !exists(manager) {
		return program
	}
	which := exec.CommandContext(ctx, manager, "which", path.Base(program))
	which.Dir = dir
	if answer, err := which.Output(); err == nil && path.IsAbs(string(answer)) {
		return strings.TrimSpace(string(answer))
	}
	return program
}

// takePerlModules takes the folders that Perl has compiled in.
func (p *parcel) takePerlModules(ctx context.Context, perl string) error {
	ask := exec.CommandContext(ctx, perl, "-e", `print join ":", @INC`)
	ask.Env = []string{}
	answer, err := ask.Output()
	if err != nil {
		return fmt.Errorf("ask %s for its modules: %w", perl, err)
	}
	var places []string
	for _, folder := range filepath.SplitList(string(answer)) {
		if path.IsAbs(folder) && exists(folder) {
			it, err := p.carry(ctx, resolved(folder))
			if err != nil {
				return err
			}
			places = append(places, it.Path)
		}
	}
	p.index.Env = append(p.index.Env, "PERL5LIB="+strings.Join(places, ":"))
	return nil
}
