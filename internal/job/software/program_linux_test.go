package software

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/protocol/task"
)

// libraries builds a library that needs a second one, in another folder.
const libraries = `mkdir -p opt/bin opt/lib deep
	echo 'int base(void) { return 40; }' | gcc -xc -shared -fPIC -o deep/libbase.so.1.0 -Wl,-soname,libbase.so.1 -
	ln -s libbase.so.1.0 deep/libbase.so.1
	echo 'int base(void); int answer(void) { return base() + 2; }' > answer.c
	gcc -shared -fPIC -o opt/lib/libanswer.so answer.c deep/libbase.so.1 -Wl,-rpath,$PWD/deep
	echo 'int answer(void), printf(const char *, ...); int big[9999]; int main() { printf("%d\n", answer() + big[9998]); }' > main.c
	link() { gcc -o opt/bin/oracle main.c -Lopt/lib -lanswer "$@"; }
`

func TestAProgramFindsItsLibrariesElsewhere(t *testing.T) {
	for how, link := range map[string]string{
		"runpath":         `link -Wl,-rpath,$PWD/opt/lib`,
		"rpath":           `link -Wl,--disable-new-dtags,-rpath,$PWD/opt/lib`,
		"origin":          `link -Wl,-rpath,'$ORIGIN/../lib'`,
		"fixed address":   `link -no-pie -Wl,-rpath,$PWD/opt/lib`,
		"LD_LIBRARY_PATH": `link`,
		"inherited rpath": `gcc -shared -fPIC -o opt/lib/libanswer.so answer.c deep/libbase.so.1; link -Wl,--disable-new-dtags,-rpath,$PWD/opt/lib:$PWD/deep`,
	} {
		for _, name := range []string{"opt/bin/oracle", "opt"} {
			t.Run(how+" "+name, func(t *testing.T) {
				d := newDesk(t, "gcc")
				if d.sh(libraries + link); how == "LD_LIBRARY_PATH" {
					d.job.SearchPaths[how] = d.job.Dir + "/opt/lib"
				}
				p := d.pack(name)
				if got := d.runElsewhere(p, "oracle"); got != "42" || !slices.Equal(p.programs, []string{"oracle"}) {
					t.Errorf("it printed %q, and the programs are %q", got, p.programs)
				}
			})
		}
	}
}

func TestTheCLibraryAndDriversAreThePeers(t *testing.T) {
	d := newDesk(t, "gcc")
	d.sh(`mkdir lib; echo 'void draw(void) {}' | gcc -xc -shared -fPIC -o lib/libcuda.so.1 -; cp lib/libcuda.so.1 lib/libcudart.so.12
		echo 'int getentropy(void *, long); int main() { return getentropy(0, 0); }' |
		gcc -xc - -o tool -Llib -Wl,--no-as-needed,-rpath,$PWD/lib -l:libcuda.so.1 -l:libcudart.so.12 -lm`)
	p := d.pack("./tool")
	if p.has("/libcuda.so.1") || p.has("/libc.so.6") || p.has("/libm.so.6") || !p.has("/libcudart.so.12") {
		t.Errorf("it has %+v", p.Files)
	}
	want := task.Platform{OS: "linux", Arch: runtime.GOARCH, Libc: task.Glibc, LibcVersion: d.sh(`grep -aoP 'GLIBC_\K[\d.]+' tool | sort -V | tail -1`)}
	if p.Platform != want {
		t.Errorf("it needs %+v, want %+v", p.Platform, want)
	}
}

func TestASystemProgramUsesTheCopiesOfItsLibraries(t *testing.T) {
	d := newDesk(t)
	got := d.runElsewhere(d.pack("grep"), `grep -oE '/.*/(grep|libpcre.*)$' /proc/self/maps`)
	if !strings.Contains(got, "libpcre") || strings.Count(got, "/.software/") != strings.Count(got, "\n")+1 {
		t.Errorf("it has mapped:\n%s", got)
	}
}

func TestOnlyTkIsLetOffWhatItsLibrariesNeed(t *testing.T) {
	for name, counts := range map[string]bool{"libtk8.6.so": false, "libplugin.so": true} {
		d := newDesk(t, "gcc")
		d.sh(`mkdir env far; echo 'int getentropy(void *, long); int draw() { return getentropy(0, 0); }' | gcc -xc -shared -fPIC -o far/libX11.so -
			echo 'int draw(); int show() { return draw(); }' | gcc -xc - -shared -fPIC -Lfar -lX11 -Wl,-rpath,$PWD/far -o env/` + name)
		if p := d.pack("env"); !p.has("/libX11.so") || (p.Platform.LibcVersion == "2.25") != counts {
			t.Errorf("%s needs %+v", name, p.Platform)
		}
	}
}

func TestAScriptTakesItsInterpreter(t *testing.T) {
	d := newDesk(t, "/usr/bin/perl")
	must(t, os.WriteFile(d.job.Dir+"/tool", []byte("#!/usr/bin/env -S perl -w\nuse POSIX; print qq($^W $^X $INC{'POSIX.pm'})"), 0o755))
	if got := d.runElsewhere(d.pack("tool"), "tool"); !strings.HasPrefix(got, "1 ") || strings.Count(got, " TREE/.software/") != 2 {
		t.Errorf("its flag, interpreter and module are %s", got)
	}
	d.sh(`printf '#!/bin/sh\necho hello' > tool; chmod +x tool`)
	if p := d.pack("tool"); p.Platform != (task.Platform{}) || d.runElsewhere(p, "tool") != "hello" {
		t.Errorf("a shell script needs %+v", p.Platform)
	}
}

func TestLinksThatLeaveAFolderStillLeadToTheirFiles(t *testing.T) {
	d := newDesk(t)
	d.sh(`mkdir -p app-1/data far/fonts; ln -s app-1 app; echo a > far/a; echo b > far/fonts/b; echo c > app-1/data/c; echo secret > far/other
		cd app-1; ln -s ../far/a a; ln -s $OLDPWD/far/fonts fonts; ln -s $OLDPWD/app/data/c c; ln -s /dev/null null; ln -s nowhere lost; ln -s .. up; mkfifo pipe
		printf '#!/bin/sh\ncd %s/app; cat a fonts/b c null' $OLDPWD > show; chmod +x show`)
	p := d.pack("app")
	if got := d.runElsewhere(p, "show"); got != "a\nb\nc" || p.has("/other") {
		t.Errorf("it printed %q, and has %+v", got, p.Files)
	}
}

func TestWhatCannotWorkIsRefusedByName(t *testing.T) {
	d := newDesk(t, "gcc")
	t.Setenv("HOME", d.job.Dir+"/people/me")
	d.sh(libraries + `link -Wl,-rpath,$PWD/opt/lib; rm deep/*; mkdir -p people/me shims venv/bin
		echo 'int main() {}' | gcc -xc - -o foreign -Wl,--dynamic-linker=/store/ld.so
		echo '#!/usr/bin/env nothing' > script; cp script shims/ruby; chmod +x script shims/ruby
		echo 'home = /gone' > venv/pyvenv.cfg; ln -s /gone/python venv/bin/python`)
	for name, want := range map[string]string{
		"/": "would cover a task's /proc", "/usr": "would cover a task's /usr/bin", "/usr/lib": "would cover", "/dev": "would cover a task's /dev",
		"/proc/self": "a part of a task's /proc", "/etc": "would cover", "~": "your whole home folder", "people": "your whole home folder",
		"~/none": "people/me/none does not exist", "none": "the PATH has no such program", "main.c": "neither a folder nor a program",
		"opt/bin/oracle": "needs libbase.so.1", "foreign": "started by /store/ld.so", "script": "is run by nothing",
		"shims/ruby": "version manager", "venv": "no longer in /gone",
	} {
		if _, _, err := d.Pack(t.Context(), d.job, name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}
