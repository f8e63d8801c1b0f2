package makefile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/jobs"
)

func planOf(t *testing.T, text string) *plan {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{"a.txt": "", "b.txt": "", "two words": "", "run.log": "", ".env": "", "docs/page": "", "sub/tool": "", "out/target": "",
		"a.c": "#include <x.h>\n", "inc/x.h": " # include \"y.h\"\r\n", "inc/y.h": "", "inc/unused.h": "", "lib/libm.a": ""} {
		if os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777) != nil || os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666) != nil {
			t.Fatal("cannot write ", name)
		}
	}
	environ := map[string]string{"NAME": "a", "HOME": dir}
	s, ok := readScript(strings.ReplaceAll(text, "DIR", dir), dir, environ)
	if !ok {
		t.Fatalf("cannot read %q", text)
	}
	p := &plan{script: s, environ: environ, rule: &rule{instance: &instance{dir: dir}, recipe: &recipe{}, target: "out/target"}}
	p.gather(&headers{})
	return p
}

func TestALineIsSentWhatItNames(t *testing.T) {
	for text, want := range map[string]string{
		`cat *.txt > out/target`:                                     "a.txt|b.txt",
		`sort < "two words" >> out/target`:                           "out/target|two words",
		`for f in a b; do wc $f.txt; done > out/target`:              "a.txt|b.txt",
		`cat $NAME.txt > out/target`:                                 "a.txt",
		`echo a.txt > out/target`:                                    "",
		`(cd sub && ./tool ../b.txt) > out/target`:                   "b.txt|sub/tool",
		`python3 -c 'open("a.txt")' --data=docs > out/target`:        "a.txt|docs",
		`sed '/^#/d; s/docs/x/' a.txt > out/target`:                  "a.txt",
		`sed s/a/b/ inc/x.h > out/target`:                            "inc/x.h",
		`grep -r --exclude=.env --exclude b.txt x docs > out/target`: "docs",
		`install -m755 a.txt x > out/target`:                         "a.txt",
		`tar cf - docs > out/target`:                                 "docs",
		`cc -Iinc -DROOT='"DIR"' a.c -L lib -lm -o out/target`:       "a.c|inc/x.h|inc/y.h|lib/libm.a|out/target",
		`/usr/bin/env sh -c 'cat b.txt' 2>/dev/null >out/target`:     "b.txt",
	} {
		p := planOf(t, text)
		if got, why := strings.Join(p.in, "|"), p.whyHere(jobs.Step{}, ""); got != want || why != "" || p.isChore() {
			t.Errorf("%s is sent %q, want %q; it runs here since it %q", text, got, want, why)
		}
	}
}

func TestALineThatWouldDifferOnAPeerRunsHere(t *testing.T) {
	for text, want := range map[string]string{
		`cat DIR/a.txt > out/target`:                  "absolute path",
		`cc -IDIR/inc a.c`:                            "absolute path",
		`cat ~/a.txt`:                                 "$HOME",
		`echo $PWD > out/target`:                      "$PWD",
		`echo $(git describe || echo x) > out/target`: "runs git",
		`. ./.env; seq 1`:                             "may be private",
		`install -m 600 a.txt x`:                      "permissions",
		`openssl genrsa -out x`:                       "makes a key",
		`ls > out/target`:                             "look through",
		`find . -name '*.c' > out/target`:             "look through",
		`date >> run.log`:                             "adds to run.log",
		`seq 1 > out/target; chmod 600 out/target`:    "permissions",
		`cc -march=native a.c`:                        "-march=native",
		`cd $(dirname x) && cc a.c`:                   "changes to a folder",
	} {
		if why := planOf(t, text).whyHere(jobs.Step{}, ""); !strings.Contains(why, want) {
			t.Errorf("%s runs here since it %q, want %q", text, why, want)
		}
	}
}

func TestNamesWithSpacesAreFoundInAListFromMake(t *testing.T) {
	m := planOf(t, "true").instance
	m.phony = map[string]bool{"docs": true}
	if got, want := m.names("a.txt two words FORCE docs b.txt "), []string{"a.txt", "two words", "b.txt"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyGoalsThatCleanTakeTurns(t *testing.T) {
	for line, want := range map[string]string{
		"-C clean -k all docs":       "-C clean -k all docs",
		"-kf x.mk clean A=b all":     "-kf x.mk A=b clean|-kf x.mk A=b all",
		"--file clean -l 2 all more": "--file clean -l 2 all more",
	} {
		var runs []string
		for _, run := range readArguments(strings.Fields(line)).inTurn() {
			runs = append(runs, strings.Join(run, " "))
		}
		if got := strings.Join(runs, "|"); got != want {
			t.Errorf("%s gives %q, want %q", line, got, want)
		}
	}
	for line, want := range map[string]bool{"-kj4": true, "--jobs=2": true, "-fjobs.mk": false, "-C j": false, "--jobserver-style=pipe": false} {
		if got := readArguments(strings.Fields(line)).jobs; got != want {
			t.Errorf("%s chooses -j: %t", line, got)
		}
	}
}
