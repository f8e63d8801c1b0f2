package sensor

import (
	"os"
	"path/filepath"
	"strings"
)

// OnBattery reports whether the machine is running down a battery.
func OnBattery() (bool, error) { return onBattery("/sys/class/power_supply") }

func onBattery(dir string) (bool, error) {
	supplies, err := os.ReadDir(dir)
	discharging := false
	for _, supply := range supplies {
		read := func(name string) string {
			text, _ := os.ReadFile(filepath.Join(dir, supply.Name(), name)) // Each kind of supply has only some.
			return strings.TrimSpace(string(text))
		}
		switch kind := read("type"); {
		case read("scope") == "Device": // a mouse or a headset
		case kind == "Battery" || kind == "UPS":
			discharging = discharging || read("status") == "Discharging"
		case read("online") == "1":
			return false, nil
		}
	}
	return discharging, err
}
