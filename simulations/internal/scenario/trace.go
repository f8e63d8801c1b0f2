package scenario

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/moyai-net/moyai/internal/syntax/units"
	"github.com/moyai-net/moyai/internal/syntax/yamlfile"
)

const (
	maxTraceSize = 64 << 20
	// maxTitle is how many lines may stand above the column names.
	maxTitle = 20
)

// The names that a trace's columns go by: the peer, when it came, and when it went.
var traceColumns = [3][]string{{"peer", "host", "node", "machine", "name"}, {"from", "start"}, {"to", "end", "stop"}}

var dateLayouts = []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04", time.DateOnly}

// trace has each peer's sessions, in order.
type trace [][]Session

func (t trace) churn(crashes float64) churn {
	return func(peer int, random *rand.Rand) Sessions {
		sessions := slices.Clone(t[peer])
		for i := range sessions {
			sessions[i].Crash = random.Float64() < crashes
		}
		return listed(sessions)
	}
}

// traceReader reads the rows below a trace's column names.
type traceReader struct {
	*csv.Reader
	path string
	// above counts the lines before the one with the names.
	above   int
	names   []string
	columns [3]int
	// dated is set once a time was a date, and counted once one was not.
	dated, counted bool
}

// readTrace reads a table with a row for each time that a peer was on.
func readTrace(path string) (trace, error) {
	text, err := yamlfile.ReadText(path, maxTraceSize)
	if err != nil {
		return nil, err
	}
	r := findColumns(path, text)
	if r == nil {
		return nil, mistake(path, 1, "the trace has no line that names its columns", "start it with: peer,from,to")
	}
	var t trace
	numbers, first := map[string]int{}, Forever
	for {
		peer, session, err := r.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		if _, known := numbers[peer]; !known {
			numbers[peer], t = len(t), append(t, nil)
		}
		t[numbers[peer]], first = append(t[numbers[peer]], session), min(first, session.From)
	}
	if len(t) == 0 {
		return nil, mistake(path, r.above+1, "the trace has no rows", "add a row for each time that a peer was on")
	}
	for peer := range t {
		t[peer] = tidy(t[peer], first)
	}
	return t, nil
}

func findColumns(path, text string) *traceReader {
	for above := 0; above < maxTitle && text != ""; above++ {
		line, rest, _ := strings.Cut(text, "\n")
		for _, separator := range ",;\t|" {
			names, err := rowsOf(line, separator).Read()
			r := &traceReader{Reader: rowsOf(rest, separator), path: path, above: above, names: names}
			for i, known := range traceColumns {
				r.columns[i] = -1
				for _, wanted := range slices.Backward(known) {
					if at := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), wanted) }); at >= 0 {
						r.columns[i] = at
					}
				}
			}
			if err == nil && !slices.Contains(r.columns[:], -1) {
				return r
			}
		}
		text = rest
	}
	return nil
}

func rowsOf(text string, separator rune) *csv.Reader {
	rows := csv.NewReader(strings.NewReader(text))
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = separator, -1, separator != '\t'
	return rows
}

// next skips empty rows, and the column names of tables that were joined.
func (r *traceReader) next() (peer string, s Session, err error) {
	var row []string
	for strings.TrimSpace(strings.Join(row, "")) == "" || slices.Equal(row, r.names) {
		row, err = r.Read()
		if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			err = mistake(r.path, r.above+1+broken.StartLine, "broken table: "+broken.Err.Error(), "")
		}
		if err != nil {
			return "", s, err
		}
	}
	line, _ := r.FieldPos(0)
	line += r.above + 1
	if len(row) > len(r.names) && strings.TrimSpace(strings.Join(row[len(r.names):], "")) != "" {
		return "", s, mistake(r.path, line, "this row has more values than there are columns", "write numbers like 1200.5")
	}
	row = append(row, make([]string, len(r.names))...)
	peer, from, to := strings.TrimSpace(row[r.columns[0]]), strings.TrimSpace(row[r.columns[1]]), strings.TrimSpace(row[r.columns[2]])
	if peer == "" || from == "" {
		return "", s, mistake(r.path, line, "this row lacks its peer or its start", "only the end may be empty, for a peer that stays")
	}
	// As with host names, case and a final dot make no other machine.
	if peer = strings.TrimSuffix(strings.ToLower(norm.NFKC.String(peer)), "."); peer == "total" {
		return "", s, mistake(r.path, line, "this row is a total, not a peer", "remove it")
	}
	s.To = Forever
	if s.From, err = r.moment(from, line); err == nil && to != "" {
		s.To, err = r.moment(to, line)
	}
	if err == nil && s.To < s.From {
		err = mistake(r.path, line, fmt.Sprintf("this session ends at %s, before it starts at %s", to, from), "")
	}
	return peer, s, err
}

func (r *traceReader) moment(text string, line int) (time.Duration, error) {
	const remedy = "write all times as seconds (1200.5), durations (1h30m) or dates (2024-03-01 09:30:00)"
	at, err := units.ParseDuration(text)
	if number, ok := parseNumber(text, 0, Forever.Seconds()/2); ok { // some programs write 1e+05
		at, err = seconds(number), nil
	}
	r.counted = r.counted || err == nil
	for i := 0; err != nil && i < len(dateLayouts); i++ {
		if date, notDate := time.Parse(dateLayouts[i], text); notDate == nil && date.Year() >= 1970 && date.Year() < 2200 {
			at, err, r.dated = time.Duration(date.UnixNano()), nil, true
		}
	}
	switch {
	case err != nil:
		return 0, mistake(r.path, line, fmt.Sprintf("%.60q is not a time", text), remedy)
	case r.dated && r.counted:
		return 0, mistake(r.path, line, "the trace has both dates and durations", remedy)
	}
	return at, nil
}

// tidy counts sessions from the job's start, sorts them, and joins those that meet.
func tidy(sessions []Session, start time.Duration) []Session {
	slices.SortFunc(sessions, func(a, b Session) int { return cmp.Compare(a.From, b.From) })
	var joined []Session
	for _, s := range sessions {
		if s.From -= start; s.To != Forever {
			s.To -= start
		}
		if last := len(joined) - 1; last >= 0 && s.From <= joined[last].To {
			joined[last].To = max(joined[last].To, s.To)
		} else if s.To > s.From {
			joined = append(joined, s)
		}
	}
	return joined
}
