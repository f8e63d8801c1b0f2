package units_test

import (
	"strings"
	"testing"
	"time"

	"github.com/moyai-net/moyai/internal/syntax/units"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "512": 512, "512B": 512, "4k": 4 << 10, "500M": 500 << 20, "500Mi": 500 << 20,
		"2G": 2 << 30, " 2 GiB ": 2 << 30, "2gb": 2 << 30, "2\u00a0GB": 2 << 30, "1.5 GiB": 3 << 29, ".5T": 1 << 39,
	} {
		if got, err := units.ParseSize(text); got != want || err != nil {
			t.Errorf("%q gives %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "G", "-1G", "1,5G", "1,024", "2 gigs", "2G 1M", "1e9", "1.2.3", "2ib", "8192P"} {
		if got, err := units.ParseSize(text); err == nil {
			t.Errorf("%q gives %d", text, got)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90": 90 * time.Second, "0.5": 500 * time.Millisecond, "250ms": 250 * time.Millisecond, "90m": 90 * time.Minute,
		"1h30m": 90 * time.Minute, "1.5H": 90 * time.Minute, " 1 hour 30 min ": 90 * time.Minute, "01:30:00": 90 * time.Minute,
		"2 days": 48 * time.Hour, "1w": 168 * time.Hour,
	} {
		if got, err := units.ParseDuration(text); got != want || err != nil {
			t.Errorf("%q gives %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "m", "-5m", "1h30", "1:30", "1,5h", "1 month", "99999999w"} {
		if got, err := units.ParseDuration(text); err == nil {
			t.Errorf("%q gives %s", text, got)
		}
	}
}

func TestParseRange(t *testing.T) {
	for text, want := range map[string]string{
		"1..3": "1 2 3", "5..5": "5", "3..1": "3 2 1", "-1 .. 1": "-1 0 1", "0..11..5": "0 5 10", "9..0..4": "9 5 1",
		"0009..0011": "0009 0010 0011", "08..10": "08 09 10", "-01..1": "-01 000 001",
		"1..3,7": "1 2 3 7", "7, 1..2 ,9": "7 1 2 9", "09..10,7,007": "09 10 7 007", "0..5..5,2..1": "0 5 2 1", "1..2,2": "1 2 2",
		"-1,-3..-2": "-1 -3 -2", "1..2, 000": "1 2 000", "001..002,000": "001 002 000",
	} {
		if got, isRange, err := units.ParseRange(text, 4); strings.Join(got, " ") != want || !isRange || err != nil {
			t.Errorf("%q gives %q, %v, %v; want %s", text, got, isRange, err, want)
		}
	}
	for _, text := range []string{"1..3,", "1..2,,3", "1..2,0.5", "1..2,4-5", "1,2..3..0", "1..2,3..5", "1..1,000",
		"1..5", "1..2..0", "0.1..0.5", "1...3", "1..", "-999999999999999999..999999999999999999"} {
		if got, _, err := units.ParseRange(text, 4); err == nil {
			t.Errorf("%q gives %q", text, got)
		}
	}
	for _, text := range []string{"../*.txt", "7", "a..z", "1..3.txt", "1,5", "1,2,3", "1..3,7.txt", "{1..3,7}", "1..3,*", "1,../2"} {
		if _, isRange, err := units.ParseRange(text, 4); isRange || err != nil {
			t.Errorf("%q counts as a range: %v", text, err)
		}
	}
}

func TestParseNumbersNeedsNoRange(t *testing.T) {
	if got, err := units.ParseNumbers("3,4, 7", 3); strings.Join(got, " ") != "3 4 7" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	for _, text := range []string{"", "3,x", "1,2,3,4"} {
		if got, err := units.ParseNumbers(text, 3); err == nil {
			t.Errorf("%q gives %q", text, got)
		}
	}
}
