package shell_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
	"github.com/moyai-net/moyai/internal/testing/skip"
)

var scope = placeholder.Scope{Item: true, Names: []string{"v"}}

func values(item, v string) placeholder.Values {
	return placeholder.Values{Item: item, Number: 1, Named: []string{v}}
}

// bash runs a script in a folder, after defining show, which prints each argument between brackets.
func bash(t *testing.T, dir, script string) string {
	t.Helper()
	if runtime.GOOS == "windows" {
		skip.OutsideCI(t, "needs bash")
	}
	file := filepath.Join(t.TempDir(), "script")
	if err := os.WriteFile(file, []byte("show() { printf '<%s>' \"$@\"; }; x=X\n"+script), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("bash", "-e", "-o", "pipefail", file)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Sprintf("%s (%v)", output, err)
	}
	return string(output)
}

var nasty = []string{
	"a", "Z", "0", "12", "007", "_", " ", "  ", "\t", "\n", "\r", "'", `"`, "`", `\`, `\\`, `\n`, "\\\n", "$", "$x", "${x}", "$(echo run)",
	"`echo run`", "$((1+1))", "*", "?", "[a-z]", "]", "{a,b}", "{1..3}", "{}", "{v}", "}", "~", "~/", "!", "#", ";", "&", "|", "<", ">", "(", ")",
	"=", "-", "-n", "%", ",", "..", ":", "/", "日本語", "\x01", "\x7f", "\xff", "\ufdd00\ufdd1", "\nEND\n", "END", "END0", "done", "if", `'\''`,
}

func text(random *rand.Rand, pieces []string, most int) string {
	var text strings.Builder
	for range random.IntN(most + 1) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

// contexts are scripts, and what each prints with {} and {v} standing for the two values.
var contexts = []struct{ script, want string }{
	{`show {}`, `<{}>`},
	{`show a{}b {v}`, `<a{}b><{v}>`},
	{`show {}{v}`, `<{}{v}>`},
	{`show '{}' "{v}"`, `<{}><{v}>`},
	{`show 'a {} $x' "b {v} $x"`, `<a {} $x><b {v} X>`},
	{`show "'{}'" '"{v}"'`, `<'{}'><"{v}">`},
	{`show $'\t{}\t' $"{v}"`, "<\t{}\t><{v}>"},
	{`show $'\x4{}' $'\\{v}'`, "<\x04{}><\\{v}>"},
	{`show $x{} "$x{v}{}" ${x}{}`, `<X{}><X{v}{}><X{}>`},
	{"show \"$x\\\n{}\" $x\\\n{v}", `<X{}><X{v}>`},
	{`show '\{}' "\{}" "\\{v}" \\{v}`, `<\{}><\{}><\{v}><\{v}>`},
	{`show {a,b}{} {{v},c}.`, `<a{}><b{}><{v}.><c.>`},
	{`show "$(show {} '{}' "{v}")"`, `<<{}><{}><{v}>>`},
	{`show "$(show "$(show {})")"`, `<<<{}>>>`},
	{"y=`show {} '{}' \"{v}\" $'{v}'`; show \"$y\"", `<<{}><{}><{v}><{v}>>`},
	{"show \"`show {} '{v}'`\"", `<<{}><{v}>>`},
	{`cat <(show {} "{v}")`, `<{}><{v}>`},
	{`y={} z="{v}"; show "$y" "$z"`, `<{}><{v}>`},
	{`y=a:{}; y+={v}; show "$y"`, `<a:{}{v}>`},
	{`export y={}; declare z='{v}'; show "$y" "$z"`, `<{}><{v}>`},
	{`y=({} "{v}" [5]={}); show "${y[@]}"`, `<{}><{v}><{}>`},
	{`for y in {} '{v}'; do show "$y"; done`, `<{}><{v}>`},
	{`f() { show {} "$1"; }; f {v}`, `<{}><{v}>`},
	{`show .${none:-{}} "${none:-{v}}"`, `<.{}><{v}>`},
	{`show .${none:-'{}'} "${none:-"{v}"}"`, `<.{}><{v}>`},
	{`show "${none:-'{}'}"`, `<'{}'>`},
	{`show "${none:-${x:+'{}'}}" "${none:-$(show '{v}')}"`, `<'{}'><<{v}>>`},
	{`unset y; show "${y:='{}'}" "${none:-${x/X/'{v}'}}"`, `<'{}'><{v}>`},
	{"y={}.; cat <<END\n${y#{}} ${y#'{}'} ${x/X/{v}}\nEND", ". . {v}\n"},
	{`declare -A y=([k]={}); f() { local z=({v}); show "${y[k]}" "${z[@]}"; }; f`, `<{}><{v}>`},
	{`show "${x/X/{}}" "${x:+{v}}"`, `<{}><{v}>`},
	{`show "${x/X/'{}'}"`, `<{}>`},
	{`y={}.{v}; show "${y#{}}" "${y%'{v}'}"`, `<.{v}><{}.>`},
	{`y={}; case "$y" in {}) show same;; esac; case {}. in {}) show pattern;; esac`, `<same>`},
	{`y={}; [[ $y == {} && {} == "$y" && {}. != {} ]] && show same`, `<same>`},
	{`y=a{}; [[ $y =~ ^a{}$ && $y =~ ^a'{}'$ ]] && show same`, `<same>`},
	{`cat <<< {}`, "{}\n"},
	{"cat <<END\n{} $x '{v}' \"{v}\" \\{}\n{}\nEND", "{} X '{v}' \"{v}\" \\{}\n{}\n"},
	{"cat <<END\n$(show {} '{v}') ${none:-{}}\nEND", "<{}><{v}> {}\n"},
	{"cat <<END\n${none:-'{}'}\nEND", "'{}'\n"},
	{"cat <<-END\n\t{}\n\tEND", "{}\n"},
	{"cat <<'END'\n{} $x `no` \\{v} \\\n{}\nEND\nshow {v}", "{} $x `no` \\{v} \\\n{}\n<{v}>"},
	{"cat <<-\"END\"; cat <<\\B\n\n\t{}\n\tEND\n$x{v}\nB", "\n{}\n$x{v}\n"},
	{"y=$(cat <<'END'\n{}.\nEND\n); show \"$y\"", "<{}.>"},
	{"show {} # {v}\n# {}\nshow {v}", `<{}><{v}>`},
	{`show {{}} '{{}}' {}`, "<\x00><\x00><{}>"},
}

func TestAValueReachesTheCommandAsItsOwnText(t *testing.T) {
	for i, c := range contexts {
		t.Run(c.script, func(t *testing.T) {
			script, err := shell.Compile(c.script, scope)
			if err != nil {
				t.Fatal(err)
			}
			// Something for a stray wildcard to match.
			dir := t.TempDir()
			if err := os.WriteFile(filepath.Join(dir, "a"), nil, 0o600); err != nil {
				t.Fatal(err)
			}
			random := rand.New(rand.NewPCG(1, uint64(i)))
			var scripts, wants []string
			for round := range len(nasty) + 20 {
				item, v := text(random, nasty, 5), text(random, nasty, 2)
				if round < len(nasty) {
					item = nasty[round]
				}
				filled, err := script.Text(values(item, v))
				if err != nil {
					t.Fatal(err)
				}
				scripts = append(scripts, filled)
				wants = append(wants, strings.NewReplacer("{}", item, "{v}", v, "\x00", "{}").Replace(c.want))
			}
			// One bash runs them all, unless one must be singled out.
			if bash(t, dir, strings.Join(scripts, "\n")) == strings.Join(wants, "") {
				return
			}
			for i, script := range scripts {
				if got := bash(t, dir, script); got != wants[i] {
					t.Fatalf("%q\n got %q\nwant %q", script, got, wants[i])
				}
			}
			t.Fatal("each script is right alone, but one reaches into the next")
		})
	}
}

func TestValuesWhereBashEvaluates(t *testing.T) {
	for _, c := range []struct{ script, item, want, refused string }{
		{`show $(( {} + 1 ))`, "41", "<42>", "a[$(echo run)]"},
		{`show "$(( 1 - {} ))"`, "-2", "<3>", "x"},
		{`(( y = {} )); show $y`, "7", "<7>", "1+1"},
		{`let y={}; show $y`, "7", "<7>", ""},
		{`for ((i = 0; i < {}; i++)); do show $i; done`, "2", "<0><1>", "2;"},
		{`y=abcd; show ${y:{}}`, "-1", "<d>", "x"},
		{`[[ {} -gt 3 ]] && show more`, "4", "<more>", "a[$(echo run)]"},
		{`y=(a b); show ${y[{}]}`, "1", "<b>", "$(echo run)"},
		{`y[{}]=c; show ${!y[@]}`, "3", "<3>", "$(echo run)"},
		{`[[ -v {} ]] && show set`, "x", "<set>", "a[$(echo run)]"},
		{`show a >&{}`, "2", "<a>", "$(echo run)"},
		{`show {1..{}}`, "3", "<1><2><3>", "a\x00"},
		{`show {}>f; cat f`, "2", "<2>", "\x00"},
	} {
		script, err := shell.Compile(c.script, scope)
		if err != nil {
			t.Errorf("%s: %v", c.script, err)
			continue
		}
		if filled, err := script.Text(values(c.item, "")); err != nil {
			t.Errorf("%s: %v", c.script, err)
		} else if got := bash(t, t.TempDir(), filled); got != c.want {
			t.Errorf("%s printed %q, want %q", filled, got, c.want)
		}
		if command, err := script.Fill(values(c.refused, "")); err == nil {
			t.Errorf("%s took %q: %+v", c.script, c.refused, command)
		}
	}
}

func TestAValueIsNeverAKeywordOrAnAssignment(t *testing.T) {
	script, err := shell.Compile("{} 2>/dev/null || show $?", scope)
	if err != nil {
		t.Fatal(err)
	}
	for _, item := range []string{"y=1", "if", "!", "{"} {
		filled, err := script.Text(values(item, ""))
		if got := bash(t, t.TempDir(), filled); err != nil || got != "<127>" {
			t.Errorf("%s printed %q, %v; want a missing command", filled, got, err)
		}
	}
}

func TestJoinGivesBashTheSameArguments(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	var script, want strings.Builder
	for range 300 {
		a, b := text(random, nasty, 3), text(random, nasty, 3)
		script.WriteString(shell.Join([]string{"show", a, b}) + "\n")
		want.WriteString("<" + a + "><" + b + ">")
	}
	if got := bash(t, t.TempDir(), script.String()); got != want.String() {
		t.Errorf("got %q\nwant %q", got, want.String())
	}
}

// Random command lines, of which those that skip bash must give the arguments that bash would.
func TestSkippingBashKeepsTheArguments(t *testing.T) {
	pieces := append([]string{
		" ", " ", " ", " ", "{}", "{}", "{v}", "{/.}", "'{}'", `"{v}"`, "'a b'", `"a b"`, `''`, `""`, "'\\\n'", "\"\\\n\"", "\"a\\\nb\"", `"$"`, `"$ "`,
		"'\r\n'", "\\\r\n", "a=", "--", "^", "@", "+", "\v", "\u00a0", "$'a'",
	}, nasty...)
	random := rand.New(rand.NewPCG(3, 0))
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "a"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	var scripts, wants []string
	for range 12_000 {
		script, err := shell.Compile("show . "+text(random, pieces, 6), scope)
		if err != nil {
			continue
		}
		v := values(text(random, nasty, 3), text(random, nasty, 3))
		command, _ := script.Fill(v)
		if command.Argv == nil || command.Stdin+command.Stdout != "" {
			continue
		}
		filled, err := script.Text(v)
		if err != nil {
			t.Fatal(err)
		}
		scripts = append(scripts, "eval "+shell.Quote(filled)+"; printf '\\0'")
		wants = append(wants, "<"+strings.Join(command.Argv[1:], "><")+">")
	}
	got := strings.Split(bash(t, dir, strings.Join(scripts, "\n")), "\x00")
	if len(scripts) < 2000 {
		t.Errorf("only %d commands skipped bash", len(scripts))
	}
	for i, want := range wants {
		if got[i] != want {
			t.Fatalf("%q\nbash gives %q\n  we give %q", scripts[i], got[i], want)
		}
	}
}

func TestSkippingBashKeepsTheFiles(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 0))
	// Only names that every file system takes.
	pieces := []string{"a", " ", "'", `"`, "*", "$x", "~", "&", ">", "2", "\n", "日本語", "{a,b}", `\`}
	for _, line := range []string{`tr a-z A-Z < {} > {v}`, `>"{v}" <'{}' cat`, `cat ./{} >{v}.txt # note`, "cp \\\n  ./{} ./{v};\n"} {
		script, err := shell.Compile(line, scope)
		if err != nil {
			t.Fatal(err)
		}
		for range 5 {
			v := values(text(random, pieces, 3)+"in", text(random, pieces, 3)+"out")
			command, err := script.Fill(v)
			if err != nil || command.Argv == nil {
				t.Fatalf("%s with %+v needs bash: %+v, %v", line, v, command, err)
			}
			with, without := t.TempDir(), t.TempDir()
			for _, dir := range []string{with, without} {
				if err := os.WriteFile(filepath.Join(dir, v.Item), []byte("text\n"), 0o600); err != nil {
					skip.OutsideCI(t, "%v", err)
				}
			}
			filled, _ := script.Text(v)
			if printed := bash(t, with, filled); printed != runDirectly(t, without, command) {
				t.Errorf("%s printed %q", filled, printed)
			}
			if a, b := files(t, with), files(t, without); len(a) != 2 || !reflect.DeepEqual(a, b) {
				t.Errorf("%s\nbash leaves %q\n  we leave %q", filled, a, b)
			}
		}
	}
}

func runDirectly(t *testing.T, dir string, command task.Command) string {
	t.Helper()
	cmd := exec.Command(command.Argv[0], command.Argv[1:]...)
	cmd.Dir = dir
	if command.Stdin != "" {
		cmd.Stdin = strings.NewReader(files(t, dir)[command.Stdin])
	}
	output, err := cmd.Output()
	if err == nil && command.Stdout != "" {
		err, output = os.WriteFile(filepath.Join(dir, command.Stdout), output, 0o600), nil
	}
	if err != nil {
		t.Fatal(err)
	}
	return string(output)
}

func files(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	contents := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			t.Fatal(err)
		}
		contents[entry.Name()] = string(data)
	}
	return contents
}
