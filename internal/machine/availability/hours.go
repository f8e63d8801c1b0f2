package availability

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

const (
	minutesADay  = 24 * 60
	minutesAWeek = 7 * minutesADay
)

var (
	dash      = lazy.Regexp(`\s*[-–—]\s*`)
	clockTime = lazy.Regexp(`^(\d\d?)(?::([0-5]\d))?$`)
	// In "mon,wed 9-17" the times may or may not be meant for Monday.
	unclearDays = lazy.Regexp(`\pL,\pL[^,]*\d`)
)

// hours is a union of spans of the week. An empty one allows any time.
type hours []span

// span starts so many minutes after Sunday began, and may run into the next week.
type span struct{ start, length int }

// allow goes by the wall clock, in the zone of the given time.
func (h hours) allow(now time.Time) bool {
	minute := int(now.Weekday())*minutesADay + now.Hour()*60 + now.Minute()
	for _, s := range h {
		if (minute-s.start+minutesAWeek)%minutesAWeek < s.length {
			return true
		}
	}
	return len(h) == 0
}

// Within reads hours of the week, and returns a test of whether a time lies in them.
func Within(text string) (func(time.Time) bool, error) {
	h, err := parseHours(text)
	return h.allow, err
}

func parseHours(text string) (hours, error) {
	plain := dash().ReplaceAllString(strings.ToLower(text), "-")
	if unclearDays().MatchString(plain) {
		return nil, errors.New(`a comma starts a new rule: write "mon wed 9-17" for days that share their times, or "mon, wed 9-17" for all of Monday`)
	}
	var all hours
	for rule := range strings.SplitSeq(plain, ",") {
		spans, err := parseRule(strings.Fields(rule))
		if err != nil {
			return nil, fmt.Errorf(`%w: write hours like "mon-fri 19:00-07:00, sat-sun"`, err)
		}
		all = append(all, spans...)
	}
	if len(all) == 0 && strings.TrimSpace(text) != "" {
		return nil, errors.New(`no day or time is named: write hours like "mon-fri 19:00-07:00, sat-sun"`)
	}
	return all, nil
}

// parseRule reads days and times, either of which may be left out.
func parseRule(words []string) (spans []span, err error) {
	var (
		days  []int
		times []span
	)
	for _, word := range words {
		switch {
		case unicode.IsDigit(rune(word[0])):
			times, err = appendTimes(times, word)
		case len(days) > 0 && len(times) > 0:
			err = fmt.Errorf("a comma is missing before %q", word)
		default:
			days, err = appendDays(days, word)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(times) == 0 {
		times = []span{{0, minutesADay}}
	} else if len(days) == 0 {
		days = []int{0, 1, 2, 3, 4, 5, 6}
	}
	for _, day := range days {
		for _, t := range times {
			spans = append(spans, span{day*minutesADay + t.start, t.length})
		}
	}
	return spans, nil
}

func appendDays(days []int, word string) ([]int, error) {
	from, to, isRange := strings.Cut(word, "-")
	if !isRange {
		to = from
	}
	first, last := weekday(from), weekday(to)
	if first < 0 || last < 0 {
		return nil, fmt.Errorf("%q is not a day or a range of days", word)
	}
	for n := range (last-first+7)%7 + 1 {
		days = append(days, (first+n)%7)
	}
	return days, nil
}

func weekday(name string) int {
	for day := range 7 {
		if len(name) >= 2 && strings.HasPrefix(strings.ToLower(time.Weekday(day).String()), name) {
			return day
		}
	}
	return -1
}

func appendTimes(times []span, word string) ([]span, error) {
	from, to, _ := strings.Cut(word, "-")
	start, end := minuteOfDay(from), minuteOfDay(to)
	switch {
	case start < 0 || end < 0 || start == minutesADay:
		return nil, fmt.Errorf("%q is not a range of times on the 24-hour clock", word)
	case start == end:
		return nil, fmt.Errorf("%q ends when it starts", word)
	case end < start:
		end += minutesADay
	}
	return append(times, span{start, end - start}), nil
}

func minuteOfDay(text string) int {
	match := clockTime().FindStringSubmatch(text)
	if match == nil {
		return -1
	}
	hour, _ := strconv.Atoi(match[1])
	minute, _ := strconv.Atoi(match[2]) // None is 0.
	if hour*60+minute > minutesADay {
		return -1
	}
	return hour*60 + minute
}
