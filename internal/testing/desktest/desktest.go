// Package desktest gives tests buses and desktop services of their own, and keeps them from the machine's.
package desktest

import (
	"os"
	"strings"
)

// Every test that can start a peer imports this package, through nodetest or testbin.
func init() {
	for _, entry := range Nowhere() {
		name, value, _ := strings.Cut(entry, "=")
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
}

// Nowhere is the environment in which a peer finds no bus and no display.
func Nowhere() []string {
	return []string{"DBUS_SESSION_BUS_ADDRESS=disabled:", "DBUS_SYSTEM_BUS_ADDRESS=disabled:",
		"XDG_RUNTIME_DIR=/nonexistent", "DISPLAY=", "WAYLAND_DISPLAY="}
}
