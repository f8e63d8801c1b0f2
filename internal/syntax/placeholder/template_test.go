package placeholder_test

import (
	"encoding/json"
	"testing"

	"github.com/moyai-net/moyai/internal/syntax/placeholder"
)

var withItem = placeholder.Scope{Item: true, Names: []string{"q", "sample id"}}

func TestPiecesOfAnItem(t *testing.T) {
	template := placeholder.Compile("{.}|{/}|{//}|{/.}", withItem)
	for item, want := range map[string]string{
		"reads/a.fq.gz":        "reads/a.fq|a.fq.gz|reads|a.fq",
		"a.txt":                "a|a.txt|.|a",
		"v1.2/notes":           "v1.2/notes|notes|v1.2|notes",
		"home/.bashrc":         "home/.bashrc|.bashrc|home|.bashrc",
		"a/b/":                 "a/b/|b|a|b",
		"/a":                   "/a|a|/|a",
		"https://host/x/y.tar": "https://host/x/y|y.tar|https://host/x|y",
		"音楽/春 の.wav":           "音楽/春 の|春 の.wav|音楽|春 の",
		"..":                   "..|..|.|..",
		"":                     "||.|",
	} {
		if got := template.Fill(placeholder.Values{Item: item}); got != want {
			t.Errorf("%q gives %q, want %q", item, got, want)
		}
	}
}

func TestWhichBracesArePlaceholders(t *testing.T) {
	values := placeholder.Values{Item: "{q}", Number: 3, Named: []string{"007", "{}"}}
	for _, c := range []struct{ text, inEach, alone string }{
		{"{} {#} {cpus} {q}", "{q} 3 1 007", "{} {#} 1 007"},
		{"{sample id}", "{}", "{}"},
		{"{{}}", "{}", "{{}}"},
		{"${q} ${#} ${cpus}", "${q} ${#} ${cpus}", "${q} ${#} ${cpus}"},
		{"awk '{print $1} {if ($2 > {q}) n++}'", "awk '{print $1} {if ($2 > 007) n++}'", "awk '{print $1} {if ($2 > 007) n++}'"},
		{"{a,b} { q } {Q} }{ {", "{a,b} { q } {Q} }{ {", "{a,b} { q } {Q} }{ {"},
		{"", "", ""},
	} {
		if got := placeholder.Compile(c.text, withItem).Fill(values); got != c.inEach {
			t.Errorf("with an item, %q gives %q, want %q", c.text, got, c.inEach)
		}
		if got := placeholder.Compile(c.text, placeholder.Scope{Names: withItem.Names}).Fill(values); got != c.alone {
			t.Errorf("with no item, %q gives %q, want %q", c.text, got, c.alone)
		}
	}
}

func TestUsesItem(t *testing.T) {
	for text, want := range map[string]bool{"{}": true, "a{/.}": true, "{#}": true, "{q} {cpus}": false, "{{}}": false} {
		if got := placeholder.Compile(text, withItem).UsesItem(); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestFillJSONEscapesOnlyInsideStrings(t *testing.T) {
	const item = "say \"a\\b\"\n"
	text := placeholder.Compile(`{"Text": "\"{}", "Number": {q}}`, withItem).FillJSON(placeholder.Values{Item: item, Named: []string{"42", ""}})
	var got struct {
		Text   string
		Number int
	}
	if err := json.Unmarshal([]byte(text), &got); err != nil || got.Text != `"`+item || got.Number != 42 {
		t.Errorf("%s gives %+v, %v", text, got, err)
	}
}
