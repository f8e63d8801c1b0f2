package autostart

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"
)

var awkward = Daemon{Name: "moyai", Program: "/my apps/peer", Home: "/é & <50%> $x", Env: []string{"MOYAI_NAME=a%b&c"}}

func TestPathsStayText(t *testing.T) {
	for text, want := range map[string]string{
		systemd(awkward, "").text:      `ExecStart="/my apps/peer" run --home "/é & <50%%> $$x"` + "\n" + `Environment="MOYAI_NAME=a%%b&c"` + "\n",
		logon(awkward, "").text:        `set "MOYAI_NAME=a%%b&c"` + "\r\n" + `start "Moyai" /min "/my apps/peer" run --home "/é & <50%%> $x"` + "\r\n",
		systemd(awkward, "").menu.text: `Exec="/my apps/peer" ui --open --home "/é & <50%%> \\$x"` + "\n",
		launchd(awkward, "").menu.text: `exec '/my apps/peer' ui --open --home '/é & <50%> $x'` + "\n",
		logon(awkward, "").menu.text:   `"/my apps/peer" ui --open --home "/é & <50%%> $x"` + "\r\n",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("got %s\nwant it to hold %s", text, want)
		}
	}
	var plist struct {
		Arguments []string `xml:"dict>array>string"`
		Values    []string `xml:"dict>dict>string"`
	}
	err := xml.Unmarshal([]byte(launchd(awkward, "").text), &plist)
	if want := []string{awkward.Program, "run", "--home", awkward.Home, "a%b&c"}; err != nil || !slices.Equal(append(plist.Arguments, plist.Values...), want) {
		t.Errorf("the agent has %q, %v; want %q", plist, err, want)
	}
}
