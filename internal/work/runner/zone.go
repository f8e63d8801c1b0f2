package runner

import (
	"bytes"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/moyai-net/moyai/internal/machine/zone"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

const zoneFile = ".moyai-zone"

// lastZone spares a slot's next task the comparison with the system's files.
type lastZone struct {
	zone.Zone
	installed bool
}

// withZone adds TZ to a task's variables, unless they have it. It prefers the zone's name to
// a file, since Java and others look only at that. The helper sees the same files as the task.
func (s *server) withZone(env []string, z zone.Zone) ([]string, error) {
	if z.Name == "" || slices.ContainsFunc(env, func(pair string) bool { return strings.HasPrefix(pair, "TZ=") }) {
		return env, nil
	}
	if runtime.GOOS == "windows" {
		// Its programs take only a rule, and not all of that.
		if year := time.Now().Year(); z.Agrees(time.Local, year, year+1) {
			return env, nil
		}
		return append(env, "TZ="+z.Rule()), nil
	}
	if z.Name != s.zone.Name || !bytes.Equal(z.File, s.zone.File) {
		s.zone = lastZone{z, z.Installed()}
	}
	if s.zone.installed {
		return append(env, "TZ="+z.Name), nil
	}
	return append(env, "TZ=:"+filepath.Join(s.temp, zoneFile)), s.slot.WriteFile(sandbox.TempDir+"/"+zoneFile, z.File, 0o600)
}
