package software

import (
	"errors"
	"strings"
	"testing"

	format "github.com/moyai-net/moyai/internal/protocol/software"
)

var toT = relocation{}.with([]string{"/env", "/opt/a"}, "/T")

func TestOnlyWholePathsAreRelocated(t *testing.T) {
	// @ marks where the folder goes.
	for _, want := range []string{
		"@/env", "@/env/bin:@/opt/a/bin", "home = @/env/bin\n", `"@/env" '@/env'`, "-L@/env/lib -Wl,-rpath,@/env/lib -isystem@/env",
		"file://@/env/x", `a\n@/env`, "${X:-@/env}", "@/env/env", "@/opt/a/opt/a",
		"/usr/bin/env", "/environment /env.d /env-2", "$HOME/env ${HOME}/env $(pwd)/env ~/env ./env ../env", "https://host/env", "/opt/ab /opt",
	} {
		if got := toT.text(strings.ReplaceAll(want, "@", "")); got != strings.ReplaceAll(want, "@", "/T") {
			t.Errorf("got %q for %q", got, want)
		}
	}
}

func TestMentionsAreFoundAcrossBuffers(t *testing.T) {
	const edge = 64<<10 - maxMention
	for _, c := range []struct {
		format.File
		from, want string
	}{
		{format.File{Mentions: format.InText}, "/env/a /env", "/T/env/a /T/env"},
		{format.File{Mentions: format.InStrings, Room: 2}, "x/env/a:/env\x00\x00\x00\x00\x00next\x00", "x/T/env/a:/T/env\x00next\x00"},
	} {
		for lead := edge - 20; lead < edge+3; lead++ {
			for _, before := range []string{strings.Repeat(" ", lead), strings.Repeat(" ", lead+maxMention)} {
				var got strings.Builder
				after := strings.Repeat("\n", lead%2<<17)
				if err := toT.file(&got, strings.NewReader(before+c.from+after), c.File); err != nil || got.String() != before+c.want+after {
					t.Fatalf("after %d bytes: %q, %v", len(before), strings.TrimSpace(got.String()), err)
				}
			}
		}
	}
}

func TestAStringNeverLosesItsEnd(t *testing.T) {
	for _, content := range []string{"/env\x00\x00next", "/env\x00\x00", "/env"} {
		if err := toT.file(&strings.Builder{}, strings.NewReader(content), format.File{Mentions: format.InStrings, Room: 200}); !errors.Is(err, ErrUnfit) {
			t.Errorf("%q: %v", content, err)
		}
	}
}
