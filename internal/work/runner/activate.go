package runner

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	activateWithin = 5 * time.Minute
	// maxActivated is about the most that Linux passes to a program.
	maxActivated = 2 << 20
)

// printExported needs no other program under bash, since an image may have none.
const printExported = `if [ -z "${BASH_VERSION-}" ]; then exec env -0; fi
IFS=$'\n'
for moyai_name in $(compgen -e); do printf '%s=%s\0' "$moyai_name" "${!moyai_name}"; done
`

// Activation is how one piece of software changes the variables of a slot's commands.
type Activation struct {
	// Env holds NAME=VALUE pairs, and Path then leads the PATH.
	Env, Path []string
	// Script holds whole lines for the shell, which run last, in the sandbox. What they leave exported holds.
	Script string
}

// Activate applies an activation to all later commands. The task's folder must be
// empty, and is so again afterwards. The result has a Reason if the script failed.
func (s *Slot) Activate(ctx context.Context, a Activation, limits Limits) (Result, error) {
	s.env = mergeEnv(s.env, a.Env)
	if len(a.Path) > 0 {
		path := slices.Concat(a.Path, filepath.SplitList(lookupEnv(s.env, "PATH")))
		s.env = mergeEnv(s.env, []string{"PATH=" + strings.Join(path, string(filepath.ListSeparator))})
	}
	if a.Script == "" {
		return Result{}, nil
	}
	limits.Time, limits.Stdout = activateWithin, maxActivated
	result, err := s.Run(ctx, Command{Script: a.Script + printExported, Lenient: true, Limits: limits})
	exported := result.Stdout
	if err == nil && result.StdoutFile != "" {
		exported, err = os.ReadFile(result.StdoutFile)
	}
	result.Stdout, result.StdoutFile = nil, ""
	if err == nil && result.Reason == "" && !s.adopt(string(exported)) {
		result.Reason = "it ended the shell"
	}
	return result, errors.Join(err, s.Wipe())
}

// adopt takes the variables that a shell printed, but for those that tell of that shell itself.
func (s *Slot) adopt(exported string) bool {
	var env []string
	for pair := range strings.SplitSeq(exported, "\x00") {
		name, _, ok := strings.Cut(pair, "=")
		if ok && name != "" && !slices.Contains([]string{"_", "SHLVL", "PWD", "OLDPWD"}, name) {
			env = append(env, pair)
		}
	}
	if len(env) > 0 {
		s.env = mergeEnv(env, []string{"PWD=" + s.layout.Task})
	}
	return len(env) > 0
}
