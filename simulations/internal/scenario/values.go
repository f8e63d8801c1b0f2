package scenario

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/moyai-net/moyai/internal/syntax/suggest"
	"github.com/moyai-net/moyai/internal/syntax/units"
	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
)

const (
	maxDuration = 365 * 24 * time.Hour
	maxSize     = 1 << 40
	// Rates are in bits a second.
	minRate, maxRate = 1e3, 1e13
)

var (
	groupedDigits = regexp.MustCompile(`^\d{1,3}([,_ ]\d{3})+$`)
	separators    = strings.NewReplacer(",", "", "_", "", " ", "")
	// The case of a lone b decides between bits and bytes.
	ratePattern = regexp.MustCompile(`^([\d.]+) *([kKmMgG]?)(?:((?i:bits?)|b)|((?i:bytes?)|i?B))(?:/s|ps)?$`)
)

func (r *reader) choice(n *yamlfile.Node, key string, known ...string) string {
	text := strings.ToLower(strings.ReplaceAll(r.Text(n, key), "-", ""))
	if !slices.Contains(known, text) {
		r.refuse(n, key, suggest.OneOf(text, known))
	}
	return text
}

func (r *reader) count(n *yamlfile.Node, key string, least, most int) int {
	text := r.Text(n, key)
	if groupedDigits.MatchString(text) {
		text = separators.Replace(text)
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < least || count > most {
		r.refuse(n, key, fmt.Sprintf("give a whole number from %d to %s", least, humanize.Comma(int64(most))))
		return least
	}
	return count
}

func (r *reader) number(n *yamlfile.Node, key string, least, most float64) float64 {
	number, ok := parseNumber(r.Text(n, key), least, most)
	if !ok {
		r.refuse(n, key, fmt.Sprintf("give a number from %v to %v", least, most))
	}
	return number
}

func parseNumber(text string, least, most float64) (float64, bool) {
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(number) || number < least || number > most {
		return least, false
	}
	return number, true
}

// share reads 30%, 0.3, true or false.
func (r *reader) share(n *yamlfile.Node, key string) float64 {
	text, whole := strings.ToLower(r.Text(n, key)), 1.0
	switch text {
	case "all", "true", "yes":
		return 1
	case "none", "false", "no":
		return 0
	}
	if percent, ok := strings.CutSuffix(text, "%"); ok {
		text, whole = percent, 100
	}
	number, ok := parseNumber(text, 0, whole)
	if !ok {
		r.refuse(n, key, "give a share, like 30% or 0.3")
	}
	return number / whole
}

// speeds reads 2 or 1..8.
func (r *reader) speeds(n *yamlfile.Node, key string) (slowest, fastest float64) {
	from, to, isRange := strings.Cut(r.Text(n, key), "..")
	if !isRange {
		to = from
	}
	slowest, fromOK := parseNumber(from, 0.01, 1000)
	fastest, toOK := parseNumber(to, slowest, 1000)
	if !fromOK || !toOK {
		r.refuse(n, key, "give a factor from 0.01 to 1000, like 1.5, or a range, like 1..8")
	}
	return slowest, fastest
}

func (r *reader) duration(n *yamlfile.Node, key string, least time.Duration) time.Duration {
	d, err := units.ParseDuration(r.Text(n, key))
	if err != nil || d < least || d > maxDuration {
		r.refuse(n, key, fmt.Sprintf("give a duration from %v to 365d, like 30s, 90m, 1h30m or 2d", least))
		return least
	}
	return d
}

func (r *reader) size(n *yamlfile.Node, key string) int64 {
	size, err := units.ParseSize(r.Text(n, key))
	if err != nil || size > maxSize {
		r.refuse(n, key, "give a size up to 1T, like 60K, 500M or 1.5 GiB")
		return 0
	}
	return size
}

// rate returns bits a second. Bits count in thousands, and bytes as sizes do.
func (r *reader) rate(n *yamlfile.Node, key string) float64 {
	rate := 0.0
	if match := ratePattern.FindStringSubmatch(r.Text(n, key)); match != nil {
		number, _ := parseNumber(match[1], 0, maxRate) // 0 is refused below
		power := float64(slices.Index([]string{"", "k", "m", "g"}, strings.ToLower(match[2])))
		if rate = number * math.Pow(1000, power); match[4] != "" {
			rate = 8 * number * math.Pow(1024, power)
		}
	}
	if rate < minRate || rate > maxRate {
		r.refuse(n, key, "give a rate with its unit, like 100 Mbit/s, 1 Gbps or 12 MB/s")
		return minRate
	}
	return rate
}
