package jobs_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/moyai-net/moyai/jobs"
)

func write(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// load returns a job without what depends on how and where it was written.
func load(t *testing.T, text string, set map[string]string) *jobs.Job {
	t.Helper()
	dir := t.TempDir()
	job, err := jobs.Load(write(t, dir, "job.yaml", text), set)
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	if job.Dir != dir {
		t.Errorf("the folder is %q, want %q", job.Dir, dir)
	}
	job.Dir = ""
	for i := range job.Steps {
		job.Steps[i].Origin = jobs.Origin{}
	}
	return job
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %#v\nwant %#v", got, want)
	}
}

const everyKey = `name: 解析
vars: {level: 007, threads: 2}
steps:
  - name: pack
    each: texts/*.txt
    run: |
      test -s {}
      xz -{level} < {} > packed/{/}.xz
    in: [words, {from: "https://example.org/a/list.txt"}]
    out: ["packed/{/}.xz"]
    keep: true
    env: {LC_ALL: C}
    needs: [xz]
    uses: [reference]
    where: {site: /tokyo}
    network: true
    cpus: "{threads}"
    memory: 2G
    timeout: 90m
    retries: 0
    allow_failure: true
    copies: 2
    verify: 3
  - call: upper
    with: {text: a.txt, options: {sizes: [1, 2.50], mode: "007"}}
  - wasm: count.wasm
    args: [-n, 1.10]
  - run: [sort, -r]
    needs: []
`

func TestEveryKey(t *testing.T) {
	equal(t, load(t, everyKey, nil), &jobs.Job{Name: "解析", Vars: map[string]string{"level": "007", "threads": "2"}, Steps: []jobs.Step{
		{
			Name: "pack", Each: &jobs.Each{Glob: "texts/*.txt"}, Run: "test -s {}\nxz -{level} < {} > packed/{/}.xz\n",
			In: []jobs.Input{{Path: "words"}, {Path: "list.txt", From: "https://example.org/a/list.txt"}}, Out: []string{"packed/{/}.xz"},
			Keep: true, Env: map[string]string{"LC_ALL": "C"}, Needs: []string{"xz"}, Uses: []string{"reference"},
			Where: map[string]string{"site": "/tokyo"}, Network: true, CPUs: 2, Memory: 2 << 30, Timeout: 90 * time.Minute,
			Retries: new(0), AllowFailure: true, Copies: 2, Verify: 3,
		},
		{Name: "step2", Call: "upper", With: map[string]string{"text": "a.txt", "options": `{"sizes":[1,2.50],"mode":"007"}`}},
		{Name: "step3", Wasm: "count.wasm", Args: []string{"-n", "1.10"}},
		{Name: "step4", Argv: []string{"sort", "-r"}, Needs: []string{}},
	}})
}

func utf16(t *testing.T, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestEveryWayOfWritingGivesOneJob(t *testing.T) {
	want := load(t, everyKey, nil)
	crlf := strings.ReplaceAll(everyKey, "\n", "\r\n")
	for name, text := range map[string]string{
		"CRLF and a mark":  "\ufeff" + crlf,
		"UTF-16":           utf16(t, crlf),
		"no last newline":  strings.TrimSpace(everyKey),
		"document markers": "# mine\n---\n" + everyKey + "---\n",
		"stray blanks":     strings.NewReplacer("true\n", "true \t\n\n", "steps:", "steps :  ", "2G", "\t2G").Replace(everyKey),
		"other spellings":  strings.NewReplacer("2G", "2 GiB", "90m", "1h 30m", "true", "Yes").Replace(everyKey),
		"one text for a list": strings.NewReplacer(`["packed/{/}.xz"]`, "packed/{/}.xz", "[xz]", "xz", "[reference]", "reference",
			"{LC_ALL: C}", "LC_ALL=C", "{site: /tokyo}", "[site=/tokyo]").Replace(everyKey),
		"empty keys": everyKey + "    in:\n    out: null\n",
		"anchors": "common: &big {memory: 2G, copies: 1}\n" +
			strings.Replace(everyKey, "memory: 2G", "<<: *big", 1),
	} {
		t.Run(name, func(t *testing.T) { equal(t, load(t, text, nil), want) })
	}
}

func TestJSONIsAJobFile(t *testing.T) {
	job := load(t, "{\n\t\"steps\": [{\"run\": \"cat a\\/b \\u65e5 \\ud83d\\ude00 \\\\ud83d\", \"each\": [1.10, true], \"keep\": false, \"out\": null}]\n}", nil)
	equal(t, job.Steps, []jobs.Step{{Name: "step1", Run: `cat a/b 日 😀 \ud83d`, Each: &jobs.Each{Values: []string{"1.10", "true"}}}})
}

func TestValuesStayAsTyped(t *testing.T) {
	for _, value := range []string{
		"007", "NO", "on", "1.10", "1e3", "0x1F", "1_000", "12:30:00", "2001-01-01", "null", "~", ".inf", "+1", "a\tb", "a  b", "a#b", "<<", "=", "a\u00a0",
	} {
		job := load(t, strings.ReplaceAll("vars:\n  v: @\nsteps:\n- each: [@]\n  run: [a, @]\n  env: {A: @}\n", "@", value), nil)
		step := job.Steps[0]
		equal(t, []string{job.Vars["v"], step.Each.Values[0], step.Argv[1], step.Env["A"]}, []string{value, value, value, value})
	}
}

func TestCommandsStayAsTyped(t *testing.T) {
	for written, want := range map[string]string{
		"cut -d'\t' -f1 {}":              "cut -d'\t' -f1 {}",
		"echo {#} {/.} # note":           "echo {#} {/.}",
		"true":                           "true",
		"|-\n    a \\ \n    \tb  ":       "a \\ \n\tb  ",
		"|\n    a\n\n    # b\n    ! c\n": "a\n\n# b\n! c\n",
		">\n    a\n    b\n":              "a b\n",
		`'! grep ''a: b'''`:              `! grep 'a: b'`,
	} {
		equal(t, load(t, "steps:\n- each: 1..2\n  run: "+written, nil).Steps[0].Run, want)
	}
}

func TestAFileNamedLikeAListOfRangesIsAFile(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "1..3,7", "")
	job, err := jobs.Load(write(t, dir, "job.yaml", "steps:\n- {run: a, each: '1..3,7', out: '4..5,9'}\n- {run: a, each: '4..5,9'}"), nil)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, []string{job.Steps[0].Each.Glob, job.Steps[1].Each.Glob}, []string{"1..3,7", "4..5,9"})
}

func TestListsOfRanges(t *testing.T) {
	for written, want := range map[string]jobs.Each{
		"1..{n},7, 09..11..2": {Values: []string{"1", "2", "7", "09", "11"}},
		"{grid: {a: 1..2,7, b: 5, 8..9, c: '1..{n},4', d: '1,5'}}": {Grid: []jobs.Axis{{Name: "a", Values: []string{"1", "2", "7"}},
			{Name: "b", Values: []string{"5", "8", "9"}}, {Name: "c", Values: []string{"1", "2", "4"}}, {Name: "d", Values: []string{"1,5"}}}},
		"[1..3, 7]":  {Values: []string{"1..3", "7"}},
		"1,2":        {Glob: "1,2"},
		"1..3,7.txt": {Glob: "1..3,7.txt"},
		"'{1..3,7}'": {Glob: "{1..3,7}"},
	} {
		equal(t, *load(t, "vars: {n: 2}\nsteps:\n- run: a\n  each: "+written, nil).Steps[0].Each, want)
	}
}

func TestFormsOfEach(t *testing.T) {
	for written, want := range map[string]jobs.Each{
		`"*.wav"`:        {Glob: "*.wav"},
		"../d{n}/*":      {Glob: "../d{n}/*"},
		"[a, '', '{n}']": {Values: []string{"a", "", "{n}"}},
		"[]":             {Values: []string{}},
		"0009..0011":     {Values: []string{"0009", "0010", "0011"}},
		"1..{n}":         {Values: []string{"1", "2"}},
		"{grid: {b: [0.10, 0.2], a: 1..2, c: x}}": {Grid: []jobs.Axis{
			{Name: "b", Values: []string{"0.10", "0.2"}}, {Name: "a", Values: []string{"1", "2"}}, {Name: "c", Values: []string{"x"}},
		}},
	} {
		equal(t, *load(t, "vars: {n: 2}\nsteps:\n- run: a\n  each: "+written, nil).Steps[0].Each, want)
	}
}

func TestSetReplacesVarsInSettingsToo(t *testing.T) {
	job := load(t, "vars: {n: 1, tool: a}\nsteps:\n- {run: 'x {n}', each: '1..{n}', cpus: '{n}', needs: ['{tool}'], where: {name: 'p{n}'}}",
		map[string]string{"n": "3"})
	equal(t, job.Vars, map[string]string{"n": "3", "tool": "a"})
	equal(t, job.Steps[0], jobs.Step{
		Name: "step1", Run: "x {n}", Each: &jobs.Each{Values: []string{"1", "2", "3"}}, CPUs: 3, Needs: []string{"a"}, Where: map[string]string{"name": "p3"},
	})
	_, err := jobs.Load(write(t, t.TempDir(), "job.yaml", everyKey), map[string]string{"levvel": "1"})
	wantMistake(t, err, "job.yaml", `did you mean "level"?`)
}

func TestDefaultNames(t *testing.T) {
	job := load(t, "steps: [{run: a}, {run: b, name: step1}]", nil)
	equal(t, []string{job.Name, job.Steps[0].Name, job.Steps[1].Name}, []string{"job", "step1_", "step1"})
}

func BenchmarkLoad(b *testing.B) {
	path := write(b, b.TempDir(), "job.yaml", "steps:\n"+strings.Repeat("- {run: 'sort a > b', in: [a], out: [b]}\n", jobs.MaxSteps))
	for b.Loop() {
		if _, err := jobs.Load(path, nil); err != nil {
			b.Fatal(err)
		}
	}
}
