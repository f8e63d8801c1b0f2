package node_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/job/journal"
	"github.com/moyai-net/moyai/internal/testing/golden"
	. "github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/jobs"
	"github.com/moyai-net/moyai/node"
)

// idleModule is a WASI module whose _start does nothing.
const idleModule = "\x00asm\x01\x00\x00\x00\x01\x04\x01\x60\x00\x00\x03\x02\x01\x00\x07\x0a\x01\x06_start\x00\x00\x0a\x04\x01\x02\x00\x0b"

// A job file that gives other keys than in an earlier release repeats all its work on --resume,
// and when a keeper of the other release takes it over.
func TestGoldenKeysOfJobFiles(t *testing.T) {
	cases := []struct{ name, steps string }{
		{"script", `{run: "cat text | wc -c > {v}", in: [text], out: ["{v}"], env: {B: "{v}", A: "1"}}`},
		{"plain command", `{run: "sort < text > sorted", in: [text], out: [sorted]}`},
		{"arguments", `{each: ["a b"], run: [echo, "{}", "{#}", "{cpus}"]}`},
		{"quoting", `{each: ["it's $x"], run: "echo {} \"{}\" '{}' | cat"}`},
		{"glob", `{each: "in/*.txt", run: "cat {} > out/{/.}", out: ["out/{/.}"]}`},
		{"twins", `{each: [a, a, a], run: "echo {}"}`},
		{"range", `{each: 08..10, run: "echo {}"}`},
		{"grid", `{each: {grid: {x: [1, 2], y: [z]}}, run: "echo {x} {y}"}`},
		{"table", `{each: {table: rows.csv}, run: "echo {id} {path/}"}`},
		{"folder and large file", `{run: "ls in", in: [large, in]}`},
		{"in place", `{run: "echo more >> text", in: [text], out: [text]}`},
		{"split and merge", `{run: "mkdir -p p; echo 1 > p/a; echo 2 > p/b", out: ["p/*"]}, {each: "p/*", run: "cat {} > q/{/}", out: ["q/{/}"]},
			{run: "cat q/* > all", in: ["q/*"], out: [all]}`},
		{"where and uses", `{run: "true", where: {name: me}, uses: [data]}`},
		{"stream", `{each: [a, b], run: "echo {}", to: s}, {run: sort, from: s}`},
		{"spawn", `{run: "echo 'steps: [{run: echo child}]' > more.yaml", spawn: more.yaml}`},
		{"wasm", `{wasm: idle.wasm, args: [one, "{v}"], in: [text]}`},
		{"call", `{call: count, with: {text: text, by: "3", copy: copied}}`},
	}
	config := Config(t, "me", 1)
	config.Shares = map[string]string{"data": t.TempDir()}
	me := Start(t, config)
	count := jobs.Function{Name: "count", Version: "2", Params: []jobs.Param{{Name: "text", Mode: "in", Type: "file"}, {Name: "by", Mode: "in", Type: "int"},
		{Name: "copy", Mode: "out", Type: "file"}, {Name: "total", Mode: "out", Type: "int"}}}
	Must(t, me.Handle(count, func(_ context.Context, task *node.Task) error {
		task.Values["total"] = "7"
		return os.WriteFile(task.Paths["copy"], nil, 0o644)
	}))
	ids := map[string]string{}
	for _, c := range cases {
		job := Job(t, "vars: {v: val}\nsteps: ["+strings.ReplaceAll(c.steps, "\n", " ")+"]", "text", "moyai\n", "in/a.txt", "a", "in/sub/b", "b",
			"large", strings.Repeat("moyai\n", 500_000), "rows.csv", "id,path\n1,x/y\n", "idle.wasm", idleModule)
		report, _, err := Run(t, me, job, jobs.Options{})
		if err != nil {
			t.Fatalf("%s: %v\n%+v", c.name, err, report)
		}
		ids[c.name] = report.ID
	}
	Must(t, me.Close())

	stored, err := journal.Open(filepath.Join(config.Home, "journal"), slog.New(slog.DiscardHandler))
	Must(t, err)
	defer stored.Close()
	for _, c := range cases {
		log, err := stored.Log(ids[c.name])
		Must(t, err)
		var records []journal.Record
		Must(t, log.Scan(0, func(_ uint64, record journal.Record) { records = append(records, record) }))
		var lines []string
		for _, record := range records {
			for _, signed := range record.Receipts {
				receipt, err := signed.Open()
				Must(t, err)
				line := fmt.Sprintf("%x", record.Key[:])
				if receipt.Read != nil {
					line += fmt.Sprintf(" read %x", receipt.Read)
				}
				if c.name == "call" { // the other steps' tools are this machine's programs
					line += fmt.Sprintf(" tools %x", receipt.Tools)
				}
				lines = append(lines, line)
			}
		}
		slices.Sort(lines)
		golden.Text(t, c.name, strings.Join(slices.Compact(lines), "\n"))
	}
}
