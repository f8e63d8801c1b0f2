package sandbox

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// AppArmorRestricts reports whether only programs with a profile get [Namespaces], as on Ubuntu 24.04 and later.
func AppArmorRestricts() bool {
	setting, _ := os.ReadFile("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
	return strings.TrimSpace(string(setting)) == "1"
}

// oddByte may mean something to AppArmor or to the shell.
var oddByte = lazy.Regexp(`[^A-Za-z0-9/._+ -]`)

// AppArmorCommands returns the shell commands that write and load a profile for the program at a path.
func AppArmorCommands(program string) []string {
	// Each user's copy gets a profile of its own.
	name := fmt.Sprintf("moyai-%.4x", sha256.Sum256([]byte(filepath.Dir(program))))
	file := "/etc/apparmor.d/" + name
	return []string{"echo '" + appArmorProfile(name, program) + "' | sudo tee " + file, "sudo apparmor_parser -r " + file}
}

func appArmorProfile(name, program string) string {
	pattern := oddByte().ReplaceAllStringFunc(program, func(odd string) string { return strings.Repeat("?", len(odd)) })
	// submit starts peers too.
	if dir, base := filepath.Split(pattern); base == "peer" || base == "submit" {
		pattern = dir + "{peer,submit}"
	}
	return fmt.Sprintf(`abi <abi/4.0>, profile %s "%s" flags=(unconfined) { userns, }`, name, pattern)
}
