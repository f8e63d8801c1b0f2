package jobs_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/jobs"
)

// wantMistake checks the place (FILE, FILE:LINE or FILE:LINE:COLUMN), a part of the text, and that there is a remedy.
func wantMistake(t *testing.T, err error, place, part string) {
	t.Helper()
	mistake, ok := errors.AsType[*jobs.Error](err)
	if !ok {
		t.Errorf("got %v, want a mistake at %s with %q", err, place, part)
		return
	}
	at := mistake.Position
	at.File = filepath.Base(at.File)
	if !strings.HasPrefix(at.String()+":", place+":") || !strings.Contains(err.Error(), part) || mistake.Remedy == "" {
		t.Errorf("got %.400v\nwant a mistake at %s with %q", err, place, part)
	}
}

// stepMistakes follow the lines "steps:" and "- name: s".
var stepMistakes = []struct{ keys, place, part string }{
	{"rnu: date", "3:3", `did you mean "run"?`},
	{"run: a\n  to: b", "4:7", `writes the stream "b", which no step reads`},
	{"run: a\n  from: b", "4:9", `no earlier step writes it`},
	{"run: a\n  to: lines\n- run: b\n  from: line", "6:9", `did you mean "lines"?`},
	{"run: a\n  to: b\n- run: b\n  from: b\n  to: b", "7:7", `has read already`},
	{"run: a\n  spawn: ../b", "4:10", `outside the job's folder`},
	{"run: a\n  gpus: 65", "4:9", `up to the limit of 64`},
	{"wasm: a\n  software: b", "4:13", "which a wasm module cannot use"},
	{"wasm: a\n  image: b", "4:10", "which a wasm module cannot use"},
	{"call: a\n  software: b", "4:13", "runs with its owner's programs"},
	{"run: a\n  software: [b, '']", "4:17", "an empty path"},
	{"run: a\n  each: [b]\n  software: 'envs/{}'", "5:13", "all its tasks get the same"},
	{"run: a\n  checkpoint_every: 1m", "4:21", "but no checkpoint"},
	{"run: a\n  checkpoint: b\n  checkpoint_every: 1ms", "5:21", "at least 100ms"},
	{"run: a\n  checkpoint: [b, /tmp/c]", "4:19", "outside the job's folder"},
	{"run: a\n  checkpoint: .", "4:15", "the whole folder"},
	{"run: a\n  checkpoint: b\n  verify: 2", "4:15", "cannot vouch"},
	{"call: a\n  checkpoint_every: 1m\n  verify: 2", "4:21", "cannot vouch"},
	{"run: a\n  checkpoint: b\n  to: c\n- {run: d, from: c}", "4:15", "writes a stream"},
	{"run: a\n  to: c\n- run: d\n  from: c\n  checkpoint: b", "7:15", "reads a stream"},
	{"run: a\n  run: b", "4:3", "given twice"},
	{"out: a", "2:3", "nothing to run"},
	{"run: a\n  call: b", "3", "more than one"},
	{"run: a\n  with: {b: c}", "4", "calls no function"},
	{"call: run", "3:9", "built in"},
	{"wasm: a\n  args: -n 1", "4", "write a list"},
	{"run: a\n- {name: s, run: b}", "4:10", "two steps are named"},

	{"run: a\n  each: *.wav", "4", "quotes"},
	{"run: a\n  in: [*.wav]", "4", "quotes"},
	{"run: a\n  in: *wav", "4", "quotes"},
	{"run: a\n  in:\n  - *.wav", "5", "quotes"},
	{"run: a\n  out: {}", "4", "quotes"},
	{"run: a\n  out: [{}]", "4", "quotes"},
	{"run: a\n  out: [{name}]", "4", `"{name}"`},
	{"run: a\n  out: {}.txt", "4", "quotes"},
	{"run: a\n  out: {/.}.txt\n  keep: true", "4", "quotes"},
	{"run: a\n  out: [bam/{/}.bam]\n  keep: true", "4", "quotes"},
	{"run: a\n  out: [{#}]\n  keep: true", "4", "quotes"},
	{"run: {} --help", "3", "quotes"},
	{"run: [cat, {}]", "3", "quotes"},
	{"call: f\n  each: 1..2\n  with: {n: {}}", "5", "quotes"},
	{"run: echo note: done", "3", "quotes"},
	{`run: "$TOOL" a`, "3", "quotes"},
	{"run: [ -f a ] && b", "3", "quotes"},
	{"run: ! grep a b", "3:8", "quotes"},
	{`run: "grep '\d'"`, "3", "single quotes"},
	{"run: 'open\n  out: a", "3:8", "broken YAML"},
	{"run: a\n  in: [a, b\n  out: c", "5", "on the line above"},
	{"run: a\n\tout: b", "4", "tabs"},
	{"run: a\n\u00a0\u00a0out: b", "4", "space"},
	{"run:\u00a0a\n  out: b", "3", "no-break"},
	{"run: a\n```", "4", "backquotes"},
	{"run: a\n  out:b\n  in: c", "4", "space"},
	{"run: a\n   out: b", "4", "indentation"},
	{"run: a\n---\nsteps: []", "5", "second YAML document"},
	{"run: a\n  in: &a [*a]", "4", "inside the value"},

	{"run: cat 'a", "3:12", "broken shell syntax"},
	{"run: |\n    true\n    日本 | | b", "5:8", "broken shell syntax"},
	{"run: >\n    true\n    && ;", "3:8", "of its command"},
	{`run: echo "a #b"`, "3:13", `YAML ends a value at " #"`},

	{"run: a\n  out: [a, ../b]", "4:12", "outside the job's folder"},
	{"run: a\n  out: a/../../b", "4:8", "outside the job's folder"},
	{"run: a\n  in: /etc/hosts", "4:7", "outside the job's folder"},
	{"run: a\n  in: ~/a", "4:7", "outside the job's folder"},
	{"run: a\n  in: C:\\a", "4:7", "outside the job's folder"},
	{"run: a\n  out: '{up}/a'\nvars: {up: ..}", "4:8", "outside the job's folder"},
	{"run: a\n  out: ./", "4:8", "whole folder"},
	{"run: a\n  in: a\\b", "4:7", "separate folders with /"},
	{"run: a\n  out: '{}.txt'", "4:8", "has no each"},
	{"run: a\n  in: https://example.org/a", "4:7", "from: URL"},
	{"run: a\n  in: {from: a.txt, as: b}", "4:7", "neither an HTTP(S) URL nor a CID"},
	{"run: a\n  in: {from: 'https://example.org/a', sha256: 12}", "4:7", "64 hex digits"},

	{"run: a\n  each:", "4", "each is empty"},
	{"run: a\n  each: 0.1..0.5", "4:9", "whole numbers"},
	{"run: a\n  each: 1..3,7..,9", "4:9", `"7.." is not a range`},
	{"run: a\n  each: 1..10,000", "4:9", "write 1000"},
	{"run: a\n  each: 1..600000,1..600000", "4:9", "limit is 1,000,000"},
	{"run: a\n  each: {grid: {a: 1,2}}", "4:20", "brackets"},
	{"run: a\n  each: {grid: {a: 1..2,7, b: 1..3,7}}", "4:36", "a comma ends a value"},
	{"run: a\n- {run: a, each: 1..3,7}", "4:23", "a comma ends a value"},
	{"run: a\n  each: {gird: {a: 1}}", "4:10", `did you mean "grid"?`},
	{"run: a\n  each: {grid: {a: []}}", "4:17", "no values for a"},
	{"run: a\n  each: {grid: {a: 1}}\nvars: {a: 2}", "4:9", "both from each and from vars"},
	{"run: a\n  each: {table: none.csv}", "4:17", "none.csv"},
	{"run: a\n  cpus: 0", "4:9", "1 or more"},
	{"run: a\n  memory: 512", "4:11", "give a unit"},
	{"run: a\n  memory: 'a: b'", "4:11", "not a size"},
	{"run: a\n  timeout: soon", "4:12", "90m"},
	{"run: a\n  keep: maybe", "4:9", "true or false"},
	{"run: a\n  env: {A B: c}", "4:14", "cannot set the variable"},
	{"run: a\n  where: {os:linux, a: b}", "4:11", "space after the colon"},
	{"run: a\n  needs: ./a", "4:10", "not the name of a program"},
	{"run: a\nvars: {cpus: 2}", "4:8", "cannot be named cpus"},
	{"run: caf\xe9", "3", "UTF-8"},
	{"run: a\x1b", "3", "control character"},
}

func TestMistakesInAStep(t *testing.T) {
	dir := t.TempDir()
	for _, c := range stepMistakes {
		t.Run(c.keys, func(t *testing.T) {
			_, err := jobs.Load(write(t, dir, "job.yaml", "steps:\n- name: s\n  "+c.keys+"\n"), nil)
			wantMistake(t, err, "job.yaml:"+c.place, c.part)
		})
	}
}

func TestFilesThatAreNoJob(t *testing.T) {
	dir := t.TempDir()
	for _, text := range []string{"", "# nothing\n", "hello", "- run: a", "steps:", "steps: []"} {
		_, err := jobs.Load(write(t, dir, "job.yaml", text), nil)
		wantMistake(t, err, "job.yaml:1:1", "no steps")
	}
	_, err := jobs.Load(filepath.Join(dir, "none.yaml"), nil)
	wantMistake(t, err, "none.yaml", "cannot be read")
}

func TestLimits(t *testing.T) {
	lines := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format+"\n", i+1, i)
		}
		return text.String()
	}
	long := "vars: {v: " + strings.Repeat("a", 100_000) + "}\n"
	dir := t.TempDir()
	for _, c := range []struct{ text, part string }{
		{strings.Repeat("#", 4<<20+1), "limit of 4.0 MiB"},
		{"steps: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "limit of 64 deep"},
		{"steps: " + strings.Repeat("[", 100_000), "depth"},
		{"a0: &a0 x\n" + lines(40, "a%[1]d: &a%[1]d [*a%[2]d, *a%[2]d]"), "limit of 32 MiB"},
		{"steps: [" + strings.Repeat("a,", jobs.MaxSteps+1) + "]", "limit of 10,000 steps"},
		{"steps: {run: a, each: 1..1000001}", "limit is 1,000,000"},
		{"steps: {run: a, each: {grid: {a: 1..1000, b: 1..1001}}}", "limit of 1,000,000 tasks"},
		{"steps: [&a {run: a, each: {grid: {a: 1..1000, b: 1..600}}}, *a]", "limit of 1,000,000 tasks"},
		{"steps: {run: a}\nvars:\n" + lines(1001, "  v%d: %d"), "limit of 1,000 vars"},
		{long + "steps: {run: [a, '" + strings.Repeat("{v}", 10_000) + "']}", "filled in"},
		{long + "steps: {run: a, memory: '" + strings.Repeat("{v}", 10_000) + "'}", "filled in"},
		{"steps: {run: a, retries: 101}", "limit of 100"},
	} {
		_, err := jobs.Load(write(t, dir, "job.yaml", c.text), nil)
		wantMistake(t, err, "job.yaml", c.part)
	}
}

func TestValidateAJobMadeInCode(t *testing.T) {
	for part, step := range map[string]jobs.Step{
		"has no name":             {Run: "a"},
		"more than one kind":      {Name: "s", Run: "a", Each: &jobs.Each{Glob: "*", Values: []string{"a"}}},
		"no values for a":         {Name: "s", Run: "a", Each: &jobs.Each{Grid: []jobs.Axis{{Name: "a"}}}},
		"whose row 1 has 0":       {Name: "s", Run: "a {b}", Each: &jobs.Each{Table: &jobs.Table{Columns: []string{"b"}, Rows: [][]string{{}}}}},
		"timeout below zero":      {Name: "s", Run: "a", Timeout: -1},
		"cpus: -1":                {Name: "s", Run: "a", CPUs: -1},
		"at 1:3 of its command":   {Name: "s", Run: "a 'b"},
		"cannot be the name of a": {Name: "\x1b[2J", Run: "a"},
	} {
		wantMistake(t, (&jobs.Job{Steps: []jobs.Step{step}}).Validate(), ".", part)
	}
}
