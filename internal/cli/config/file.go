package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v4"

	"github.com/moyai-net/moyai/internal/syntax/suggest"
	"github.com/moyai-net/moyai/internal/syntax/textfile"
	"github.com/moyai-net/moyai/jobs"
)

// FileName is the name of the config file in a home.
const FileName = "config.yaml"

const (
	fileVersion = 1
	maxFileSize = 1 << 20
)

// entry is a key of a mapping, with its value.
type entry struct{ key, value *yaml.Node }

func entriesOf(mapping *yaml.Node) (entries []entry) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		entries = append(entries, entry{pair[0], pair[1]})
	}
	return entries
}

func (s *Settings) loadFile(path string) error {
	text, err := textfile.Read(path, maxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, err)
	}
	if mistake := s.parse(text); mistake != nil {
		mistake.Position.File = path
		if lines, at := strings.Split("\n"+text+"\n", "\n"), mistake.Position.Line; at > 0 && at < len(lines) {
			mistake.Remedy = cmp.Or(suggest.ForLine(lines[at-1], lines[at]), mistake.Remedy)
		}
		return mistake
	}
	return nil
}

func mistakeAt(at *yaml.Node, message, remedy string) *jobs.Error {
	return &jobs.Error{Position: jobs.Position{Line: at.Line, Column: at.Column}, Message: message, Remedy: remedy}
}

func (s *Settings) parse(text string) *jobs.Error {
	entries, mistake := readEntries(text)
	if mistake != nil {
		return mistake
	}
	// A newer file is refused for its version, not for some key that is new in it.
	for _, e := range entries {
		if mistake := checkVersion(e); mistake != nil {
			return mistake
		}
	}
	given := map[string]bool{}
	for _, e := range entries {
		name := strings.ReplaceAll(e.key.Value, "_", "-")
		switch flag := s.flags.Lookup(name); {
		case name == "version":
		case flag == nil:
			return mistakeAt(e.key, fmt.Sprintf("unknown setting %q", e.key.Value), s.remedyForUnknown(name))
		case given[name] && !s.repeats[name]:
			return mistakeAt(e.key, name+" is given twice", "remove one of the two")
		case !flag.Changed:
			if mistake := s.apply(flag, e.value); mistake != nil {
				return mistake
			}
		}
		given[name] = true
	}
	return nil
}

func readEntries(text string) (entries []entry, _ *jobs.Error) {
	const shape = `write a setting a line, such as "slots: 4", and indent with spaces`
	for documents := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := documents.Decode(&document)
		if broken, ok := errors.AsType[*yaml.LoadError](err); ok {
			return nil, mistakeAt(&yaml.Node{Line: broken.Mark.Line, Column: broken.Mark.Column}, "broken YAML: "+broken.Message, shape)
		} else if errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, &jobs.Error{Message: "broken YAML: " + err.Error(), Remedy: shape}
		}
		if body := document.Content[0]; body.Kind == yaml.MappingNode {
			entries = append(entries, entriesOf(body)...)
		} else if !isUnset(body) {
			return nil, mistakeAt(body, "this is not a setting", shape)
		}
	}
}

func isUnset(value *yaml.Node) bool { return value.ShortTag() == "!!null" }

func checkVersion(e entry) *jobs.Error {
	if e.key.Value != "version" {
		return nil
	}
	switch version, err := strconv.Atoi(e.value.Value); {
	case err != nil || version < 1:
		return mistakeAt(e.value, fmt.Sprintf("%q is not a version", e.value.Value), fmt.Sprintf(`write "version: %d"`, fileVersion))
	case version > fileVersion:
		return mistakeAt(e.value, fmt.Sprintf("this file has version %d, and this release reads up to %d", version, fileVersion), "upgrade Moyai")
	}
	return nil
}

// apply takes one value, a list for a flag that repeats, or a mapping for one that takes pairs.
func (s *Settings) apply(flag *pflag.Flag, value *yaml.Node) *jobs.Error {
	if isUnset(value) {
		return nil
	}
	items := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode && s.repeats[flag.Name] {
		items = value.Content
	}
	for _, item := range items {
		if item.Kind != yaml.MappingNode || !strings.Contains(flag.Value.Type(), "=") {
			if mistake := take(flag, "", item); mistake != nil {
				return mistake
			}
			continue
		}
		for _, pair := range entriesOf(item) {
			if mistake := take(flag, pair.key.Value+"=", pair.value); mistake != nil {
				return mistake
			}
		}
	}
	return nil
}

// take uses a value as it was typed, so that 007 stays 007.
func take(flag *pflag.Flag, prefix string, value *yaml.Node) *jobs.Error {
	if value.Kind != yaml.ScalarNode {
		return mistakeAt(value, flag.Name+" takes a plain value here", "put quotes around it if it is one")
	}
	text := prefix + strings.TrimSpace(value.Value)
	if err := set(flag, text); err != nil {
		return mistakeAt(value, fmt.Sprintf("%s cannot be %q", flag.Name, text), err.Error())
	}
	return nil
}

func (s *Settings) remedyForUnknown(key string) string {
	var known []string
	s.flags.VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
	if closest, ok := suggest.Closest(key, known); ok {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return "the settings are " + strings.Join(known, ", ")
}
