package makefile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moyai-net/moyai/internal/cli/errand"
	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/jobs"
)

// This file says which lines run on this machine.

var (
	// chores take less time than sending them would.
	chores = strings.Fields(": [ cd chmod echo exit false for ln mkdir mv printf rm rmdir set test touch true")
	makes  = strings.Fields("make gmake submit")
	// homebound programs work on this machine, or on the whole of its folder.
	homebound = strings.Fields("chgrp chown docker git gpg hg mkfifo podman pwd readlink realpath ssh-keygen sudo svn umask")
	online    = strings.Fields("curl scp ssh wget")
	// plainModes are those that a file's one exec bit can stand for.
	plainModes = strings.Fields("+x a+x u+x ugo+x 755 0755 644 0644")
	// nativeFlags make a compiler's output depend on its machine, or on its folder's path.
	nativeFlags = strings.Fields("-march=native -mcpu=native -xHost --coverage -fprofile-arcs -fprofile-generate -fprofile-use")
	modeOption  = lazy.Regexp(`^(-[a-zA-Z]*m|--mode=?)`)
	// systemPath matches what every peer has of its own.
	systemPath = lazy.Regexp(`^/(usr|bin|sbin|lib\w*|proc|sys)(/|$)|^/dev/(null|zero|full|u?random|std(in|out|err)|fd/.*)$|^/$`)
)

func (s script) runsMake(program string) bool {
	return slices.ContainsFunc(s.calls, func(c call) bool { return c.words[0] == program || slices.Contains(makes, c.program()) })
}

func (c call) setsMode() bool {
	return c.program() == "chmod" || c.program() == "install" && slices.ContainsFunc(c.words, modeOption().MatchString)
}

// isChore is true for a line that only prints, or moves files about.
func (s script) isChore() bool {
	return !slices.Contains(s.variables, "MOYAI_PEER") &&
		!slices.ContainsFunc(s.calls, func(c call) bool { return !slices.Contains(chores, c.words[0]) }) &&
		!slices.ContainsFunc(slices.Concat(s.writes, s.appends), func(name string) bool { return !systemPath().MatchString(name) })
}

// whyHere completes "since it", for a line that would give another result on a peer. It is "" for any other.
func (p *plan) whyHere(step jobs.Step, shellPath string) string {
	if p.lost {
		return "changes to a folder that it works out as it runs"
	}
	for _, name := range p.variables {
		if slices.Contains([]string{"HOME", "PWD", "USER", "LOGNAME"}, name) {
			return "uses $" + name
		}
	}
	for _, c := range p.calls {
		program := c.program()
		native := slices.IndexFunc(c.words, func(word string) bool { return slices.Contains(nativeFlags, word) })
		switch found := lookUp(c.words[0], p.environ["PATH"], p.dir); {
		case slices.Contains(homebound, program), slices.Contains(online, program) && !step.Network:
			return "runs " + program
		case program == "openssl" && slices.ContainsFunc(c.words, func(word string) bool { return strings.HasPrefix(word, "gen") || word == "req" || word == "-genkey" }):
			return "makes a key with openssl"
		case c.setsMode() && !slices.ContainsFunc(c.words, func(word string) bool { return slices.Contains(plainModes, modeOption().ReplaceAllString(word, "")) }):
			return "sets permissions with " + program
		case native >= 0:
			return "has the option " + c.words[native]
		case p.environ["PATH"] != shellPath && found != lookUp(c.words[0], shellPath, p.dir):
			return fmt.Sprintf("runs %s, from the Makefile's own PATH", found)
		}
	}
	if at := slices.IndexFunc(p.named, func(name string) bool { return errand.Private().MatchString(name) && !slices.Contains(p.normal, name) }); at >= 0 {
		return fmt.Sprintf("mentions %s, which may be private and is no prerequisite", p.named[at])
	}
	for _, name := range p.appends {
		if !systemPath().MatchString(name) && !p.isOwn(name) && !slices.Contains(p.writes, name) {
			return fmt.Sprintf("adds to %s, as other recipes may", name)
		}
	}
	return p.unsendable
}

// lookUp gives "" for a name that is not looked for on the PATH, or is not there.
func lookUp(program, path, dir string) string {
	for _, folder := range filepath.SplitList(path) {
		name := from(dir, filepath.Join(folder, program))
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 && !strings.Contains(program, "/") {
			return name
		}
	}
	return ""
}
