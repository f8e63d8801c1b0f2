package units

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

var (
	// rangeLike has a range in it, well formed or not, and nothing that no number has.
	rangeLike = lazy.Regexp(`^(-?\d[-\d.,\s]*,\s*)?-?\d[\d.]* *\.\.[-\d.,\s]*$`)
	wholeSpan = lazy.Regexp(`^(-?\d{1,18})(?: *\.\. *(-?\d{1,18})(?: *\.\. *(\d{1,18}))?)?$`)
	thousands = lazy.Regexp(`(^|[-., ])[1-9]\d{0,2},000\b`)
)

// ParseRange is [ParseNumbers] for a text that might be something else, such
// as a file's name. Only a text with a .. in it is a range, so 7 and 1,5 are none.
func ParseRange(text string, limit int) (values []string, isRange bool, err error) {
	if !rangeLike().MatchString(strings.TrimSpace(text)) {
		return nil, false, nil
	}
	values, err = ParseNumbers(text, limit)
	return values, true, err
}

// ParseNumbers writes out a list such as 1..3,7,10..20..5, if it has at most
// limit numbers. A part is N, FIRST..LAST or FIRST..LAST..STEP, and a leading
// zero on either end pads that part to one width. Order and repeats are kept.
func ParseNumbers(text string, limit int) ([]string, error) {
	if text = strings.TrimSpace(text); thousands().MatchString(text) {
		return nil, fmt.Errorf("in %.60q, a comma starts the next part of the list: write 1000 for 1,000, or put a space after the comma", text)
	}
	var spans []span
	var count int64
	for part := range strings.SplitSeq(text, ",") {
		if part = strings.TrimSpace(part); part == "" {
			return nil, fmt.Errorf("%.60q has an empty part: write it like 1..3,7,10..12", text)
		}
		s, err := parseSpan(part)
		if err != nil {
			return nil, err
		}
		if count += s.count; count > int64(limit) {
			return nil, fmt.Errorf("the range %.60s has too many values, and the limit is %s: let each task do several", text, humanize.Comma(int64(limit)))
		}
		spans = append(spans, s)
	}
	values := make([]string, 0, count)
	for _, s := range spans {
		for i := range s.count {
			values = append(values, fmt.Sprintf("%0*d", s.width, s.first+i*s.step))
		}
	}
	return values, nil
}

// span is one part of a list of numbers.
type span struct {
	first, step, count int64
	width              int
}

func parseSpan(text string) (span, error) {
	match := wholeSpan().FindStringSubmatch(text)
	if match == nil {
		return span{}, fmt.Errorf("%.60q is not a range of whole numbers: write it like 1..100, 0..100..5 or 1..3,7", text)
	}
	from, to := match[1], cmp.Or(match[2], match[1])
	// The pattern admits only numbers that fit.
	first, _ := strconv.ParseInt(from, 10, 64)
	last, _ := strconv.ParseInt(to, 10, 64)
	step, _ := strconv.ParseInt(cmp.Or(match[3], "1"), 10, 64)
	if step == 0 {
		return span{}, fmt.Errorf("the range %s has a step of 0: give 1 or more", text)
	}
	if last < first {
		step = -step
	}
	s := span{first: first, step: step, count: (last-first)/step + 1}
	if padded(from) || padded(to) {
		s.width = max(len(from), len(to))
	}
	return s, nil
}

func padded(number string) bool {
	digits := strings.TrimPrefix(number, "-")
	return len(digits) > 1 && digits[0] == '0'
}
