package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const packaging = "../../../packaging/"

// shell runs a script with stand-ins for the programs that need root or AppArmor, or could restart
// a daemon. They print how they were called.
func shell(t *testing.T, root, script string) string {
	t.Helper()
	bin := t.TempDir()
	command := exec.Command("sh", "-ec", `
		printf '#!/bin/sh\necho "${0##*/}" "$@"\n[ "$1" != tee ] || cat\n' > "$0/sudo"; chmod +x "$0/sudo"
		for p in apparmor_parser systemctl deb-systemd-invoke peer; do ln -s sudo "$0/$p"; done
		ln -s /bin/true "$0/aa-enabled"; PATH=$0:$PATH
		`+script, bin)
	command.Env = append(os.Environ(), "DPKG_ROOT="+root)
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func TestAppArmorCommandsSurviveAnyPath(t *testing.T) {
	commands := AppArmorCommands(`/home/zoë o'b/$(x) {*}"/peer`)
	file := strings.TrimPrefix(commands[1], "sudo apparmor_parser -r ")
	want := "sudo tee " + file + "\nabi <abi/4.0>, profile " + filepath.Base(file) +
		` "/home/zo?? o?b/??x? ????/{peer,submit}" flags=(unconfined) { userns, }` + "\nsudo apparmor_parser -r " + file + "\n"
	if got := shell(t, "", strings.Join(commands, "\n")); got != want {
		t.Errorf("they did\n%s\nwant\n%s", got, want)
	}
	if AppArmorCommands("/usr/local/bin/peer")[1] == commands[1] {
		t.Error("two folders share a profile")
	}
}

func TestPackageInstallsTheProfileOnlyWhereItCanBeRead(t *testing.T) {
	root := t.TempDir()
	profile := root + "/etc/apparmor.d/moyai"
	step := func(script, want string, installed bool) {
		t.Helper()
		got := shell(t, root, script)
		if _, err := os.Stat(profile); got != want || installed != (err == nil) {
			t.Errorf("%s printed %q, and the profile has the error %v", script, got, err)
		}
	}
	step(`mkdir -p "$DPKG_ROOT/etc/apparmor.d/abi" "$DPKG_ROOT/usr/share/moyai"; cp `+packaging+`apparmor-profile "$DPKG_ROOT/usr/share/moyai"`, "", false)
	step(packaging+"postinst configure", "", false)
	step(`touch "$DPKG_ROOT/etc/apparmor.d/abi/4.0"; `+packaging+"postinst configure", "apparmor_parser -r "+profile+"\n", true)

	text, _ := os.ReadFile(profile)
	rules := strings.Join(strings.Fields(regexp.MustCompile(`#.*`).ReplaceAllString(string(text), "")), " ")
	if want := appArmorProfile("moyai", "/usr/bin/peer"); rules != want {
		t.Errorf("the package's profile is %q, and peer doctor's is %q", rules, want)
	}
	step(packaging+"postrm upgrade", "", true)
	step(packaging+"postinst configure 0.1.0", "apparmor_parser -r "+profile+"\n", true)
	step(packaging+"postrm remove", "apparmor_parser -R "+profile+"\n", false)
	step(packaging+"postrm purge", "", false)
}
