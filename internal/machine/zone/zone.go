// Package zone reads a machine's time zone, so that another machine can use it.
package zone

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const (
	// UTC is known to every program, with no file.
	UTC = "UTC"

	systemFile, database = "/etc/localtime", "/usr/share/zoneinfo"
	maxName, maxFile     = 256, 256 << 10
)

// Zone is a time zone. The zero value is an unknown one.
type Zone struct {
	// Name is a value for TZ that is no path: "Europe/Paris", or a rule such as "EST5EDT".
	Name string `cbor:"1,keyasint,omitzero"`
	// File is in the TZif format. It is empty if Name needs none.
	File []byte `cbor:"2,keyasint,omitempty"`
}

// Setting gives this process's zone as a value for TZ, or "" on Windows, whose zones have no such value.
func Setting() string {
	if value, set := os.LookupEnv("TZ"); set {
		return cmp.Or(value, UTC)
	} else if runtime.GOOS == "windows" {
		return ""
	}
	return ":" + systemFile
}

// Read takes a value of TZ as the C library does, for which all that it cannot read is UTC.
func Read(setting string) Zone {
	if setting == "" {
		return Zone{}
	}
	z := Zone{Name: strings.TrimPrefix(setting, ":")}
	if filepath.IsAbs(z.Name) {
		z.File = readFile(z.Name)
		z.Name = nameOf(z.Name, z.File)
	} else {
		z.File = readFile(filepath.Join(database, z.Name))
	}
	if z.Name == "" || strings.TrimPrefix(z.Name, "Etc/") == UTC || z.Validate() != nil {
		return Zone{Name: UTC}
	}
	return z
}

func readFile(name string) []byte {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxFile)) // a part of a zone is none
	if _, err := time.LoadLocationFromTZData("", data); err != nil {
		return nil
	}
	return data
}

// nameOf finds a file's place in the database. A copy goes by its rule.
func nameOf(path string, file []byte) string {
	if len(file) == 0 {
		return ""
	}
	link, _ := os.Readlink(path)
	target, _ := filepath.EvalSymlinks(path)
	for _, place := range []string{path, link, target} {
		if _, name, found := strings.Cut(place, "/zoneinfo/"); found {
			return name
		}
	}
	return cmp.Or(Zone{File: file}.Rule(), "unnamed")
}

// Rule is the POSIX rule that ends the file, or else the name. It holds for recent dates only.
func (z Zone) Rule() string {
	body, ended := bytes.CutSuffix(z.File, []byte("\n"))
	if rule := string(body[bytes.LastIndexByte(body, '\n')+1:]); ended && rule != "" && isName(rule) {
		return rule
	}
	return z.Name
}

// Validate refuses a zone that [Read] cannot have made, since it may come from another peer.
func (z Zone) Validate() error {
	if !isName(z.Name) || len(z.File) > maxFile {
		return errors.New("the job's time zone is malformed")
	}
	return nil
}

func isName(text string) bool {
	return len(text) <= maxName && strings.TrimLeft(text, ":/") == text && !strings.Contains(text, "..") &&
		!strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' })
}

// Installed reports whether the name alone means this zone here.
func (z Zone) Installed() bool {
	if len(z.File) == 0 {
		return true
	}
	own, err := time.LoadLocationFromTZData("", readFile(filepath.Join(database, z.Name)))
	return err == nil && z.Agrees(own, 1970, 2037)
}

// Agrees reports whether a location's clocks show this zone's time from the start of one year to that of another.
func (z Zone) Agrees(other *time.Location, fromYear, toYear int) bool {
	location, err := time.LoadLocationFromTZData("", z.File)
	if err != nil {
		return false
	}
	for at := time.Date(fromYear, 1, 1, 0, 0, 0, 0, time.UTC); at.Year() < toYear; {
		_, offset := at.In(location).Zone()
		if _, others := at.In(other).Zone(); offset != others {
			return false
		}
		next := at.AddDate(1, 0, 0)
		for _, l := range []*time.Location{location, other} {
			if _, end := at.In(l).ZoneBounds(); end.After(at) && end.Before(next) {
				next = end
			}
		}
		at = next
	}
	return true
}
