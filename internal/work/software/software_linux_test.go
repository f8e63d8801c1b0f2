package software

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/blocks"
	format "github.com/moyai-net/moyai/internal/protocol/software"
	"github.com/moyai-net/moyai/internal/protocol/task"
	"github.com/moyai-net/moyai/internal/work/runner"
	"github.com/moyai-net/moyai/internal/work/sandbox"
)

// kit is software whose program needs an interpreter, a link and a file of its own, each by its whole path.
func (p *peer) kit(root string) task.Package {
	return p.pack(format.Index{Roots: []string{root}, Path: []string{root + "/bin"}},
		text(root+"/bin/greet", "#!"+root+"/bin/shell -e\ncat '"+root+"/greeting'\n"),
		link(root+"/bin/shell", "/bin/sh"), link(root+"/greeting", root+"/share/text"), text(root+"/share/text", "hello\n"))
}

func TestSoftwareWorksFromAnyPath(t *testing.T) {
	inEach(t, everyMode, func(p *peer) {
		share := filepath.Dir(p.write("share/old", "old\n"))
		for _, root := range []string{"/opt/moyai-kit", "/usr/local/moyai-kit", "/home/ann/envs/a", "/tmp/moyai-kit", "/var/tmp/a/b", "/env",
			p.home + "/env", share + "/new/env", share + "/old", format.Private + "/0a"} {
			s := p.open(sandbox.View{Readable: []string{share}}, p.kit(root))
			s.prints("greet; "+root+"/bin/greet", "hello hello")
			if got := s.run(runner.Command{Argv: []string{"greet"}}); string(got.Stdout) != "hello\n" {
				p.Errorf("%s, with no shell: %+v", root, got)
			}
		}
	})
}

func TestRelocatedScriptsStartFromAnAwkwardHome(t *testing.T) {
	for _, home := range []string{"Application Support", strings.Repeat("long", 60)} {
		p := newPeer(t, sandbox.Landlock, home)
		p.open(sandbox.View{}, p.kit("/opt/kit")).prints("greet", "hello")
	}
}

func TestMountsLeaveTheirNeighbours(t *testing.T) {
	inEach(t, mounting, func(p *peer) {
		share, inner := filepath.Dir(p.write("share/a", "a\n")), filepath.Dir(p.write("project/data/b", "b\n"))
		p.write("share/real/c", "c\n")
		p.write("project/private", "")
		must(p.T, os.Symlink("real", share+"/link"))
		before := p.listing(share)
		s := p.open(sandbox.View{Readable: []string{share, inner}},
			p.kit("/usr/local/moyai-kit"), p.kit(share+"/env"), p.kit(share+"/link/env"), p.kit(p.top+"/project"))
		s.prints("cd "+p.top+"; cat share/{a,link/c,env/greeting,link/env/greeting} project/{data/b,greeting}; ls share/real", "a c hello hello b hello c")
		s.refuses("touch /usr/local/x", "touch "+share+"/x", "touch "+share+"/link/x", "echo >> "+share+"/a", "ls "+p.top+"/project/private")
		entries, err := os.ReadDir("/usr/local")
		must(p.T, err)
		s.prints("ls -A /usr/local | wc -l", fmt.Sprint(len(entries)+1))
		if after := p.listing(share); after != before {
			p.Errorf("the share has become:\n%s", after)
		}
	})
}

func TestAShareInsideSoftwareStays(t *testing.T) {
	inEach(t, everyMode, func(p *peer) {
		share := filepath.Dir(p.write("project/data/a", "shared\n"))
		p.open(sandbox.View{Readable: []string{share}}, p.kit(p.top+"/project")).prints("cat "+share+"/a "+p.top+"/project/greeting", "shared hello")
	})
}

func TestInnerAndEarlierSoftwareCounts(t *testing.T) {
	inEach(t, everyMode, func(p *peer) {
		named := func(root, name string) task.Package {
			return p.pack(format.Index{Roots: []string{root}, Path: []string{root}, Env: []string{"WHO=" + name}}, text(root+"/tool", "echo "+name))
		}
		p.open(sandbox.View{}, named("/opt/c/envs/a", "inner"), named("/opt/c", "first"), named("/opt/c", "second")).
			prints("tool; echo $WHO; /opt/c/tool; /opt/c/envs/a/tool", "inner inner first inner")
	})
}

func TestModesAndTimesAreRestored(t *testing.T) {
	inEach(t, everyMode, func(p *peer) {
		when := time.Unix(1234567890, 5e8).UnixNano()
		p.open(sandbox.View{}, p.pack(at("/env"),
			entry{format.File{Path: "/env/a.py", Mode: 0o640, Modified: when, Mentions: format.InText}, "/env"},
			entry{format.File{Path: "/env/su", Mode: 0o777 | os.ModeSetuid}, ""},
			entry{File: format.File{Path: "/env/d", Kind: blocks.Dir, Mode: 0o750, Modified: when}}, text("/env/d/x", ""),
		)).prints("stat -c '%a %.1Y' /env/a.py /env/su /env/d", "640 1234567890.5 777 0.0 750 1234567890.5")
	})
}

func TestActivationRunsOnceInTheSandbox(t *testing.T) {
	inEach(t, sandboxes, func(p *peer) {
		s := p.open(sandbox.View{}, p.pack(
			format.Index{Roots: []string{"/env"}, Env: []string{"PREFIX=/env", "GONE=1", "OMP_NUM_THREADS=3"}, Activate: []string{"/env/a.sh", "/env/b.sh"}},
			text("/env/a.sh", "echo chatter; touch litter "+p.top+"/escaped; unset GONE; export DATA=$PREFIX/data STAMP=$(date +%N) LINES2=$'a\\nb=c'; cd /; false"),
			text("/env/b.sh", "export PATH=$PREFIX/more:$PATH"), text("/env/data", "data\n"), text("/env/more/tool", "echo tool")))
		s.prints(`cat $DATA; tool; echo ${GONE-unset} "$LINES2"; ls; test $PWD -ef .`, "data tool unset a b=c")
		stamp := runner.Command{Argv: []string{"printenv", "STAMP", "DATA", "OMP_NUM_THREADS"}, Env: []string{"DATA=mine"}, CPUs: 1}
		if first, second := string(s.run(stamp).Stdout), string(s.run(stamp).Stdout); first != second || !strings.HasSuffix(first, "\nmine\n3\n") {
			p.Errorf("two tasks got %q and %q", first, second)
		}
		if _, err := os.Stat(p.top + "/escaped"); err == nil {
			p.Error("the script wrote outside the sandbox")
		}
	})
}

func TestSoftwareReachesNothingOfThePeers(t *testing.T) {
	inEach(t, sandboxes, func(p *peer) {
		secret, key := p.write("documents/secret", "private"), p.write("home/key", "private")
		other, err := p.get(p.pack(at("/other"), text("/other/secret", "private")))
		must(p.T, err)
		defer other.Release()
		theirs, before := other.packages[0].files+"/other/secret", p.listing(filepath.Dir(secret))
		up := strings.Repeat("../", 30)
		links := p.pack(at("/env", "/door", "/tmp/door", p.home+"/blocks"),
			link("/env/a", secret), link("/env/b", up+key), link("/env/c", theirs), link("/env/d", "../../../../../key"), link("/env/e", "/proc/1/root"+key),
			link("/door", filepath.Dir(secret)), link("/tmp/door", p.home), text("/env/own", "own"))
		// A second package asks to be mounted through the first one's links.
		through := p.pack(at("/door/planted", "/env/a/planted"), text("/door/planted", ""), text("/env/a/planted/x", ""))
		for _, s := range []slot{p.open(sandbox.View{}, links), p.open(sandbox.View{}, links, through)} {
			s.prints("cat /env/own", "own")
			s.refuses("cat /env/a", "cat /env/b", "cat /env/c", "cat /env/d", "cat /env/e", "cat /door/secret", "cat /tmp/door/key", "cat "+key, "cat "+theirs,
				"echo >> /env/own", "touch /env/new", "chmod 600 /env/own", "touch /env/own", "rm /env/own", "ln /env/own hard", "rm /tmp/door", "touch /door/new")
		}
		if after := p.listing(filepath.Dir(secret)); after != before {
			p.Errorf("the owner's folder has become:\n%s", after)
		}
	})
}

// The slot's helper may override permissions, which it needs for overlays. It must not while it follows a package's paths.
func TestPackagesOpenNothingThatTheOwnerHasLocked(t *testing.T) {
	inEach(t, mounting, func(p *peer) {
		secret := p.write("share/locked/secret", "private")
		locked := filepath.Dir(secret)
		must(p.T, os.Chmod(locked, 0))
		defer func() { must(p.T, os.Chmod(locked, 0o700)) }()
		view := sandbox.View{Readable: []string{filepath.Dir(locked)}}
		p.open(view, p.pack(at("/"), append(p.system("bash", "cat"), link("/etc/passwd", secret))...)).refuses("[[ $(cat /etc/passwd) = *private* ]]")
		s := p.open(view, p.kit(locked+"/env"))
		s.prints("greet", "hello")
		s.refuses("cat " + secret)
	})
}

func TestTheHomeStaysHiddenBesideSoftware(t *testing.T) {
	inEach(t, sandboxes, func(p *peer) {
		key := p.write("home/key", "private")
		// Each needs a mount point in, beside or above the home, which a share holds.
		for _, root := range []string{p.top + "/env", p.home + "/env", p.home + "/blocks/env", p.home, p.top, filepath.Dir(p.top)} {
			s := p.open(sandbox.View{Readable: []string{p.top}}, p.kit(root))
			s.prints("greet", "hello")
			s.refuses("cat "+key, "touch "+p.home+"/new", "touch "+p.top+"/new", "ls "+p.home+"/trees")
		}
	})
}

func TestTheSandboxKeepsItsOwnFolders(t *testing.T) {
	inEach(t, mounting, func(p *peer) {
		for _, path := range []string{"/", "/proc", "/proc/sys", "/dev/null", "/task/x", "/task-bin", "/tmp", "/sys", "/a/../task", "task"} {
			s, err := p.runner.Open(sandbox.View{Mounts: []sandbox.Mount{{Source: p.top, Path: path}}})
			must(p.T, err)
			if _, err := s.Run(p.Context(), runner.Command{Script: "true"}); err == nil || !strings.Contains(err.Error(), "have their own") {
				p.Errorf("a mount at %s: %v", path, err)
			}
			must(p.T, s.Close())
		}
	})
}

func TestImageIsTheRoot(t *testing.T) {
	inEach(t, mounting, func(p *peer) {
		share := filepath.Dir(p.write("share/a", "shared\n"))
		p.write("share/bin/lent", "#!/bin/sh\necho lent")
		must(p.T, os.Chmod(share+"/bin/lent", 0o755))
		image := p.pack(format.Index{Roots: []string{"/"}, Env: []string{"TOOL=7"}},
			append(p.system("sh=dash", "cat", "id", "env"), text("/etc/flavour", "image\n"), link("/srv/link", "/etc/flavour"), text("/bin/bare", "echo bare"))...)
		s := p.open(sandbox.View{Readable: []string{share}, Path: []string{share + "/bin"}, Network: true}, image, p.kit("/srv/kit"),
			p.pack(format.Index{Roots: []string{"/env"}, Activate: []string{"/env/a.sh"}}, text("/env/a.sh", "export ACTIVE=yes")))
		s.prints("cat /srv/link "+share+"/a; echo $0 $TOOL $ACTIVE; id -un; greet; lent; echo > /tmp/x > x > /dev/null", "image shared sh 7 yes moyai hello lent")
		s.refuses("false; true", "test -e /usr/bin/perl", "echo > /new", "echo > /etc/new", "echo >> /etc/flavour", "echo >> /etc/passwd")
		if got := s.run(runner.Command{Argv: []string{"bare"}}); string(got.Stdout) != "bare\n" {
			p.Errorf("a script with no first line: %+v", got)
		}
		for _, name := range []string{"/etc/hosts", "/etc/resolv.conf"} {
			if want, err := os.ReadFile(name); err == nil {
				s.prints("cat "+name, strings.Join(strings.Fields(string(want)), " "))
			}
		}
		p.open(sandbox.View{}, image).refuses("test -e /etc/resolv.conf", "test -e "+share)
	})
}

func TestImageReachesNothingOfThePeers(t *testing.T) {
	inEach(t, mounting, func(p *peer) {
		documents, key := filepath.Dir(p.write("documents/passwd", "private")), p.write("home/key", "the key")
		before := p.listing(documents)
		for _, links := range [][]entry{
			{link("/etc", documents), link("/proc", documents), link("/dev", documents), link("/sys", documents), link("/task", documents), link("/tmp", documents)},
			{link("/etc/passwd", documents+"/passwd"), link("/etc/group", "/dev/zero"), link("/etc/hosts", documents+"/new"), link("/etc/resolv.conf", key)},
			{link("/etc", "/etc"), link("/opt", documents), text("/proc/1/x", ""), text("/task/x", "")},
			{text("/etc/passwd/x", ""), link("/opt", "/task"), link("/etc/nsswitch.conf", strings.Repeat("../", 30)+key)},
		} {
			// The share holds the home, which must stay hidden in it.
			for _, shared := range [][]string{nil, {p.top}} {
				s := p.open(sandbox.View{Network: true, Readable: shared}, p.pack(at("/"), append(p.system("bash", "cat"), links...)...), p.pack(at("/opt/kit"), text("/opt/kit", "kit")))
				s.prints(`cat /opt/kit; echo; echo *; read -r line < /etc/passwd; echo ${line%%:*}; test -d /proc/self -a -c /dev/null`, "kit * moyai")
				s.refuses("cat "+key, "[[ $(cat /etc/{passwd,hosts,resolv.conf,nsswitch.conf}) = *'the key'* ]]", "echo > /opt/new")
				if shared == nil {
					s.refuses("cat /opt/passwd", "cat "+documents+"/passwd", "[[ $(cat /etc/passwd) = *private* ]]")
				}
			}
		}
		if after := p.listing(documents); after != before {
			p.Errorf("the owner's folder has become:\n%s", after)
		}
	})
}

func TestImageGetsTheDriverOnlyForAGPU(t *testing.T) {
	inEach(t, mounting, func(p *peer) {
		driver := filepath.Dir(p.write("driver/libcuda.so.550.1", "cuda\n"))
		p.write("driver/libnvidia-ml.so.1", "ml\n")
		p.write("driver/libother.so", "")
		must(p.T, errors.Join(os.Symlink("libcuda.so.550.1", driver+"/libcuda.so.1"), os.Chmod(p.write("driver/nvidia-smi", "#!/bin/bash\necho smi"), 0o755)))
		p.Setenv("LD_LIBRARY_PATH", driver)
		p.Setenv("PATH", driver+":"+os.Getenv("PATH"))
		image := p.pack(format.Index{Roots: []string{"/"}, Env: []string{"LD_LIBRARY_PATH=/own"}}, append(p.system("bash", "cat"), text("/usr/local/x", ""))...)
		p.open(sandbox.View{Devices: []string{"/dev/full"}}, image).prints("nvidia-smi; echo ${LD_LIBRARY_PATH%:*}; cat ${LD_LIBRARY_PATH#*:}/*", "smi /own cuda cuda ml")
		p.open(sandbox.View{}, image).prints("echo /usr/local/* $LD_LIBRARY_PATH", "/usr/local/x /own")
	})
}

func TestConflictsWithAnImage(t *testing.T) {
	inEach(t, mounting, func(p *peer) {
		newer := p.kit("/env")
		newer.Platform = task.Platform{Libc: task.Glibc, LibcVersion: "2.999"}
		bare, usual := p.pack(at("/"), link("/bin/sh", "/bin/bash")), p.pack(at("/"), text("/bin/sh", ""),
			link(thisMachine.glibcLoader, "/real/ld.so"), text("/real/ld.so", ""), text("/real/libc.so.6", "GLIBC_2.9\x00GLIBC_2.17\x00"))
		for _, c := range []struct {
			packages []task.Package
			command  task.Command
			want     string
		}{
			{[]task.Package{bare}, task.Command{Script: "x"}, "neither bash nor sh"},
			{[]task.Package{bare}, task.Command{Argv: []string{"x"}}, ""},
			{[]task.Package{bare, newer}, task.Command{Argv: []string{"x"}}, "its image lacks the C library glibc"},
			{[]task.Package{usual, newer}, task.Command{Script: "x"}, "glibc 2.17, and kit needs 2.999"},
		} {
			if got := p.open(sandbox.View{}, c.packages...).set.Conflict(c.command); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
				p.Errorf("got %q, want %q", got, c.want)
			}
		}
	})
}

func TestVerdicts(t *testing.T) {
	p := newPeer(t, sandbox.None, "home")
	kit, image := p.kit("/env"), p.pack(at("/"))
	on := func(platform task.Platform) []task.Package {
		changed := kit
		changed.Platform = platform
		return []task.Package{changed}
	}
	for want, packages := range map[string][]task.Package{
		"":                                  on(task.Platform{OS: "linux", Arch: runtime.GOARCH, Libc: task.Glibc, LibcVersion: "2.4"}),
		"kit was built for linux/s390x":     on(task.Platform{Arch: "s390x"}),
		"kit was built for darwin/":         on(task.Platform{OS: "darwin"}),
		"too old a C library: glibc 2.":     on(task.Platform{Libc: task.Glibc, LibcVersion: "2.100"}),
		"lacks the C library bionic":        on(task.Platform{Libc: "bionic"}),
		"takes the namespaces sandbox":      {image},
		"an image that does not come first": {kit, image},
		"bad software":                      {{}},
	} {
		if got := p.Lacks(packages); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestFailedInstallsLeaveNothing(t *testing.T) {
	p := newPeer(t, sandbox.None, "home")
	kit := p.kit("/env")
	set, err := p.get(kit)
	must(t, err)
	set.Release()
	forged := kit
	forged.Identity = p.kit("/other").Identity
	for _, c := range []struct {
		task.Package
		want error
	}{
		{forged, blocks.ErrInvalid},
		{p.pack(at("/e"), text("/e/swells", strings.Repeat("/e ", 1<<16))), ErrUnfit},
		{p.pack(at("/e"), entry{format.File{Path: "/e/cramped", Mentions: format.InStrings, Room: 3}, "/e\x00\x00\x00\x00"}), ErrUnfit},
		{p.pack(at("/e"), text("/e/"+strings.Repeat("n", 300), "")), ErrUnfit},
	} {
		if _, err := p.get(kit, c.Package); !errors.Is(err, c.want) {
			t.Errorf("got %v, want %v", err, c.want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := p.Get(ctx, []task.Package{p.kit("/late")}, func(*blocks.Pin, blocks.Entry) error { cancel(); return nil }); !errors.Is(err, context.Canceled) {
		t.Errorf("after a cancel: %v", err)
	}
	if left, _ := os.ReadDir(p.home + "/trees"); len(left) != 1 || p.store.Usage().Reserved != 0 {
		t.Errorf("left are %v, and %+v", left, p.store.Usage())
	}
}
