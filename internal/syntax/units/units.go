// Package units reads sizes, durations and ranges as people type them.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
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

var clockDuration = regexp.MustCompile(`^(\d+):([0-5]\d):([0-5]\d)$`)

// ParseDuration reads 90m, 1h30m, 2 days or 01:30:00. A number alone counts seconds.
func ParseDuration(text string) (time.Duration, error) {
	rest := clockDuration.ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "${1}h${2}m${3}s")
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

var (
	wholeRange  = regexp.MustCompile(`^(-?\d{1,18}) *\.\. *(-?\d{1,18})(?: *\.\. *(\d{1,18}))?$`)
	almostRange = regexp.MustCompile(`^-?\d[\d.]* *\.\.[-\d. ]*$`)
)

// ParseRange lists the numbers of FIRST..LAST or FIRST..LAST..STEP, if there
// are at most limit. A leading zero on either end pads them all to one width.
func ParseRange(text string, limit int) (values []string, isRange bool, err error) {
	text = strings.TrimSpace(text)
	match := wholeRange.FindStringSubmatch(text)
	if match == nil {
		if almostRange.MatchString(text) {
			return nil, true, fmt.Errorf("%q is not a range of whole numbers: write it like 1..100 or 0..100..5, or list the values", text)
		}
		return nil, false, nil
	}
	// The pattern admits only numbers that fit.
	first, _ := strconv.ParseInt(match[1], 10, 64)
	last, _ := strconv.ParseInt(match[2], 10, 64)
	step := int64(1)
	if match[3] != "" {
		step, _ = strconv.ParseInt(match[3], 10, 64)
	}
	if step == 0 {
		return nil, true, fmt.Errorf("the range %s has a step of 0: give 1 or more", text)
	}
	if last < first {
		step = -step
	}
	count := (last-first)/step + 1
	if count > int64(limit) {
		return nil, true, fmt.Errorf("the range %s has %s values, and the limit is %s: let each task do several",
			text, humanize.Comma(count), humanize.Comma(int64(limit)))
	}
	width := 0
	if padded(match[1]) || padded(match[2]) {
		width = max(len(match[1]), len(match[2]))
	}
	values = make([]string, count)
	for i := range values {
		values[i] = fmt.Sprintf("%0*d", width, first+int64(i)*step)
	}
	return values, true, nil
}

func padded(number string) bool {
	digits := strings.TrimPrefix(number, "-")
	return len(digits) > 1 && digits[0] == '0'
}
