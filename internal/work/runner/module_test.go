package runner

import (
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/work/sandbox"
	"github.com/moyai-net/moyai/internal/work/wasm"
)

// A compiled guest would take seconds to build and load, so these tests assemble their own.

const i32, i64 = 0x7f, 0x7e

// The functions that a test module imports, by index.
const (
	pathOpen = iota
	fdRead
	fdWrite
	procExit
	environGet
	argsGet
)

// Addresses in a test module's memory: an iovec for the buffer, a place for results, text, and the buffer.
const iovecAt, resultAt, textAt, bufferAt, bufferSize = 0, 8, 64, 1024, 256

func vector(items ...[]byte) []byte {
	return append(binary.AppendUvarint(nil, uint64(len(items))), slices.Concat(items...)...)
}

func sized(parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(binary.AppendUvarint(nil, uint64(len(body))), body...)
}

// constants pushes numbers from 0 to 8191.
func constants(values ...int) (code []byte) {
	for _, v := range values {
		code = append(code, 0x41, byte(v)|0x80, byte(v>>7))
	}
	return code
}

func call(function byte) []byte { return []byte{0x10, function} }

func load(address int) []byte { return append(constants(address), 0x28, 2, 0) }

// must0 exits with the call's errno unless that is 0.
func must0(code ...[]byte) []byte {
	return slices.Concat(slices.Concat(code...), []byte{0x22, 0, 0x04, 0x40, 0x20, 0}, call(procExit), []byte{0x0b})
}

// openText opens the path in the module's text, and pushes the descriptor.
func openText(text string, create bool) []byte {
	oflags, rights := 0, byte(2)
	if create {
		oflags, rights = 1, 64
	}
	return slices.Concat(must0(constants(3, 1, textAt, len(text), oflags), []byte{0x42, rights | 0x80, 0, 0x42, 0}, constants(0, resultAt), call(pathOpen)), load(resultAt))
}

// transfer reads or writes the buffer on the descriptor that was pushed, and sets the buffer's length to what was moved.
func transfer(function byte) []byte { return must0(constants(iovecAt, 1, iovecAt+4), call(function)) }

func module(text string, code ...[]byte) string {
	signature := func(results []byte, params ...byte) []byte {
		return slices.Concat([]byte{0x60}, sized(params), sized(results))
	}
	errno := []byte{i32}
	var imports [][]byte
	for i, name := range []string{"path_open", "fd_read", "fd_write", "proc_exit", "environ_get", "args_get"} {
		imports = append(imports, slices.Concat(sized([]byte("wasi_snapshot_preview1")), sized([]byte(name)), []byte{0, []byte{1, 2, 2, 3, 4, 4}[i]}))
	}
	data := make([]byte, textAt)
	binary.LittleEndian.PutUint32(data[iovecAt:], bufferAt)
	binary.LittleEndian.PutUint32(data[iovecAt+4:], bufferSize)
	section := func(id byte, items ...[]byte) []byte { return append([]byte{id}, sized(vector(items...))...) }
	return "\x00asm\x01\x00\x00\x00" + string(slices.Concat(
		section(1, signature(nil), signature(errno, i32, i32, i32, i32, i32, i64, i64, i32, i32),
			signature(errno, i32, i32, i32, i32), signature(nil, i32), signature(errno, i32, i32)),
		section(2, imports...),
		section(3, []byte{0}),
		section(5, []byte{0, 1}),
		section(7, append(sized([]byte("_start")), 0, byte(len(imports))), append(sized([]byte("memory")), 2, 0)),
		section(10, sized([]byte{1, 1, i32}, slices.Concat(code...), []byte{0x0b})),
		section(11, slices.Concat([]byte{0}, constants(0), []byte{0x0b}, sized(data, []byte(text)))),
	))
}

func TestModules(t *testing.T) {
	t.Parallel()
	p := newPeer(t, variant{})
	slot := p.open(t, sandbox.View{})
	secret := write(t, p.top, "secret", "private")
	write(t, slot.Dir(), "in", "input")
	printBuffer := slices.Concat(constants(1), transfer(fdWrite))
	cat := func(path string) string { return module(path, openText(path, false), transfer(fdRead), printBuffer) }
	forever := []byte{0x03, 0x40, 0x0c, 0, 0x0b}
	// It grows by 2048 pages, which are 128 MiB, and fills them.
	hog := slices.Concat(constants(2048), []byte{0x40, 0, 0x1a}, constants(0, 1, 2048), constants(16), []byte{0x74, 0xfc, 11, 0}, forever)
	const notPermitted = 63
	type test struct {
		name, module           string
		command                Command
		exit                   int
		stdout, stderr, reason string
	}
	tests := []test{
		{name: "reads", module: cat("in"), stdout: "input"},
		{name: "writes", module: module("out", constants(0), transfer(fdRead), openText("out", true), transfer(fdWrite)), command: Command{Stdin: "in"}},
		{name: "reads what it wrote", module: cat("out"), stdout: "input"},
		{name: "stays inside", module: cat("../../../../../secret"), exit: notPermitted, reason: "exit status"},
		{name: "arguments", module: module("", must0(constants(textAt, bufferAt), call(argsGet)), printBuffer), stdout: "m.wasm a b"},
		{name: "environment", module: module("", must0(constants(textAt, bufferAt), call(environGet)), printBuffer),
			command: Command{Env: []string{"GOMEMLIMIT=a=b"}}, stdout: "PWD=/ TMPDIR=/.tmp GOMEMLIMIT=a=b"},
		{name: "exit", module: module("", constants(256), call(procExit)), exit: 255, reason: "exit status 255"},
		{name: "trap", module: module("", []byte{0}), exit: wasm.ExitTrap, stderr: "unreachable", reason: "exit status"},
		{name: "junk", module: "#!/bin/sh", exit: wasm.ExitBadModule, stderr: "m.wasm: not a valid WebAssembly module", reason: "exit status"},
		{name: "library", module: "\x00asm\x01\x00\x00\x00", exit: wasm.ExitBadModule, stderr: "no _start", reason: "exit status"},
		{name: "timeout", module: module("", forever), command: Command{Limits: Limits{Time: 100 * time.Millisecond}}, exit: 137, reason: "timeout"},
		{name: "memory", module: module("", hog), command: Command{Limits: Limits{Memory: 100 << 20}}, exit: 137, reason: "memory limit"},
	}
	if os.Symlink(secret, filepath.Join(slot.Dir(), "link")) == nil {
		tests = append(tests, test{name: "follows no symlink out", module: cat("link"), exit: notPermitted, reason: "exit status"})
	}
	for _, c := range tests {
		write(t, slot.Dir(), "m.wasm", c.module)
		c.command.Wasm, c.command.Argv = true, []string{"m.wasm", "a", "b"}
		got := run(t, slot, c.command)
		stdout := strings.TrimSpace(strings.ReplaceAll(string(got.Stdout), "\x00", " "))
		if got.Exit != c.exit || stdout != c.stdout || !strings.Contains(string(got.Stderr), c.stderr) ||
			!strings.Contains(got.Reason, c.reason) || (got.Reason == "") != (c.reason == "") {
			t.Errorf("%s: exit %d, stdout %q, stderr %q, reason %q", c.name, got.Exit, stdout, got.Stderr, got.Reason)
		}
	}
}

func TestModuleCache(t *testing.T) {
	t.Parallel()
	p := newPeer(t, noSandbox)
	slot := p.open(t, sandbox.View{})
	write(t, slot.Dir(), "m.wasm", module(""))
	cached := func() (string, fs.FileInfo) {
		succeed(t, slot, Command{Wasm: true, Argv: []string{"m.wasm"}})
		files, err := filepath.Glob(filepath.Join(p.config.Dir, cacheDir, "*", "*"))
		if must(t, err); len(files) != 1 {
			t.Fatalf("the cache holds %q", files)
		}
		info, err := os.Stat(files[0])
		must(t, err)
		return files[0], info
	}
	file, first := cached()
	_, second := cached()
	equal(t, "whether the compiled form was reused", os.SameFile(first, second) && first.ModTime().Equal(second.ModTime()), true)

	must(t, os.WriteFile(file, []byte("damaged"), 0o600))
	succeed(t, slot, Command{Wasm: true, Argv: []string{"m.wasm"}})
	_, mended := cached()
	equal(t, "the size of the mended file", mended.Size(), first.Size())
}
