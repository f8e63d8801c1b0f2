package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"sync"

	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/moyai-net/moyai/node"
)

// Source is where a setting's value comes from.
type Source string

// The sources, of which each beats those after it.
const (
	FromFlag     Source = "flag"
	FromVariable Source = "variable"
	FromFile     Source = "file"
	ByDefault    Source = "default"
)

// BeatsFile reports whether the config file has no say.
func (s Source) BeatsFile() bool { return s == FromFlag || s == FromVariable }

// limits are the settings that a daemon takes up while it runs. The web page may
// change them too, so none may bear on what a task can reach or on who is trusted.
var limits = map[string]func(to, from *node.Config){
	"slots":        func(to, from *node.Config) { to.Slots = from.Slots },
	"when":         func(to, from *node.Config) { to.When = from.When },
	"hours":        func(to, from *node.Config) { to.Hours = from.Hours },
	"max-memory":   func(to, from *node.Config) { to.MaxMemory = from.MaxMemory },
	"max-disk":     func(to, from *node.Config) { to.MaxDisk = from.MaxDisk },
	"max-upload":   func(to, from *node.Config) { to.MaxUpload = from.MaxUpload },
	"max-download": func(to, from *node.Config) { to.MaxDownload = from.MaxDownload },
	"allow-sleep":  func(to, from *node.Config) { to.AllowSleep = from.AllowSleep },
}

// IsLimit reports whether a setting changes with no restart.
func IsLimit(key string) bool { return limits[key] != nil }

// Setting is one setting as it stands.
type Setting struct {
	Key string `json:"key"`
	// Values are those in force, as they were typed. The default has none.
	Values []string `json:"values,omitempty"`
	Source Source   `json:"source"`
	// Stored are those in the config file, and Pending says that they will replace Values at the next start.
	Stored  []string `json:"stored,omitempty"`
	Pending bool     `json:"pending"`
	// Live says that a change needs no restart.
	Live bool `json:"live"`
	// Number is an amount in force, and Default what that is if the setting is not
	// given. They count cores, bytes or bytes a second, and a rate of 0 has no limit.
	Number  *int64 `json:"number,omitempty"`
	Default *int64 `json:"default,omitempty"`
}

// List describes every setting. A config file that has become unreadable counts as unchanged.
func (s *Settings) List() (all []Setting) {
	stored := New()
	stored.base = s.Node.Home
	readable := stored.loadFile(filepath.Join(s.Node.Home, FileName)) == nil
	for _, key := range s.keys() {
		one := Setting{Key: key, Values: s.given[key], Source: s.source(key), Live: IsLimit(key)}
		if readable {
			one.Stored = stored.given[key]
			one.Pending = !one.Source.BeatsFile() && !slices.Equal(one.Stored, one.Values)
		}
		one.Number, one.Default = s.amounts(key)
		all = append(all, one)
	}
	return all
}

func (s *Settings) source(key string) Source {
	switch {
	case s.fromVariable[key]:
		return FromVariable
	case s.flags.Lookup(key).Changed:
		return FromFlag
	case len(s.given[key]) > 0:
		return FromFile
	}
	return ByDefault
}

func (s *Settings) amounts(key string) (number, byDefault *int64) {
	var chosen, otherwise int64
	switch c := &s.Node; key {
	case "slots":
		return new(int64(c.Slots)), new(int64(New().Node.Slots))
	case "max-memory":
		chosen = c.MaxMemory
		if machine, err := mem.VirtualMemory(); err == nil {
			otherwise = int64(machine.Total)
		}
	case "max-disk":
		chosen = c.MaxDisk
		if usage, err := disk.Usage(c.Home); err == nil {
			otherwise = int64(usage.Free)
		}
	case "max-upload":
		chosen = c.MaxUpload
	case "max-download":
		chosen = c.MaxDownload
	default:
		return nil, nil
	}
	return new(cmp.Or(chosen, otherwise)), &otherwise
}

// Live holds the settings of a running daemon. It is safe for concurrent use.
type Live struct {
	node *node.Node

	mu       sync.Mutex
	settings *Settings
}

// Live hands the settings over to the node that was started with them.
func (s *Settings) Live(n *node.Node) *Live { return &Live{node: n, settings: s} }

// Config is the one in force.
func (l *Live) Config() node.Config {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.settings.Node
}

// List is [Settings.List].
func (l *Live) List() []Setting {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.settings.List()
}

// Set stores changes, and applies those to limits that no flag or variable overrides.
func (l *Live) Set(changes []Change) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.settings
	return Store(s.Node.Home, changes, func(stored *Settings) error {
		next, applied := s.Node, []string(nil)
		for _, c := range changes {
			if IsLimit(c.Key) && !s.source(c.Key).BeatsFile() {
				limits[c.Key](&next, &stored.Node)
				applied = append(applied, c.Key)
			}
		}
		if len(applied) == 0 {
			return nil
		}
		if err := l.node.SetLimits(next); err != nil {
			return err
		}
		s.Node = next
		for _, key := range applied {
			s.given[key] = stored.given[key]
		}
		return nil
	})
}
