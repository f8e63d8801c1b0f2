package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/moyai-net/moyai/internal/api/web"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/jobs"
)

// reportFile is the path that --report gives, or empty.
type reportFile string

func (r *reportFile) addFlag(flags *pflag.FlagSet) {
	flags.StringVar((*string)(r), "report", "", "write a report to this `FILE`: a web page if it ends in .html, or else every task as JSON (default: none)")
}

// check finds a mistyped path before the job has run, not after.
func (r reportFile) check() error {
	if r == "" {
		return nil
	}
	if info, err := os.Stat(string(r)); err == nil && info.IsDir() {
		return session.Usage("--report %s is a folder\n  name a file", r)
	}
	folder := filepath.Dir(string(r))
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return session.Usage("--report %s: there is no folder %s", r, folder)
	}
	return nil
}

func (r reportFile) write(report *jobs.Report) error {
	if r == "" {
		return nil
	}
	encode := func(r *jobs.Report) ([]byte, error) { return json.MarshalIndent(withEmptyLists(*r), "", "  ") }
	if extension := strings.ToLower(filepath.Ext(string(r))); extension == ".html" || extension == ".htm" {
		encode = web.Report
	}
	data, err := encode(report)
	if err != nil {
		return err
	}
	return os.WriteFile(string(r), append(data, '\n'), 0o666)
}

// withEmptyLists spares a script the difference between null and [].
func withEmptyLists(r jobs.Report) jobs.Report {
	r.Tasks = append([]jobs.TaskReport{}, r.Tasks...)
	r.Results = append([]string{}, r.Results...)
	r.Intermediates = append([]string{}, r.Intermediates...)
	return r
}
