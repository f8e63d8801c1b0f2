package jobs_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/moyai-net/moyai/jobs"
)

const shout = `name: shout
version: 1.10
doc: |
  Makes a text louder.
params:
  - {name: text, type: file}
  - {name: loud, mode: Out, type: file, doc: The louder text.}
run: tr a-z A-Z < {text} > {loud}
cost: size(text) * log(size(text))
`

func TestAFolderOfFunctions(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "a.YML", utf16(t, strings.ReplaceAll(shout, "\n", "\r\n")))
	write(t, dir, "count.json", `{"params": {"name": "n", "type": "int"}, "run": ["seq", "-s", " ", "{n}"]}`)
	write(t, dir, "README.md", "not a function")
	write(t, dir, ".#a.yaml", "an editor's lock")
	got, err := jobs.LoadFunctions(dir)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, got, []jobs.Function{
		{
			Name: "shout", Version: "1.10", Doc: "Makes a text louder.", Run: "tr a-z A-Z < {text} > {loud}", Cost: "size(text) * log(size(text))",
			Params: []jobs.Param{
				{Name: "text", Mode: jobs.ModeIn, Type: jobs.TypeFile},
				{Name: "loud", Mode: jobs.ModeOut, Type: jobs.TypeFile, Doc: "The louder text."},
			},
		},
		{Name: "count", Params: []jobs.Param{{Name: "n", Mode: jobs.ModeIn, Type: jobs.TypeInt}}, Run: "seq -s ' ' '{n}'"},
	})
	equal(t, got[0].Signature(), "shout(in text file, out loud file)")

	write(t, dir, "b.yaml", shout)
	_, err = jobs.LoadFunctions(dir)
	wantMistake(t, err, "b.yaml", `defines the function "shout" too`)
	if _, err := jobs.LoadFunctions(t.TempDir()); err == nil {
		t.Error("an empty folder is taken")
	}
}

func TestMistakesInAFunction(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct{ old, new, place, part string }{
		{"params", "parms", "5:1", `did you mean "params"?`},
		{"name: shout", "name: wasm", "1:7", "built in"},
		{"name: shout", "name: a b", "1:7", "cannot be the name"},
		{"Out", "outt", "7:24", `did you mean "out"?`},
		{"text, type: file", "text", "6:5", "use one of: file, dir"},
		{"name: loud", "name: text", "7:12", "two parameters"},
		{"> {loud}", ">", "8", "broken shell syntax"},
		{"run: tr", "#", "1", "nothing to run"},
		{"log(size(text))", "txet", "9:7", `did you mean "text"?`},
		{"log(size(text))", "(", "9:7", "broken cost"},
	} {
		_, err := jobs.LoadFunctions(write(t, dir, "f.yaml", strings.Replace(shout, c.old, c.new, 1)))
		wantMistake(t, err, "f.yaml:"+c.place, c.part)
	}
}

func TestADigestCoversOnlyTheInterface(t *testing.T) {
	digest := func(version string, p jobs.Param) []byte {
		return jobs.Function{Name: "f", Version: version, Params: []jobs.Param{p}}.Digest()
	}
	first := digest("1", jobs.Param{Name: "a", Mode: jobs.ModeIn, Type: jobs.TypeInt})
	if !bytes.Equal(first, digest("2", jobs.Param{Name: "a", Mode: jobs.ModeIn, Type: jobs.TypeInt, Doc: "new"})) {
		t.Error("a version or a doc changes the digest")
	}
	for _, other := range []jobs.Param{
		{Name: "b", Mode: jobs.ModeIn, Type: jobs.TypeInt},
		{Name: "a", Mode: jobs.ModeInOut, Type: jobs.TypeInt},
		{Name: "a", Mode: jobs.ModeIn, Type: jobs.TypeFloat},
	} {
		if bytes.Equal(first, digest("1", other)) {
			t.Errorf("%+v keeps the digest", other)
		}
	}
}

func TestTypeCheck(t *testing.T) {
	for kind, c := range map[jobs.Type]struct{ good, bad string }{
		jobs.TypeInt:   {"007 -1", "1.0 0x1 1_000 99999999999999999999"},
		jobs.TypeFloat: {"1 .5 1e-3", "NaN inf 0x1p2 1,5"},
		jobs.TypeBool:  {"true false", "yes 1"},
		jobs.TypeJSON:  {`[1] {"a":1} "a"`, "a [1,]"},
	} {
		for value := range strings.FieldsSeq(c.good) {
			if err := kind.Check(value); err != nil {
				t.Error(err)
			}
		}
		for value := range strings.FieldsSeq(c.bad) {
			if kind.Check(value) == nil {
				t.Errorf("%s is taken as %s", value, kind)
			}
		}
	}
}
