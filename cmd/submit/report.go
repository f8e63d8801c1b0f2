package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/moyai-net/moyai/internal/api/client"
	"github.com/moyai-net/moyai/internal/api/web"
	"github.com/moyai-net/moyai/internal/cli/session"
	"github.com/moyai-net/moyai/internal/job/registry"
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

func (r reportFile) write(ctx context.Context, conn *session.Session, status *registry.Status) error {
	if r == "" {
		return nil
	}
	if extension := strings.ToLower(filepath.Ext(string(r))); extension == ".html" || extension == ".htm" {
		page, err := web.Report(status, func(q registry.Query) iter.Seq2[jobs.TaskReport, error] { return conn.Tasks(ctx, status.ID, q) })
		if err != nil {
			return err
		}
		return os.WriteFile(string(r), page, 0o666)
	}
	file, err := os.OpenFile(string(r), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(writeJSON(ctx, file, conn, status), file.Close())
}

// writeJSON writes a [jobs.Report], and holds only a page of it at a time.
func writeJSON(ctx context.Context, to io.Writer, conn *session.Session, status *registry.Status) error {
	w := &jsonWriter{Writer: bufio.NewWriter(to)}
	w.put("", strings.TrimSuffix(w.encode("", struct {
		jobs.Summary
		Coordinator string              `json:"coordinator"`
		Steps       []jobs.StepProgress `json:"steps"`
	}{status.Summary, status.Coordinator, status.Steps}), "\n}"))
	writeList(w, "tasks", conn.Tasks(ctx, status.ID, registry.Query{}), func(task jobs.TaskReport) any { return task })
	if len(status.After) > 0 {
		w.put(",\n  ", `"after": `+w.encode("  ", status.After))
	}
	for _, list := range []struct {
		key    string
		fate   registry.Fate
		always bool
	}{{"results", registry.Result, true}, {"intermediates", registry.Intermediate, true}, {"set_aside", registry.SetAside, false}, {"removed", registry.Removed, false}} {
		files := conn.Files(ctx, status.ID)
		if !status.Paged(list.fate) {
			files = client.Pages(func(string) ([]registry.File, string, error) { return status.Files, "", nil })
		}
		if status.FileCounts[list.fate] > 0 {
			writeList(w, list.key, files, func(file registry.File) any {
				switch {
				case file.Fate != list.fate:
					return nil
				case file.Fate == registry.SetAside:
					return jobs.Move{From: file.Path, To: file.To}
				}
				return file.Path
			})
		} else if list.always {
			w.put(",\n  ", `"`+list.key+`": []`)
		}
	}
	w.put("\n", "}\n")
	return cmp.Or(w.err, w.Flush())
}

// jsonWriter keeps its first error, and writes nothing after it.
type jsonWriter struct {
	*bufio.Writer
	err error
}

func (w *jsonWriter) put(separator, text string) {
	if w.err == nil {
		_, w.err = w.WriteString(separator + text)
	}
}

func (w *jsonWriter) encode(indent string, value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent(indent, "  ")
	encoder.SetEscapeHTML(false)
	w.err = cmp.Or(w.err, encoder.Encode(value))
	return strings.TrimSuffix(text.String(), "\n")
}

// writeList adds a key to the report. It leaves out the rows whose entry is nil.
func writeList[Row any](w *jsonWriter, key string, rows iter.Seq2[Row, error], entryOf func(Row) any) {
	w.put(",\n  ", `"`+key+`": [`)
	before, end := "\n    ", ""
	for row, err := range rows {
		if w.err = cmp.Or(w.err, err); w.err != nil {
			return
		}
		if entry := entryOf(row); entry != nil {
			w.put(before, w.encode("    ", entry))
			before, end = ",\n    ", "\n  "
		}
	}
	w.put(end, "]")
}
