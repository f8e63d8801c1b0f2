package makefile

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

var (
	// ownVariables describe this machine, or the make that runs on it.
	ownVariables = strings.Fields("_ GNUMAKEFLAGS HOME MAKEFILES MAKEFLAGS MAKELEVEL MAKEOVERRIDES MAKE_RESTARTS MAKE_TERMERR MAKE_TERMOUT MFLAGS OLDPWD PATH PWD SHELL SHLVL TMPDIR")
	// ambient variables are those that a task has too, or that only say how to show things.
	ambient       = lazy.Regexp(`^(MOYAI_.*|LC_.*|LANG.*|TZ|USER|LOGNAME|HOSTNAME|TERM|LD_LIBRARY_PATH)$`)
	scriptEndings = strings.Fields(".sh .bash .py .pl .rb .R .jl .awk")
	// variableUse matches $X, environ["X"], getenv("X") and $ENV{X}.
	variableUse = lazy.Regexp(`(?:(?:environ|environ\.get|getenv|ENV|ENVIRON)[\[({]['"]?|\$\{?)([A-Za-z_]\w*)`)
)

// variablesOf picks those that the build sets or exports, or that the line reads. The rest of the user's may be secrets.
func (b *Build) variablesOf(p *plan) map[string]string {
	passed := map[string]string{}
	for name, value := range p.environ {
		inherited, known := b.environ[name]
		wanted := !known || inherited != value || p.defines[name] || slices.Contains(p.variables, name) || name == "SOURCE_DATE_EPOCH"
		if wanted && !slices.Contains(ownVariables, name) && !strings.HasPrefix(name, "MOYAI_") {
			passed[name] = value
		}
	}
	return passed
}

// withheld finds a variable of the user's that a script of the line reads, and that a task would not get.
func (b *Build) withheld(p *plan) (script, variable string) {
	passed := b.variablesOf(p)
	for _, script := range distinct(p.named) {
		for _, match := range variableUse().FindAllSubmatch(textOfScript(from(p.dir, script)), -1) {
			name := string(match[1])
			_, set := p.environ[name]
			_, goes := passed[name]
			_, given := b.host.Step.Env[name]
			if set && !goes && !given && !slices.Contains(ownVariables, name) && !ambient().MatchString(name) {
				return script, name
			}
		}
	}
	return "", ""
}

// textOfScript is nil for any other file.
func textOfScript(name string) []byte {
	const longest = 1 << 20
	info, err := os.Stat(name)
	known := slices.Contains(scriptEndings, filepath.Ext(name))
	if err != nil || !info.Mode().IsRegular() || !known && info.Mode()&0o100 == 0 {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	if text, _ := io.ReadAll(io.LimitReader(file, longest)); known || bytes.HasPrefix(text, []byte("#!")) {
		return text
	}
	return nil
}
