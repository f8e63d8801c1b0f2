package jobs_test

import (
	"strings"
	"testing"

	"github.com/moyai-net/moyai/jobs"
)

func loadTable(t *testing.T, command, text string) (*jobs.Table, error) {
	t.Helper()
	dir := t.TempDir()
	write(t, dir, "t.csv", text)
	job, err := jobs.Load(write(t, dir, "job.yaml", "steps:\n- each: {table: t.csv}\n  run: "+command), nil)
	if err != nil {
		return nil, err
	}
	return job.Steps[0].Each.Table, nil
}

func TestEveryWayOfSavingGivesOneTable(t *testing.T) {
	want := &jobs.Table{Columns: []string{"id", "dose", "note"}, Rows: [][]string{{"007", "1,50", "春 a"}, {"NO", "", "b"}}}
	for name, text := range map[string]string{
		"commas":           "id,dose,note\n007,\"1,50\",春 a\nNO,,b",
		"semicolons":       "id;dose;note\n007;1,50;春 a\nNO;;b\n",
		"tabs":             "id\tdose\tnote\n007\t1,50\t春 a\nNO\t\tb\n",
		"UTF-16":           utf16(t, "id\tdose\tnote\r\n007\t1,50\t春 a\r\nNO\t\tb\r\n"),
		"a separator hint": "\ufeffsep=|\r\nid|dose|note\r\n007|1,50|春 a\r\nNO||b\r\n",
		"all quoted":       "\"id\",\"dose\",\"note\"\n\"007\",\"1,50\",\"春 a\"\n\"NO\",\"\",\"b\"\n",
		"blank rows":       "\n;;\nid;dose;note\n\n007;1,50;春 a\n;;\n  \nNO;;b\n\n",
		"stray spaces":     " id , dose,note \n007 , \"1,50\", 春 a\u00a0\n NO, ,b \n",
		"empty columns":    "id;dose;note;;\n007;1,50;春 a;;\nNO;;b;;\n",
	} {
		t.Run(name, func(t *testing.T) {
			got, err := loadTable(t, "a {id}", text)
			if err != nil {
				t.Fatal(err)
			}
			equal(t, got, want)
		})
	}
}

func TestWhatATableKeeps(t *testing.T) {
	for text, want := range map[string]jobs.Table{
		"id\n\" a \"\n\"b\n\"\"c\"\"\"\n": {Columns: []string{"id"}, Rows: [][]string{{" a "}, {"b\n\"c\""}}},
		",id\n1,a\n":                      {Columns: []string{"", "id"}, Rows: [][]string{{"1", "a"}}},
		"id,\"a;b\"\n1,2\n":               {Columns: []string{"id", "a;b"}, Rows: [][]string{{"1", "2"}}},
	} {
		if got, err := loadTable(t, "a {id}", text); err != nil {
			t.Errorf("%q: %v", text, err)
		} else {
			equal(t, *got, want)
		}
	}
}

func TestMistakesInATable(t *testing.T) {
	for _, c := range []struct{ text, place, part string }{
		{"", "t.csv:1", "no rows"},
		{"id,b\n", "t.csv:1", "no rows"},
		{"id,b\n1,2\n\n3\n", "t.csv:4", "has 1 values"},
		{"Samples\nid,b\n1,2\n", "t.csv:2", "no title"},
		{"Samples,,\nid,b,c\n1,2,3\n", "t.csv:2", "no title"},
		{"Samples\nid\n1\n", "job.yaml:2", "uses none of its table's columns"},
		{"1,2\n3,4\n", "job.yaml:2", "uses none of its table's columns"},
		{"ID,Id\n1,2\n", "job.yaml:2", "spell the two alike"},
		{"id,id\n1,2\n", "t.csv:1", "two columns"},
		{"id,,b\n1,2,3\n", "t.csv:1", "column 2 has no name"},
		{"id,b\n1,2\nid,b\n3,4\n", "t.csv:3", "repeats the column names"},
		{"id,b\n1,\"2\n3,4\n", "t.csv:2", "broken table"},
		{"id\ncaf\xe9\n", "t.csv:2", "UTF-8"},
	} {
		_, err := loadTable(t, "a {id}", c.text)
		wantMistake(t, err, c.place, c.part)
	}
}

func TestAColumnThatIsMissingIsNamed(t *testing.T) {
	for script, want := range map[string]string{
		"echo {id} {dose}.txt":                                  "uses {dose}, but its table's columns are",
		"echo {id} {cpus} {a,b} ${HOME} | awk '{print}' {fd}>x": "",
	} {
		job := jobs.Job{Steps: []jobs.Step{{Name: "s", Run: script, Each: &jobs.Each{Table: &jobs.Table{Columns: []string{"id"}, Rows: [][]string{{"1"}}}}}}}
		if err := job.Validate(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}

func TestAHeaderMayDifferInLetterCase(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "t.csv", "ID,DOSE,b,B,V\n1,2,3,4,5\n")
	job, err := jobs.Load(write(t, dir, "job.yaml", `
vars: {v: x}
steps:
- each: {table: t.csv}
  run: a {id} "{Dose.}" ${id} {b} {B} {v}
  out: "{id}.txt"
  env: {A: "{dose}"}
`), nil)
	if err != nil {
		t.Fatal(err)
	}
	step := job.Steps[0]
	if got, want := step.Run+" "+step.Out[0]+" "+step.Env["A"], `a {ID} "{DOSE.}" ${id} {b} {B} {v} {ID}.txt {DOSE}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
