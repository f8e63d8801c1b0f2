package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/moyai-net/moyai/internal/syntax/suggest"
	"github.com/moyai-net/moyai/internal/syntax/textfile"
	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
	"github.com/moyai-net/moyai/jobs"
)

// FileName is the name of the config file in a home.
const FileName = "config.yaml"

const (
	fileVersion = 1
	maxFileSize = 1 << 20
)

var format = yamlfile.Format{MaxExpanded: 32 << 20, Repeats: true}

func (s *Settings) loadFile(path string) error {
	text, err := textfile.Read(path, maxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, err)
	}
	return s.loadText(path, text)
}

func (s *Settings) loadText(path, text string) error {
	root, err := format.Parse(path, text)
	if err == nil {
		err = s.read(root)
	}
	found, ok := errors.AsType[*yamlfile.Error](err)
	if !ok {
		return err
	}
	if lines, at := strings.Split("\n"+text+"\n", "\n"), found.At.Line; at > 0 && at < len(lines) {
		found.Remedy = cmp.Or(suggest.ForLine(lines[at-1], lines[at]), found.Remedy)
	}
	return &jobs.Error{Position: found.At, Message: found.Message, Remedy: found.Remedy}
}

func (s *Settings) read(root *yamlfile.Node) error {
	var r yamlfile.Reader
	if root.Kind != yamlfile.Mapping && !root.Null {
		r.Fail(root.At, "this is not a setting", `write a setting a line, such as "slots: 4", and indent with spaces`)
	}
	// A newer file is refused for its version, not for some key that is new in it.
	for _, f := range root.Fields {
		if f.Key == "version" {
			checkVersion(&r, f.Value)
		}
	}
	given := map[string]bool{}
	for _, f := range root.Fields {
		name := keyName(f.Key)
		switch flag := s.flags.Lookup(name); {
		case r.Err != nil || name == "version":
		case flag == nil:
			r.Fail(f.At, fmt.Sprintf("unknown setting %q", f.Key), suggest.OneOf(name, s.keys()))
		case given[name] && !s.repeats[name]:
			r.Fail(f.At, name+" is given twice", "remove one of the two")
		case !flag.Changed && !f.Value.Null:
			s.apply(&r, flag, f.Value)
		}
		given[name] = true
	}
	return r.Err
}

func checkVersion(r *yamlfile.Reader, n *yamlfile.Node) {
	switch version, err := strconv.Atoi(n.Text); {
	case err != nil || version < 1:
		r.Fail(n.At, fmt.Sprintf("%q is not a version", n.Text), fmt.Sprintf(`write "version: %d"`, fileVersion))
	case version > fileVersion:
		r.Fail(n.At, fmt.Sprintf("this file has version %d, and this release reads up to %d", version, fileVersion), "upgrade Moyai")
	}
}

// apply takes one value, a list for a flag that repeats, or a mapping for one that takes pairs.
func (s *Settings) apply(r *yamlfile.Reader, flag *pflag.Flag, value *yamlfile.Node) {
	items := []*yamlfile.Node{value}
	if s.repeats[flag.Name] {
		items = value.Entries()
	}
	for _, item := range items {
		if item.Kind != yamlfile.Mapping || !strings.Contains(flag.Value.Type(), "=") {
			take(r, flag, "", item)
			continue
		}
		for _, pair := range item.Fields {
			take(r, flag, pair.Key+"=", pair.Value)
		}
	}
}

// take uses a value as it was typed, so that 007 stays 007.
func take(r *yamlfile.Reader, flag *pflag.Flag, prefix string, value *yamlfile.Node) {
	text := prefix + strings.TrimSpace(r.Text(value, flag.Name))
	if r.Err != nil {
		return
	}
	if err := set(flag, text); err != nil {
		r.Fail(value.At, fmt.Sprintf("%s cannot be %q", flag.Name, text), err.Error())
	}
}
