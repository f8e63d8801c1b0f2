// Package flagvalue has the kinds of command-line value that pflag lacks.
package flagvalue

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/moyai-net/moyai/internal/syntax/units"
)

// Func makes a value that calls set each time that the flag is given. Help
// shows kind after the flag's name, and leaves the default to the usage text.
func Func(kind string, set func(string) error) pflag.Value { return funcValue{kind, set} }

type funcValue struct {
	kind string
	set  func(string) error
}

func (v funcValue) Set(text string) error { return v.set(text) }
func (v funcValue) Type() string          { return v.kind }
func (v funcValue) String() string        { return "" }

// Size takes a number of bytes, such as 2G.
func Size(to *int64) pflag.Value {
	return Func("SIZE", func(text string) (err error) {
		*to, err = units.ParseSize(text)
		return err
	})
}

// Rate takes bytes a second, such as 10M or 10MB/s.
func Rate(to *int64) pflag.Value {
	return Func("RATE", func(text string) error { return Size(to).Set(strings.TrimSuffix(text, "/s")) })
}

// Duration takes a length of time above zero, such as 90m or 2d.
func Duration(to *time.Duration) pflag.Value {
	return Func("DURATION", func(text string) (err error) {
		if *to, err = units.ParseDuration(text); err == nil && *to <= 0 {
			return errors.New("it must be longer than zero")
		}
		return err
	})
}

// Count takes a whole number within bounds.
func Count(to *int, least, most int) pflag.Value {
	return Func("N", func(text string) error {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return fmt.Errorf("it must be a whole number from %d to %d", least, most)
		}
		*to = n
		return nil
	})
}

// Choice takes one of a few lower-case words, in any case.
func Choice(to *string, words ...string) pflag.Value {
	return Func(strings.Join(words, "|"), func(text string) error {
		if text = strings.ToLower(text); !slices.Contains(words, text) {
			return fmt.Errorf("it must be one of %s", strings.Join(words, ", "))
		}
		*to = text
		return nil
	})
}

// Pairs collects the two sides of an equals sign. Kind names them: "KEY=VALUE".
func Pairs(to *map[string]string, kind string) pflag.Value {
	return Func(kind, func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok || key == "" {
			return fmt.Errorf("write it as %s", kind)
		}
		if *to == nil {
			*to = map[string]string{}
		}
		(*to)[key] = value
		return nil
	})
}
