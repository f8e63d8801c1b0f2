package software

import (
	"strings"
	"testing"

	"github.com/moyai-net/moyai/internal/work/sandbox"
)

func TestMirrorCoversNothingThatATaskSees(t *testing.T) {
	software := sandbox.View{Mounts: []sandbox.Mount{{Path: "/home/me/project/.venv"}}}
	for _, c := range []struct {
		view         sandbox.View
		root, inputs string
		want         string
	}{
		{sandbox.View{}, "/home/me/project", "a data/b", "/home/me/project>."},
		{sandbox.View{}, "/", "home/me/project/ data/ref.fa data/more/b usr/share/x", "/data>data /home/me>home/me"},
		{sandbox.View{}, "/tmp", "one/a b", "/tmp/b>b /tmp/one>one"},
		{sandbox.View{}, "/", "opt/tool/data/a opt/tool/data/b opt/work/", "/opt/tool/data>opt/tool/data /opt/work>opt/work"},
		{software, "/home/me/project", "a data/b .venv/c", "/home/me/project/a>a /home/me/project/data>data"},
		{sandbox.View{Readable: []string{"/data/shared"}}, "/data", "mine/a", "/data/mine>mine"},
		{sandbox.View{}, "/", "proc/1 task/a etc/passwd", ""},
	} {
		var got []string
		for _, link := range mirrorLinks(c.view, c.root, func(yield func(string, bool) bool) {
			for name := range strings.FieldsSeq(c.inputs) {
				if !yield(strings.CutSuffix(name, "/")) {
					return
				}
			}
		}) {
			got = append(got, link.Path+">"+link.Own)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s with %s has the links %q, want %s", c.root, c.inputs, got, c.want)
		}
	}
}
