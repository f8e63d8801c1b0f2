package terminal

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Bytes spells a size.
func Bytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// Count spells a number of things: "1 task", "2,000 tasks".
func Count(n int, thing string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, thing, "")
}

// Duration spells a length of time, no more exactly than a person cares about.
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	default:
		return d.Round(time.Second).String()
	}
}

// Seconds is [Duration] for a number of seconds.
func Seconds(s float64) string { return Duration(time.Duration(s * float64(time.Second))) }

// Time spells a moment in the user's time zone.
func Time(t time.Time) string { return t.Local().Format(time.DateTime) }

// Few lists the first names, and counts those past the limit.
func Few(names []string, limit int) string { return FewOf(names, len(names), limit) }

// FewOf is [Few] where names are only the first of a total.
func FewOf(names []string, total, limit int) string {
	names = names[:min(limit, len(names))]
	shown := Clean(strings.Join(names, ", "))
	if total > len(names) {
		return fmt.Sprintf("%s and %d more", shown, total-len(names))
	}
	return shown
}

// Indent puts a prefix before each line of text.
func Indent(prefix, text string) string {
	text = strings.TrimRight(string(appendClean(nil, []byte(text), true)), "\n")
	return prefix + strings.ReplaceAll(text, "\n", "\n"+prefix)
}
