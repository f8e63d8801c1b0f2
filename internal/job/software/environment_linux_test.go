package software

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moyai-net/moyai/blocks"
	format "github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/testing/skip"
)

func TestAVirtualEnvironmentTakesItsPythonAndEditableInstalls(t *testing.T) {
	for _, how := range []string{"--symlinks", "--copies"} {
		d := newDesk(t, "/usr/bin/python3")
		d.sh(`python3 -m venv --without-pip ` + how + ` project/.venv; packages=$(echo $PWD/project/.venv/lib/*/site-packages)
			mkdir -p project/{flat,space/inner,data} other
			touch project/{flat/__init__.py,flat/table.csv,space/inner/leaf.py,data/huge.csv} other/{lone,private}.py
			echo $PWD/project > $packages/flat.pth
			echo 'import __editable___lone_finder' > $packages/lone.pth
			echo "MAPPING = {'lone': '$PWD/other/lone'}; import os, sys; sys.path.append(os.path.dirname(MAPPING['lone']))" > $packages/__editable___lone_finder.py`)
		p := d.pack("project/.venv")
		if !p.has("/flat/table.csv") || p.has("/huge.csv") || p.has("/private.py") || !slices.Contains(p.programs, "python3") {
			t.Errorf("%s: it has the wrong files, or the programs %q", how, p.programs)
		}
		got := d.runElsewhere(p, `python -c 'import sys, ssl, sqlite3, flat, lone, space.inner.leaf as leaf
print(sys.prefix, sys.base_prefix, ssl.__file__, flat.__file__, lone.__file__, leaf.__file__)
print(*{line.split()[-1] for line in open("/proc/self/maps") if any(name in line for name in ["python", "libssl", "libsqlite", "libz."])})'`)
		for name := range strings.FieldsSeq(got) {
			if !strings.HasPrefix(name, "TREE/") {
				t.Errorf("%s: it used this machine's %s", how, name)
			}
		}
	}
}

func TestAPythonTakesThePackagesThatItSees(t *testing.T) {
	d := newDesk(t)
	t.Setenv("HOME", d.job.Dir+"/me")
	d.sh(`mkdir -p py/{bin,lib/python3.9/{test,site-packages}} me/.local/lib/python3.9/site-packages {open,shut}/bin
		cp /bin/true py/bin/python3.9; touch py/bin/other py/lib/python3.9/{os.py,test/big.py,site-packages/shared.py} me/.local/lib/python3.9/site-packages/mine.py
		for venv in open shut; do ln -s $PWD/py/bin/python3.9 $venv/bin/python; echo "home = $PWD/py/bin" > $venv/pyvenv.cfg; done
		echo 'include-system-site-packages = true' >> open/pyvenv.cfg`)
	for name, sees := range map[string]bool{"py/bin/python3.9": true, "open": true, "shut": false, "shut/bin/python": false} {
		if p := d.pack(name); !p.has("/os.py") || p.has("/big.py") || p.has("/other") || p.has("/shared.py") != sees || p.has("/mine.py") != sees {
			t.Errorf("%s has %+v", name, p.Files)
		}
	}
}

func TestACondaEnvironmentIsActivated(t *testing.T) {
	d := newDesk(t)
	prefix := d.job.Dir + "/base"
	d.sh(`mkdir -p base/{bin,conda-meta,pkgs/cached,envs/other/bin,etc/conda/{activate,env_vars}.d}; cd base
		echo '{"A": "package", "B": "package"}' > etc/conda/env_vars.d/p.json
		echo '{"env_vars": {"B": "own", "C": "***unset***"}}' > conda-meta/state
		touch etc/conda/activate.d/{b.sh,a.sh,a.fish}; echo "#!$PWD/bin/python" > bin/pip; chmod +x bin/pip`)
	padded := prefix + "/ssl" + strings.Repeat("\x00", 256-len(prefix))
	must(t, os.WriteFile(prefix+"/padded", []byte(strings.Repeat("x", 1<<20-20)+padded+"more"), 0o644))
	must(t, os.WriteFile(prefix+"/cramped", []byte(padded+prefix+"\x00more"), 0o644))
	p := d.pack("base")
	if want := []string{"A=package", "B=own", "CONDA_DEFAULT_ENV=base", "CONDA_PREFIX=" + prefix, "CONDA_SHLVL=1"}; !slices.Equal(p.Env, want) {
		t.Errorf("the variables are %q", p.Env)
	}
	if scripts := prefix + "/etc/conda/activate.d/"; !slices.Equal(p.Activate, []string{scripts + "a.sh", scripts + "b.sh"}) {
		t.Errorf("the scripts are %q", p.Activate)
	}
	if p.has("/pkgs") || p.has("/other/bin") || !p.has("/envs/other") || !slices.Equal(p.Roots, []string{prefix}) {
		t.Errorf("it has %+v", p.Files)
	}
	for name, want := range map[string]format.File{"bin/pip": {Mentions: format.InText}, "padded": {Mentions: format.InStrings, Room: 255 - len(prefix)}, "cramped": {}} {
		if f, _ := p.Find(prefix + "/" + name); f.Mentions != want.Mentions || f.Room != want.Room {
			t.Errorf("%s is %+v", name, f)
		}
	}
	if alone := d.pack("base/bin/pip"); !alone.has("/padded") || !slices.Equal(alone.programs, []string{"pip"}) {
		t.Errorf("a script in it brings the programs %q, and %+v", alone.programs, alone.Files)
	}
}

// opened lists the files in a folder that are opened during a call.
func opened(t *testing.T, folder string, call func()) (names []string) {
	t.Helper()
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	must(t, err)
	defer unix.Close(events)
	_, err = unix.InotifyAddWatch(events, folder, unix.IN_OPEN)
	must(t, err)
	call()
	data := make([]byte, 1<<16)
	n, _ := unix.Read(events, data)
	entries, err := os.ReadDir(folder)
	must(t, err)
	for _, entry := range entries {
		if strings.Contains(string(data[:max(n, 0)]), entry.Name()+"\x00") {
			names = append(names, entry.Name())
		}
	}
	return names
}

func TestOnlyWhatMayHaveChangedIsReadAgain(t *testing.T) {
	d := newDesk(t)
	d.sh(`mkdir app; for name in same edited mapped; do echo 1$name > app/$name; done; cp /bin/true app/program`)
	file, err := os.OpenFile(d.job.Dir+"/app/mapped", os.O_RDWR, 0)
	must(t, err)
	if inMemory(file) {
		skip.OutsideCI(t, "needs a temporary folder on a disk")
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, errors.Join(err, file.Close()))
	defer func() { must(t, unix.Munmap(memory)) }()
	memory[0] = '1'
	time.Sleep(tick + 50*time.Millisecond) // the files have to age
	d.pack("app")

	memory[0] = '2' // which leaves its times alone
	d.sh(`cp -p app/edited old; echo 2edited > app/edited; touch -r old app/edited`)
	var second packed
	got := opened(t, d.job.Dir+"/app", func() { second = d.pack("app") })
	if !slices.Equal(got, []string{"edited", "mapped"}) {
		t.Errorf("it read %q again", got)
	}
	for _, name := range []string{"edited", "mapped"} {
		if f, _ := second.Find(d.job.Dir + "/app/" + name); f.CID != blocks.Sum([]byte("2"+name+"\n")) {
			t.Errorf("the change to %s was missed", name)
		}
	}
	d.Pin.Release()
	d.Store.Evict(1 << 40)
	if third := d.pack("app"); third.Package != second.Package || !d.Store.Has(third.Folder) {
		t.Error("what was evicted was not stored again")
	}
}

func TestAFileOfThisTickIsNotSettled(t *testing.T) {
	name := t.TempDir() + "/young"
	known := loadReadings(t.TempDir(), "any")
	must(t, os.WriteFile(name, nil, 0o644))
	file, err := os.Open(name)
	must(t, err)
	defer file.Close()
	info, err := file.Stat()
	must(t, err)
	if known.began = known.began.Add(time.Second); known.settled(file, stampOf(info)) {
		t.Error("a second write in the same tick would be missed")
	}
}
