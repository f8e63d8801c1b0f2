//go:build unix

package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/testing/skip"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

func sh(format string, args ...any) Command { return Command{Script: fmt.Sprintf(format, args...)} }

func argv(words ...string) Command { return Command{Argv: words} }

func TestCommandsMeanWhatTheyDoInAShell(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		slot := p.open(t, sandbox.View{})
		write(t, slot.Dir(), "in", "b\na\n")
		write(t, slot.Dir(), "bare", "echo no shebang $1")
		write(t, slot.Dir(), "bin/mine", "#!/bin/sh\necho mine")
		must(t, os.Chmod(write(t, slot.Dir(), "data", ""), 0o644))
		must(t, os.Symlink(write(t, p.top, "outside", "x"), filepath.Join(slot.Dir(), "link")))
		for _, c := range []struct {
			command                Command
			exit                   int
			stdout, stderr, reason string
		}{
			{command: sh("echo out; echo err >&2"), stdout: "out\n", stderr: "err\n"},
			{command: sh("echo a; echo b > /dev/stdout; cat <(echo c); cat"), stdout: "a\nb\nc\n"},
			{command: sh("exit 9"), exit: 9, reason: "exit status 9"},
			{command: sh("kill -9 $$"), exit: 137, reason: "exit status 137 (signal: killed)"},
			{command: sh("kill -TERM 0"), exit: 143, reason: "signal: terminated"},
			{command: sh("false | true; echo on"), exit: 1, reason: "exit status 1"},
			{command: Command{Script: "false | true; false; echo on", Lenient: true}, stdout: "on\n"},
			{command: Command{}},
			{command: sh("#%s\necho long", strings.Repeat("x", 300<<10)), stdout: "long\n"},
			{command: Command{Script: "echo $PATH", Env: []string{"PATH=/nowhere"}}, stdout: "/nowhere\n"},
			{command: argv("echo", "a  b", "$HOME", "\xff"), stdout: "a  b $HOME \xff\n"},
			{command: Command{Argv: []string{"sort"}, Stdin: "in", Stdout: "out"}},
			{command: argv("cat", "out"), stdout: "a\nb\n"},
			{command: argv("./bare", "one"), stdout: "no shebang one\n"},
			{command: Command{Argv: []string{"mine"}, Env: []string{"PATH=/bin", "PATH=bin"}}, stdout: "mine\n"},
			{command: argv("no-such-program"), exit: 127, reason: `"no-such-program": command not found`},
			{command: argv(""), exit: 127, reason: "command not found"},
			{command: argv("./absent"), exit: 127, reason: "no such file"},
			{command: argv("./data"), exit: 126, reason: "permission denied"},
			{command: argv("echo", "a\x00b"), exit: 126, reason: "invalid argument"},
			{command: argv("echo", strings.Repeat("x", 3<<20)), exit: 126, reason: "argument list too long"},
			{command: Command{Argv: []string{"cat"}, Stdin: "absent"}, exit: 1, reason: `cannot read "absent"`},
			{command: Command{Argv: []string{"cat"}, Stdin: "link"}, exit: 1, reason: `cannot read "link"`},
			{command: Command{Argv: []string{"echo"}, Stdout: "../x"}, exit: 1, reason: `cannot write "../x"`},
		} {
			got := run(t, slot, c.command)
			if got.Exit != c.exit || string(got.Stdout) != c.stdout || !strings.HasPrefix(string(got.Stderr), c.stderr) ||
				!strings.Contains(got.Reason, c.reason) || (got.Reason == "") != (c.reason == "") {
				t.Errorf("%.60s%.60q: exit %d, stdout %q, stderr %q, reason %q", c.command.Script, c.command.Argv, got.Exit, got.Stdout, got.Stderr, got.Reason)
			}
		}
	})
}

func TestEnvironmentIsClean(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		slot := p.open(t, sandbox.View{})
		var names []string
		for line := range strings.Lines(succeed(t, slot, Command{Argv: []string{"env"}, Env: []string{"MINE=a=b"}})) {
			if name, _, _ := strings.Cut(line, "="); name != "LC_CTYPE" {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		equal(t, "the environment", strings.Join(names, " "), "HOME LANG LOGNAME MINE PATH PWD TMPDIR USER")
		equal(t, "PWD", succeed(t, slot, argv("printenv", "PWD")), succeed(t, slot, argv("pwd", "-P")))
	})
}

func TestLongOutput(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		slot := p.open(t, sandbox.View{})
		result := run(t, slot, sh("head -c %d /dev/zero", MaxStdout))
		equal(t, "the length of stdout", len(result.Stdout), MaxStdout)
		equal(t, "its file", result.StdoutFile, "")

		var want strings.Builder
		for i := range 50000 {
			fmt.Fprintln(&want, i+1)
		}
		result = run(t, slot, sh("seq 50000; seq 50000 >&2"))
		equal(t, "the length of stdout", len(result.Stdout), 0)
		equal(t, "whether the file is whole", read(t, result.StdoutFile) == want.String(), true)
		equal(t, "whether stderr is the end", string(result.Stderr) == want.String()[want.Len()-MaxStderr:], true)
		must(t, slot.Wipe())
		if _, err := os.Stat(result.StdoutFile); err == nil {
			t.Error("the file outlasts Wipe")
		}
	})
}

func TestNextTaskFindsNothing(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		slot := p.open(t, sandbox.View{})
		kept := write(t, p.top, "kept/file", "x")
		scratch := `"$PWD" "$TMPDIR"`
		if p.variant.mode == sandbox.Namespaces {
			scratch += " /dev/shm"
		}
		for _, lock := range []string{"0", "500", "600"} {
			succeed(t, slot, sh(`for d in %s; do mkdir -p "$d/a/b"; touch "$d/.x" "$d/a/b/c"; ln -s %q "$d/a/link"; mkfifo "$d/p"
				chmod %s "$d/a/b" "$d/a" "$d"; done`, scratch, filepath.Dir(kept), lock))
			must(t, slot.Wipe())
			equal(t, "what is left", succeed(t, slot, sh(`for d in %s; do ls -A "$d"; touch "$d/x"; rm "$d/x"; done`, scratch)), "")
		}
		equal(t, "the file behind the symlink", read(t, kept), "x")
	})
}

func TestSharesAndPrograms(t *testing.T) {
	inEach(t, everyMode, func(t *testing.T, p *peer) {
		tool := write(t, p.top, "envs/real/bin/tool", "#!/bin/sh\necho tool")
		offered := write(t, p.top, "elsewhere/v2.sh", "#!/bin/sh\necho offered")
		share := filepath.Join(p.top, "envs", "current")
		must(t, os.Symlink("real", share))
		unshared := write(t, p.top, "elsewhere/other", "#!/bin/sh\n")
		must(t, os.Symlink(unshared, filepath.Join(share, "bin", "leaves")))
		view := sandbox.View{Readable: []string{share}, Path: []string{share + "/bin"}, Programs: map[string]string{"nice-name": offered}}
		slot := p.open(t, view)
		for range 2 {
			equal(t, "the output", succeed(t, slot, sh("tool; nice-name; ls %q", share)), "tool\noffered\nbin")
			equal(t, "the output", succeed(t, slot, argv("nice-name")), "offered")
			must(t, slot.Wipe())
		}
		for name, want := range map[string]string{"tool": tool, "nice-name": offered, "absent": "", "bin/tool": ""} {
			got, _ := p.LookPath(view, name)
			equal(t, "the file of "+name, got, want)
		}
		_, found := p.LookPath(view, "leaves")
		equal(t, "whether a link out of the share is found", found, p.variant.mode == sandbox.None)
		equal(t, "whether it runs", run(t, slot, argv("leaves")).Reason == "", found)
		_, found = p.LookPath(sandbox.View{}, "tool")
		equal(t, "whether the tool is found without its share", found, false)
	})
}

func TestRealPrograms(t *testing.T) {
	const multiprocessing = `import multiprocessing as m
from multiprocessing import shared_memory
if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        with m.get_context(method).Pool(2) as pool: print(sum(pool.map(abs, range(-10, 0))))
    with m.Manager() as manager: print(manager.list([1])[0])
    block = shared_memory.SharedMemory(create=True, size=4096); block.close(); block.unlink()`
	const genome = "GGGCGGCGACCTCGCGGGTTTTCGCTATTTATGAAAATTTTCCGGTTTAAGGCGTTTCCGTTCTTCTTCGTCATAACTTAATGTTTTTATTTAAAATACC"
	inEach(t, []variant{sandboxes[0], sandboxes[2]}, func(t *testing.T, p *peer) {
		slot := p.open(t, sandbox.View{})
		for _, c := range []struct{ program, script, want string }{
			{"python3", "echo '" + multiprocessing + "' > a.py; python3 a.py", "55\n55\n55\n1"},
			{"gcc", `echo 'int puts(const char*); int main() { puts("built"); }' > a.c; gcc -o a a.c; ./a`, "built"},
			{"ffmpeg", "ffmpeg -v error -f lavfi -i sine=d=0.1 a.flac; head -c 4 a.flac", "fLaC"},
			{"bowtie2", "bowtie2-build -q -t 4 -c " + genome + " idx >&2; bowtie2 -p 2 -x idx -c " + genome[20:60] + " --no-hd | cut -f 4", "21"},
			{"tar", "mkdir a; echo x > a/f; ln -s f a/l; chmod 750 a/f; touch -d @86400 a/f; tar cf a.tar a; rm -r a; tar xpf a.tar; cp -a a b; stat -c '%a %Y' b/f", "750 86400"},
			{"timeout", "timeout 0.01 sleep 600 || echo $?; setsid sleep 600 & kill $!; wait $! || echo $?", "124\n143"},
		} {
			t.Run(c.program, func(t *testing.T) {
				if _, ok := p.LookPath(sandbox.View{}, c.program); !ok {
					skip.OutsideCI(t, "%s is not installed", c.program)
				}
				must(t, slot.Wipe())
				equal(t, "the output", succeed(t, slot, Command{Script: c.script}), c.want)
			})
		}
	})
}
