package advice

import (
	"path"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/jobs"
)

// Missed lists the files of the job's folder that a task was not sent, and that its stderr says are missing. The task may have succeeded.
func Missed(job *jobs.Job, report jobs.TaskReport) (missed []string) {
	f := &failure{step: stepOf(job, report.Step), report: report, text: report.Stderr}
	names, lines := f.pathsIn(isMissing())
	all := append(f.inputs(), f.outputs()...)
	moves := slices.ContainsFunc(f.Calls, func(words []string) bool { return words[0] == "cd" || words[0] == "pushd" })
	for _, name := range names {
		if !moves && !path.IsAbs(name) && strings.Trim(name, "./") != "" && exists(f.here(name)) && !among(name, all) && !above(name, all) && !strings.Contains(lines[name], "command not found") {
			missed = append(missed, name)
		}
	}
	return missed
}
