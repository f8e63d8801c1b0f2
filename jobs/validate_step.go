package jobs

import (
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ipfs/go-cid"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
	"github.com/moyai-net/moyai/internal/syntax/placeholder"
	"github.com/moyai-net/moyai/internal/syntax/shell"
)

const (
	maxCPUs     = 4096
	maxGPUs     = 64
	maxRetries  = 100
	maxReplicas = 16
	maxSoftware = 31
	minMemory   = 1 << 20
)

// stepChecker finds the mistakes of one step.
type stepChecker struct {
	*reader
	step  *Step
	vars  map[string]string
	scope placeholder.Scope
}

// failAt reports a mistake at a key. The message follows the step's name.
func (c stepChecker) failAt(key, message, remedy string) {
	c.Fail(c.step.Origin.At(key), fmt.Sprintf("step %q %s", c.step.Name, message), remedy)
}

func (c stepChecker) all() {
	if c.Err != nil {
		return
	}
	c.each()
	c.command()
	for i, in := range c.step.In {
		c.input("in."+strconv.Itoa(i), in)
	}
	for i, out := range c.step.Out {
		c.path("out."+strconv.Itoa(i), "writes", out)
	}
	if c.step.Spawn != "" {
		c.path("spawn", "spawns", c.step.Spawn)
	}
	c.columnsAreUsed()
	c.resources()
	c.software()
	c.checkpoint()
}

func (c stepChecker) software() {
	s, key := c.step, "software"
	if s.Image != "" {
		key = "image"
	} else if len(s.Software) == 0 {
		return
	}
	switch {
	case s.Wasm != "":
		c.failAt(key, "has "+key+", which a wasm module cannot use", "list the files that the module reads under in")
	case s.Call != "":
		c.failAt(key, "has "+key+", but calls a function, which runs with its owner's programs", "write the command in run")
	case len(s.Software) > maxSoftware:
		c.failAt("software", fmt.Sprintf("has more than the limit of %d entries in software", maxSoftware), "put programs in one folder, and name that")
	}
	for i, name := range s.Software {
		if key := "software." + strconv.Itoa(i); strings.TrimSpace(name) == "" || strings.ContainsRune(name, 0) {
			c.failAt(key, "has software with an empty path, or a NUL in it", "name an environment, a folder or a program")
		} else if placeholder.Compile(name, c.scope).UsesItem() {
			c.failAt(key, fmt.Sprintf("has the software %q, but all its tasks get the same", name), "make a step for each")
		}
	}
}

// texts lists all that may hold placeholders.
func (s *Step) texts() []string {
	texts := slices.Concat([]string{s.Run, s.Wasm, s.Spawn}, s.Argv, s.Args, s.Out, s.Checkpoint, slices.Sorted(maps.Values(s.With)), slices.Sorted(maps.Values(s.Env)))
	for _, in := range s.In {
		texts = append(texts, in.Path, in.From)
	}
	if s.Each != nil {
		texts = append(texts, s.Each.Glob)
	}
	return texts
}

func (c stepChecker) varOf(part placeholder.Part) (string, bool) {
	if part.Kind != placeholder.Named {
		return "", false
	}
	value, ok := c.vars[c.scope.Names[part.Index]]
	return value, ok
}

// filledSize bounds the bytes of the step's largest task, or gives a number above maxExpanded.
func (c stepChecker) filledSize() (size int) {
	longest := c.step.Each.longest()
	for _, text := range c.step.texts() {
		for _, part := range placeholder.Compile(text, c.scope).Parts {
			if value, ok := c.varOf(part); ok {
				size += len(value)
			} else if part.IsPlaceholder() {
				size += longest
			}
			if size += len(part.Text); size > maxExpanded {
				return size
			}
		}
	}
	return size
}

func count(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(holds bool) bool { return !holds }))
}

func (c stepChecker) command() {
	s := c.step
	switch commands := count(strings.TrimSpace(s.Run) != "", len(s.Argv) > 0, s.Call != "", s.Wasm != ""); {
	case commands == 0:
		c.failAt("run", "has nothing to run", "give it run, call or wasm")
	case commands > 1:
		c.failAt("run", "has more than one of run, call and wasm", "keep one, and make a step of its own for the other")
	case len(s.With) > 0 && s.Call == "":
		c.failAt("with", "has with, but calls no function", "with belongs to call; a command takes vars or env")
	case len(s.Args) > 0 && s.Wasm == "":
		c.failAt("args", "has args, but no wasm module", "args belongs to wasm; write a command's arguments in run")
	case len(s.Argv) > 0 && s.Argv[0] == "":
		c.failAt("run", "has a command that starts with an empty text", "put the program first")
	case s.Call != "":
		c.check(s.Origin.At("call"), checkFunctionName(s.Call))
	case s.Wasm != "":
		c.path("wasm", "runs", s.Wasm)
	case s.Run != "":
		c.checkScript(fmt.Sprintf("step %q", s.Name), s.Run, c.scope, s.Origin)
	}
}

func (c stepChecker) each() {
	e := c.step.Each
	if e == nil {
		return
	}
	if count(e.Glob != "", len(e.Values) > 0, len(e.Grid) > 0, e.Table != nil) > 1 {
		c.failAt("each", "has more than one kind of each", "keep one of glob, values, grid and table")
	}
	for _, axis := range e.Grid {
		c.check(c.step.Origin.At("each"), checkPlaceholderName("grid key", axis.Name))
		if len(axis.Values) == 0 {
			c.failAt("each", "has a grid with no values for "+axis.Name, "give it a list or a range, or remove it")
		}
	}
	c.check(c.step.Origin.At("each"), checkColumns(e.names()))
	for _, name := range e.names() {
		if _, ok := c.vars[name]; ok {
			c.failAt("each", fmt.Sprintf("takes {%s} both from each and from vars", name), "rename one of the two")
		}
	}
	c.spelled()
	if e.Table == nil {
		return
	}
	for i, row := range e.Table.Rows {
		if len(row) != len(e.Table.Columns) {
			c.failAt("each", fmt.Sprintf("has a table of %d columns whose row %d has %d values", len(e.Table.Columns), i+1, len(row)),
				"give every row a value for each column")
			return
		}
	}
}

// maxScript is the longest argument that Linux gives a program.
const maxScript = 128<<10 - 1

func (c stepChecker) spelled() {
	e := c.step.Each
	if len(e.Spelled) > 0 && (e.Table == nil || len(e.Table.Rows) != len(e.Spelled) || c.step.Run == "") {
		c.failAt("each", "has spelled tasks that are not those of its table", "give it run, and a row for each task")
	}
	for _, t := range e.Spelled {
		if t.Run == "" || len(t.Run) > maxScript || strings.ContainsRune(t.Run, 0) {
			c.failAt("each", fmt.Sprintf("has a command for %.80q that is empty, holds a NUL, or is longer than the limit of 128 KiB", t.Item),
				"keep long texts in files, and list those under in")
			return
		}
	}
}

var braced = lazy.Regexp(`(?:^|[^$])\{([^{}]+)\}`)

// columnsAreUsed catches a table whose first line is not what its step expects.
// The braces would be left alone, and every task would quietly do the wrong thing.
func (c stepChecker) columnsAreUsed() {
	s := c.step
	if s.Each == nil || s.Each.Table == nil || s.Each.SendFiles {
		return
	}
	columns, used := s.Each.Table.Columns, false
	for _, text := range s.texts() {
		for _, part := range placeholder.Compile(text, c.scope).Parts {
			if part.IsPlaceholder() {
				used = used || part.Kind < placeholder.CPUs || part.Kind == placeholder.Named && part.Index < len(columns)
				continue
			}
			for _, match := range braced().FindAllStringSubmatch(part.Text, -1) {
				if i := slices.IndexFunc(columns, func(name string) bool { return strings.EqualFold(name, match[1]) }); i >= 0 {
					c.failAt("each", fmt.Sprintf("uses {%s}, but the table's column is %q", match[1], columns[i]), "spell the two alike")
				}
			}
		}
	}
	if !used {
		c.failAt("each", fmt.Sprintf("uses none of its table's columns, which are %.60q", columns[:min(len(columns), 10)]),
			"write a column as {NAME}; the table's first line must name the columns, with commas, semicolons or tabs between them")
	}
	if stray, found := shell.Stray(s.Run, c.scope); found {
		c.failAt("each", fmt.Sprintf("uses %s, but its table's columns are %.60q", stray, columns[:min(len(columns), 10)]),
			"add the column; if the braces are plain text, put them in quotes")
	}
}

var sha256Digest = lazy.Regexp(`^[0-9a-f]{64}$`)

func (c stepChecker) input(key string, in Input) {
	if in.From == "" && isURL(in.Path) {
		c.failAt(key, fmt.Sprintf("reads %q, which is a URL", in.Path), "write it like {from: URL, as: PATH}")
	}
	c.path(key, "reads", in.Path)
	settled := func(text string) bool { return text != "" && !placeholder.Compile(text, c.scope).HasPlaceholder() }
	if _, err := cid.Decode(in.From); settled(in.From) && err != nil && !isURL(in.From) {
		c.failAt(key, fmt.Sprintf("fetches %q, which is neither an HTTP(S) URL nor a CID", in.From),
			"a local file is listed by its path alone; `submit put` prints a CID")
	}
	if in.SHA256 != "" && in.From == "" || settled(in.SHA256) && !sha256Digest().MatchString(in.SHA256) {
		c.failAt(key, fmt.Sprintf("has the sha256 %q", in.SHA256), "give, beside from, the 64 hex digits that sha256sum prints")
	}
}

func isURL(text string) bool {
	address, err := url.Parse(text)
	return err == nil && (address.Scheme == "http" || address.Scheme == "https") && address.Host != ""
}

var elsewhere = lazy.Regexp(`^(/|~/|[A-Za-z]:[/\\]|\.\.(/|$))`)

// path checks what can be known of a path before its item is.
func (c stepChecker) path(key, verb, text string) {
	var example strings.Builder
	for _, part := range placeholder.Compile(text, c.scope).Parts {
		if value, ok := c.varOf(part); ok {
			part.Text = value
		} else if part.IsPlaceholder() {
			part.Text = "x"
		}
		example.WriteString(part.Text)
	}
	subject := fmt.Sprintf("%s %q", verb, text)
	switch clean := path.Clean(example.String()); {
	case strings.TrimSpace(text) == "":
		c.failAt(key, verb+" an empty path", "remove the entry")
	case elsewhere().MatchString(clean):
		c.failAt(key, subject+", which is outside the job's folder",
			"use a path inside the folder; a symlink there can bring in an input from elsewhere, and --dir puts results elsewhere")
	case clean == "." && verb != "reads":
		c.failAt(key, subject+", which is the whole folder", "name a file or a folder inside it")
	case strings.ContainsAny(text, "\\\x00"):
		c.failAt(key, subject+", which holds a backslash or NUL", "separate folders with / on every system")
	case c.step.Each == nil && placeholder.Compile(text, placeholder.Scope{Item: true}).UsesItem():
		c.failAt(key, subject+", but has no each to give it an item", "add each, or name the path in full")
	}
}

var (
	variableName = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// bashFunction is the variable in which bash exports a function.
	bashFunction = lazy.Regexp(`^BASH_FUNC_[\pL\pN_.:+-]+%%$`)
)

func (c stepChecker) resources() {
	s := c.step
	within := func(key string, value, most int) {
		if value < 0 || value > most {
			c.failAt(key, fmt.Sprintf("has %s: %d", key, value), fmt.Sprintf("give a number up to the limit of %d", most))
		}
	}
	within("cpus", s.CPUs, maxCPUs)
	within("gpus", s.GPUs, maxGPUs)
	within("at_once", s.AtOnce, MaxTasks)
	within("copies", s.Copies, maxReplicas)
	within("verify", s.Verify, maxReplicas)
	if s.Retries != nil {
		within("retries", *s.Retries, maxRetries)
	}
	if s.Memory != 0 && s.Memory < minMemory {
		c.failAt("memory", fmt.Sprintf("asks for %d bytes of memory, in which nothing runs", s.Memory), "give a unit, as in 512M or 2G")
	}
	if s.Timeout < 0 {
		c.failAt("timeout", "has a timeout below zero", "give one such as 90m")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		if !variableName().MatchString(name) && !bashFunction().MatchString(name) || strings.ContainsRune(s.Env[name], 0) {
			c.failAt("env."+name, fmt.Sprintf("cannot set the variable %q", name), "use letters, digits and _ in its name, and no NUL in its value")
		}
	}
	for _, program := range s.Needs {
		if program == "" || strings.Contains(program, "/") {
			c.failAt("needs", fmt.Sprintf("needs %q, which is not the name of a program", program), "give a name with no folder; list a script of your own under in")
		}
	}
	for _, share := range s.Uses {
		c.check(s.Origin.At("uses"), checkWord("shared folder", share))
	}
	if _, ok := s.Where[""]; ok {
		c.failAt("where", "asks for a label with no name", "write it like where: {os: linux}")
	}
}
