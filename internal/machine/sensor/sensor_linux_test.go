package sensor

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOwnCPUCountsDescendantsLivingAndDead(t *testing.T) {
	before := must(OwnCPU())(t)
	// The grandchild spins until it has used 20 ticks, and then waits.
	cmd := exec.Command("sh", "-c", `(while read -r s < /proc/self/stat; set -- $s; [ $((${14} + ${15})) -lt 20 ]; do :; done; echo; read -r s); true`)
	stdin, stdout := must(cmd.StdinPipe())(t), must(cmd.StdoutPipe())(t)
	check(t, cmd.Start())
	must(stdout.Read(make([]byte, 1)))(t)
	living := must(OwnCPU())(t) - before
	check(t, stdin.Close())
	check(t, cmd.Wait())
	dead := must(OwnCPU())(t) - before
	if used := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(); living < 190*time.Millisecond || dead < used*3/4 || dead > used*7/4 {
		t.Errorf("counted %s while it lived and %s afterwards, of %s", living, dead, used)
	}
}

func TestBattery(t *testing.T) {
	const draining = "BAT0/type=Battery BAT0/status=Discharging "
	for files, want := range map[string]bool{
		"":                                     false,
		draining:                               true,
		draining + "AC/type=Mains AC/online=0": true,
		draining + "BAT1/type=Battery BAT1/status=Full": true,
		draining + "usb/type=USB usb/online=1":          false,
		draining + "BAT0/scope=Device":                  false,
		"BAT0/type=Battery BAT0/status=Charging":        false,
	} {
		dir := t.TempDir()
		for file := range strings.FieldsSeq(files) {
			name, text, _ := strings.Cut(file, "=")
			check(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o700))
			check(t, os.WriteFile(filepath.Join(dir, name), []byte(text+"\n"), 0o600))
		}
		if got, err := onBattery(dir); got != want || err != nil {
			t.Errorf("%s: got %v, %v", files, got, err)
		}
	}
	if _, err := onBattery(filepath.Join(t.TempDir(), "none")); err == nil {
		t.Error("a machine that tells nothing gives no error")
	}
}
