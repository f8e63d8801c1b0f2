package jobs

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
)

func compileSchema(t *testing.T, name string) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("../schemas/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func checkAgainst(t *testing.T, schema *jsonschema.Schema, text string) error {
	t.Helper()
	var document any
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	return schema.Validate(document)
}

// TestSchemasAgreeWithTheReader gives each key values of every shape. An editor
// must never mark one that the reader takes, and must mark some.
func TestSchemasAgreeWithTheReader(t *testing.T) {
	values := []string{`null`, `true`, `-1`, `0`, `1`, `16`, `17`, `64`, `100`, `4096`, `1000000`, `1.5`, `"x"`, `"yes"`, `"2"`, `"2G"`, `"{v}"`, `"A=b"`, `"1..3"`,
		`"out"`, `"json"`, `["x"]`, `["A=b"]`, `[["x"]]`, `{"a": "b"}`, `{"grid": {"a": [1], "b": "1..2"}}`, `{"from": "http://a/b"}`, `[{"from": "http://a/b"}, "x"]`}
	readJob := func(text string) error { _, err := parseJob("job.yaml", text, nil); return err }
	readFunction := func(text string) error { _, err := parseFunction("f.yaml", text); return err }
	for _, level := range []struct {
		file, definition string
		keys             []string
		// frame has room for the level's keys, of which needed must be there.
		frame, needed string
		read          func(string) error
	}{
		{"job.json", "", jobKeys, `%s`, `{"steps": [{"run": "a"}]}`, readJob},
		{"job.json", "step", stepKeys, `{"vars": {"v": 1}, "steps": [%s]}`, `{"run": "a"}`, readJob},
		{"job.json", "step", stepKeys, `{"steps": [%s]}`, `{"call": "a"}`, readJob},
		{"job.json", "step", stepKeys, `{"steps": [%s]}`, `{"wasm": "a"}`, readJob},
		{"job.json", "input", inputKeys, `{"steps": [{"run": "a", "in": [%s]}]}`, `{"from": "http://a/b"}`, readJob},
		{"function.json", "", functionKeys, `%s`, `{"run": "a"}`, readFunction},
		{"function.json", "param", paramKeys, `{"run": "a", "params": [%s]}`, `{"name": "p", "type": "int"}`, readFunction},
	} {
		schema := compileSchema(t, level.file)
		properties := schema.Properties
		if level.definition != "" {
			properties = compileSchema(t, level.file+"#/definitions/"+level.definition).Properties
		}
		if listed := slices.Sorted(maps.Keys(properties)); !slices.Equal(listed, slices.Sorted(slices.Values(level.keys))) {
			t.Errorf("%s lists %q for %q, and the reader takes %q", level.file, listed, level.definition, level.keys)
		}
		for _, key := range append(slices.Clone(level.keys), "misspelt") {
			marked := 0
			for _, value := range values {
				var fields map[string]json.RawMessage
				if err := json.Unmarshal([]byte(level.needed), &fields); err != nil {
					t.Fatal(err)
				}
				fields[key] = json.RawMessage(value)
				inner, _ := json.Marshal(fields)
				text := fmt.Sprintf(level.frame, inner)
				if err := checkAgainst(t, schema, text); err != nil {
					if marked++; level.read(text) == nil {
						t.Errorf("%s is read, but %v", text, err)
					}
				}
			}
			if marked == 0 || key == "misspelt" && marked < len(values) {
				t.Errorf("%s marks only %d values of %s in %q", level.file, marked, key, level.definition)
			}
		}
	}
}

func TestExamplesFitTheSchemas(t *testing.T) {
	paths, _ := filepath.Glob("../examples/*/*.yaml")
	if len(paths) == 0 {
		t.Fatal("no examples")
	}
	for _, path := range paths {
		if filepath.Base(filepath.Dir(path)) == "snakemake" {
			continue // its YAML is Snakemake's
		}
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		name := "function.json"
		if strings.Contains(string(text), "steps:") {
			name = "job.json"
		}
		if err := checkAgainst(t, compileSchema(t, name), string(text)); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}
