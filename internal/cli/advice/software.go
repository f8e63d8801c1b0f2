package advice

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/jobs"
)

// environmentOf returns the conda or virtual environment that a program lies in, or "".
func environmentOf(program string) string {
	target, _ := filepath.EvalSymlinks(program)
	for _, name := range []string{program, target} {
		prefix := filepath.Dir(filepath.Dir(name))
		if filepath.IsAbs(name) && (exists(filepath.Join(prefix, "pyvenv.cfg")) || exists(filepath.Join(prefix, "conda-meta"))) {
			return prefix
		}
	}
	return ""
}

// short names a path from the job's folder, if it lies there, so that a job file can go elsewhere.
func (s *step) short(name string) string {
	if inside, err := filepath.Rel(s.job.Dir, name); err == nil && filepath.IsLocal(inside) && s.known {
		return filepath.ToSlash(inside)
	}
	return name
}

// softwareFor gives the name by which a program of this machine travels, or "".
func (s *step) softwareFor(program string) string {
	found, err := exec.LookPath(program)
	switch environment := environmentOf(found); {
	case err != nil:
		return ""
	case environment != "":
		return s.short(environment)
	case exists(s.here(program)): // a bare name would mean that
		return found
	}
	return program
}

// sending says how to give tasks the programs that their peers lack.
func (s *step) sending(programs ...string) (hints []string) {
	var have, software []string
	for _, program := range programs {
		if os.Getenv("BASH_FUNC_"+program+"%%") != "" {
			hints = append(hints, fmt.Sprintf(`%s is a function of this shell, and tasks get none; start the command, in double quotes, with: $(declare -f %s);`, program, program))
		} else if name := s.softwareFor(program); name != "" && !slices.Contains(s.Software, name) {
			have, software = append(have, program), appendNew(software, name)
		}
	}
	if len(have) == 0 {
		return hints
	}
	text := "this machine has " + strings.Join(have, ", ")
	if found, _ := exec.LookPath(have[0]); len(software) == 1 && environmentOf(found) != "" {
		text += " in an environment"
	}
	return append(hints, text+"; to send that along: "+s.key("software", s.Software, software...))
}

var (
	stepHeading = lazy.Regexp(`step ("(?:[^"\\]|\\.)*") (?:has no peer that can run it|waits for a peer|has verify)`)
	noProgram   = lazy.Regexp(`has no program ("(?:[^"\\]|\\.)*")`)
)

// Unserved reads a coordinator's account of the steps that no peer takes, and says what to send along.
func Unserved(job *jobs.Job, account string) (hints []string) {
	headings := stepHeading().FindAllStringSubmatch(account, -1)
	for i, reasons := range stepHeading().Split(account, -1)[1:] {
		name, _ := strconv.Unquote(headings[i][1])
		hints = append(hints, Lacking(job, name, reasons)...)
	}
	return hints
}

// Lacking says what to send along, given the peers' reasons for not taking a step.
func Lacking(job *jobs.Job, name, reasons string) []string {
	var programs []string
	for _, match := range noProgram().FindAllStringSubmatch(reasons, -1) {
		program, _ := strconv.Unquote(match[1])
		programs = appendNew(programs, program)
	}
	s := stepOf(job, name)
	hints := s.sending(programs...)
	for i, hint := range hints {
		hints[i] = s.about(hint)
	}
	return hints
}

var interpreter = lazy.Regexp(`^(python[\d.]*|Rscript|R)$`)

// bypassesEnvironment finds an interpreter that is the active environment's here, and would be a peer's own in a task.
func (s *step) bypassesEnvironment() (program, environment string) {
	if len(s.Software)+len(s.Uses) > 0 || s.Image != "" || s.sets("PATH") ||
		slices.ContainsFunc(s.Calls, func(words []string) bool {
			return strings.Contains(strings.Join(words[:min(len(words), 2)], " "), "activate")
		}) {
		return "", ""
	}
	for _, words := range s.Calls {
		if program = words[0]; strings.Contains(program, "/") {
			if line := strings.Fields(strings.TrimPrefix(firstLine(s.here(program)), "#!")); len(line) > 1 && filepath.Base(line[0]) == "env" {
				program = line[1]
			}
		}
		if !interpreter().MatchString(program) {
			continue
		}
		if found, err := exec.LookPath(program); err == nil && environmentOf(found) != "" {
			return program, s.short(environmentOf(found))
		}
	}
	return "", ""
}

// pythonWith names the software that brings this shell's Python, if that has a module. The module is not imported.
func (s *step) pythonWith(module string) string {
	const finds = "import sys; del sys.path[0]; import importlib.util; sys.exit(not importlib.util.find_spec(sys.argv[1]))"
	program := "python3"
	for _, words := range s.Calls {
		if interpreter().MatchString(words[0]) && strings.HasPrefix(words[0], "python") {
			program = words[0]
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	probe := exec.CommandContext(ctx, program, "-c", finds, module)
	// A module in the working folder or on the PYTHONPATH would not travel with it.
	if probe.Env = append(os.Environ(), "PYTHONPATH=", "PYTHONSAFEPATH="); probe.Run() != nil {
		return ""
	}
	return s.softwareFor(program)
}
