package config

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"github.com/spf13/pflag"

	"github.com/moyai-net/moyai/internal/suggest"
	"github.com/moyai-net/moyai/internal/textfile"
	"github.com/moyai-net/moyai/jobs"
)

// FileName is the name of the config file in a home.
const FileName = "config.yaml"

const (
	fileVersion = 1
	maxFileSize = 1 << 20
)

func (s *Settings) loadFile(path string) error {
	text, err := textfile.Read(path, maxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if mistake := s.parse(text); mistake != nil {
		mistake.Position.File = path
		return mistake
	}
	return nil
}

func mistakeAt(at *token.Token, message, remedy string) *jobs.Error {
	mistake := &jobs.Error{Message: message, Remedy: remedy}
	if at != nil {
		mistake.Position = jobs.Position{Line: at.Position.Line, Column: at.Position.Column}
	}
	return mistake
}

func (s *Settings) parse(text string) *jobs.Error {
	const shape = `write a setting a line, such as "slots: 4"`
	file, err := parser.ParseBytes([]byte(text), 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		return mistakeAt(syntax.GetToken(), syntax.GetMessage(), shape)
	} else if err != nil {
		return mistakeAt(nil, err.Error(), shape)
	}
	var entries []*ast.MappingValueNode
	for _, document := range file.Docs {
		if mapping, ok := document.Body.(*ast.MappingNode); ok {
			entries = append(entries, mapping.Values...)
		} else if document.Body != nil {
			return mistakeAt(document.Body.GetToken(), "this is not a setting", shape)
		}
	}
	// A newer file is refused for its version, not for some key that is new in it.
	for _, entry := range entries {
		if mistake := checkVersion(entry); mistake != nil {
			return mistake
		}
	}
	for _, entry := range entries {
		if mistake := s.apply(entry); mistake != nil {
			return mistake
		}
	}
	return nil
}

func checkVersion(entry *ast.MappingValueNode) *jobs.Error {
	if key, _ := scalar(entry.Key); key != "version" {
		return nil
	}
	text, _ := scalar(entry.Value)
	switch version, err := strconv.Atoi(text); {
	case err != nil || version < 1:
		return mistakeAt(entry.Value.GetToken(), fmt.Sprintf("%q is not a version", text), fmt.Sprintf(`write "version: %d"`, fileVersion))
	case version > fileVersion:
		return mistakeAt(entry.Value.GetToken(), fmt.Sprintf("this file has version %d, and this release reads up to %d", version, fileVersion), "upgrade Moyai")
	}
	return nil
}

func (s *Settings) apply(entry *ast.MappingValueNode) *jobs.Error {
	key, _ := scalar(entry.Key)
	if key == "version" {
		return nil
	}
	flag := s.flags.Lookup(strings.ReplaceAll(key, "_", "-"))
	if flag == nil {
		return mistakeAt(entry.Key.GetToken(), fmt.Sprintf("unknown setting %q", key), s.remedyForUnknown(key))
	}
	if flag.Changed {
		return nil
	}
	take := func(at ast.Node, prefix string) *jobs.Error {
		value, ok := scalar(at)
		if !ok {
			return mistakeAt(at.GetToken(), key+" takes a plain value here", "put quotes around it if it is one")
		}
		if err := set(flag, prefix+value); err != nil {
			return mistakeAt(at.GetToken(), fmt.Sprintf("%s cannot be %q", key, prefix+value), err.Error())
		}
		return nil
	}
	if _, empty := entry.Value.(*ast.NullNode); empty {
		return nil
	}
	if list, ok := entry.Value.(*ast.SequenceNode); ok && s.repeats[flag.Name] {
		for _, item := range list.Values {
			if mistake := take(item, ""); mistake != nil {
				return mistake
			}
		}
		return nil
	}
	if mapping, ok := entry.Value.(*ast.MappingNode); ok && strings.Contains(flag.Value.Type(), "=") {
		for _, pair := range mapping.Values {
			name, _ := scalar(pair.Key)
			if mistake := take(pair.Value, name+"="); mistake != nil {
				return mistake
			}
		}
		return nil
	}
	return take(entry.Value, "")
}

func (s *Settings) remedyForUnknown(key string) string {
	var known []string
	s.flags.VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
	if closest, ok := suggest.Closest(key, known); ok {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return "the settings are " + strings.Join(known, ", ")
}

// scalar returns a plain value as it was typed, so that 007 stays 007.
func scalar(node ast.Node) (string, bool) {
	switch node := node.(type) {
	case *ast.LiteralNode:
		return strings.TrimSpace(node.Value.Value), true
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		return node.GetToken().Value, true
	}
	return "", false
}
