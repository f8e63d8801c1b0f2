package shell_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/syntax/shell"
)

func TestWhatNeedsBash(t *testing.T) {
	for _, line := range []string{
		"", "# nothing", "echo {}", "cd {}", "time prog", "{v} a", "a; b", "a | b", "a &", "! a", "A=1 a", "a *.txt", "a $HOME", "a ~", "a {b,c}",
		"a 2> f", "a >> f", "a > f > g", "a > /dev/null", "a > ../f", "a < {v}/", "a <<< b", "> f", "a\rb",
	} {
		script, err := shell.Compile(line, scope)
		if err != nil {
			t.Errorf("%q: %v", line, err)
			continue
		}
		if command, err := script.Fill(values("item", "exit")); err != nil || command.Argv != nil {
			t.Errorf("%q gives %+v, %v; want a script", line, command, err)
		}
	}
}

func TestPrograms(t *testing.T) {
	for line, want := range map[string]string{
		`bowtie2 -U {} | samtools sort && echo "$(date)"`:  "bowtie2 date samtools",
		`for f in *; do gzip "$f"; gzip -t "$f".gz; done`:  "gzip",
		`./mine; /usr/bin/env x; {v} a; $tool b; "quoted"`: "quoted",
		`f() { jq .; }; f`:                                  "jq",
		`f() { late; }; PATH=bin:$PATH; f`:                  "",
		`tar xf env.tar; export PATH=env/bin:$PATH; python`: "tar",
		`export "PATH=bin:$PATH"; python`:                   "",
		`PATH=bin mine; sort`:                               "sort",
		`source env/bin/activate; python`:                   "",
		`conda activate bio; bwa`:                           "conda",
		`if command -v pigz; then pigz a; else gzip a; fi`:  "gzip",
		`exec ffmpeg -i {}`:                                 "ffmpeg",
	} {
		script, err := shell.Compile(line, scope)
		if err != nil {
			t.Errorf("%s: %v", line, err)
		} else if got := strings.Join(script.Programs(), " "); got != want {
			t.Errorf("%s needs %q, want %q", line, got, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	for _, c := range []struct {
		script       string
		line, column int
		message      string
	}{
		{"cat {} 'open", 1, 8, "broken shell syntax"},
		{"true\n日本 {v} (a)", 2, 8, "broken shell syntax"},
		{"if true; then a", 1, 1, "broken shell syntax"},
		{`show \{}`, 1, 7, "follows a backslash"},
		{"cat <<{}\na\n{}", 1, 7, ""},
		{"{v}() { a; }", 1, 1, "name of a variable or function"},
		{"a\x00", 0, 0, "NUL"},
		{strings.Repeat("a ", 100_000), 0, 0, "limit of 128 KiB"},
		{strings.Repeat("a {};", 1001), 0, 0, "limit of 1,000 placeholders"},
	} {
		_, err := shell.Compile(c.script, scope)
		got, ok := errors.AsType[*shell.Error](err)
		if !ok || !strings.Contains(got.Message, c.message) || got.Remedy == "" || c.message != "" && (got.Line != c.line || got.Column != c.column) {
			t.Errorf("%.40q gives %#v, want %d:%d %s", c.script, err, c.line, c.column, c.message)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, c := range contexts {
		f.Add(c.script, "it's $(a)")
	}
	f.Fuzz(func(t *testing.T, text, item string) {
		script, err := shell.Compile(text, scope)
		if err != nil {
			if _, ok := errors.AsType[*shell.Error](err); !ok {
				t.Fatalf("%v is no shell.Error", err)
			}
			return
		}
		filled, err := script.Text(values(item, item))
		if err == nil && strings.Contains(filled, "\ufdd0") && !strings.Contains(item, "\ufdd0") {
			t.Fatalf("a marker is left in %q", filled)
		}
	})
}
