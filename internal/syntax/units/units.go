// Package units reads sizes, durations and ranges as people type them.
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// quantity cuts a number, and the letters after it, from the front of a lower-case text.
func quantity(text string) (number float64, unit, rest string, ok bool) {
	rest = strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(text[:len(text)-len(rest)], 64)
	text = strings.TrimSpace(rest)
	rest = strings.TrimLeft(text, "abcdefghijklmnopqrstuvwxyz")
	return number, text[:len(text)-len(rest)], strings.TrimSpace(rest), err == nil
}

// ParseSize reads a number of bytes. G, GB and GiB all mean 2^30, as they do
// to the people who size memory.
func ParseSize(text string) (int64, error) {
	number, unit, rest, ok := quantity(strings.ToLower(strings.TrimSpace(text)))
	if unit = strings.TrimSuffix(unit, "b"); unit != "" {
		power := 1 + strings.IndexByte("kmgtp", unit[0])
		ok = ok && power > 0 && (unit[1:] == "" || unit[1:] == "i")
		number = math.Ldexp(number, 10*power)
	}
	if !ok || rest != "" || number >= math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a size: write it like 500M, 2G or 1.5 GiB", text)
	}
	return int64(number), nil
}

// FormatSize writes a size for people.
func FormatSize(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

var clockDuration = lazy.Regexp(`^(\d+):([0-5]\d):([0-5]\d)$`)

// ParseDuration reads 90m, 1h30m, 2 days or 01:30:00. A number alone counts seconds.
func ParseDuration(text string) (time.Duration, error) {
	rest := clockDuration().ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "${1}h${2}m${3}s")
	total := 0.0
	for first := true; first || rest != ""; first = false {
		number, unit, after, ok := quantity(rest)
		if first && unit == "" && after == "" {
			unit = "s"
		}
		length := unitLength(unit)
		total += math.Round(number * float64(length))
		if !ok || length == 0 || total >= math.MaxInt64 {
			return 0, fmt.Errorf("%q is not a duration: write it like 30s, 90m, 1h30m or 2d", text)
		}
		rest = after
	}
	return time.Duration(total), nil
}

func unitLength(unit string) time.Duration {
	switch unit {
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "w", "week", "weeks":
		return 7 * 24 * time.Hour
	default:
		return 0
	}
}
