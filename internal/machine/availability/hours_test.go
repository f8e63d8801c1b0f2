package availability

import (
	"strings"
	"testing"
	"time"
)

func TestHours(t *testing.T) {
	at := func(text string) time.Time {
		day, clock, _ := strings.Cut(text, "@")
		// 2 January 2000 was a Sunday.
		return time.Date(2000, 1, 2+weekday(day), 0, minuteOfDay(clock), 59, 0, time.FixedZone("", 9*3600))
	}
	for _, c := range []struct{ hours, in, out string }{
		{"", "mon@0 sun@23:59", ""},
		{"mon-fri 19:00-07:00, sat-sun", "mon@19 tue@6:59 fri@23 sat@12 sun@0 sun@23:59", "mon@0 mon@18:59 tue@7 fri@12"},
		{"22-6", "sat@22 sun@5:59 wed@0", "sun@6 sat@21:59"},
		{"Saturday 22:30 – 01:00", "sat@22:30 sun@0:59", "sat@0:30 sun@1 sat@22:29"},
		{"fri-mon", "fri@0 sun@12 mon@23:59", "tue@0 thu@23:59"},
		{"mon wed 0-8 18-24", "mon@0 wed@7:59 wed@23:59", "tue@0 mon@8 tue@20"},
		{"9-17 tues", "tue@9", "wed@9"},
		{"sat,sun,", "sat@1 sun@1", "mon@1"},
	} {
		h, err := parseHours(c.hours)
		if err != nil {
			t.Errorf("%q: %v", c.hours, err)
		}
		for want, times := range map[bool]string{true: c.in, false: c.out} {
			for moment := range strings.FieldsSeq(times) {
				if h.allow(at(moment)) != want {
					t.Errorf("%q at %s: want %v", c.hours, moment, want)
				}
			}
		}
	}
}

func TestCheckNamesTheMistake(t *testing.T) {
	for hours, part := range map[string]string{
		"mun": `"mun" is not a day`, "s": `"s" is not a day`, "mon-": "not a day", "9": "not a range of times", "7pm-7am": "24-hour clock",
		"9-24:01": "24-hour clock", "9:60-10": "24-hour clock", "9-9": "ends when it starts", ",": "no day or time",
		"mon,wed 9-17": "a comma starts a new rule", "mon 9-17 sat": `a comma is missing before "sat"`,
	} {
		if err := Check("", hours); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%q gives %v, want %s", hours, err, part)
		}
	}
	if Check("never", "") == nil {
		t.Error("never is taken for when")
	}
}
