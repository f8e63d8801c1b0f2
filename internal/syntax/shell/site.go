package shell

import (
	"fmt"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/placeholder"
)

// quoting is the innermost kind of quotes around a placeholder.
type quoting uint8

const (
	bare quoting = iota
	singleQuotes
	doubleQuotes
	dollarQuotes // $'...'
	hereDoc
	comment
)

// demand is what a value must be where bash evaluates text whatever its quotes.
type demand uint8

const (
	anything demand = iota
	integer         // in arithmetic
	name            // in a subscript, or a pattern that the parser does not look into
)

// site is a placeholder, and what its surroundings ask of its value.
type site struct {
	part    placeholder.Part
	quoting quoting
	demand  demand
	// nested means that bash reads the text here more than once, or by rules of
	// its own. The value then goes in a variable, whose content is never parsed.
	nested bool
	// afterVariable means that a letter here would lengthen a $name.
	afterVariable bool
	// unquoted holds the characters that are safe here with no quotes.
	unquoted string
}

func (s site) check(value string) error {
	switch {
	case s.quoting == comment:
	case strings.ContainsRune(value, 0):
		return fmt.Errorf("the value of %s holds a NUL byte, which no command can be given", s.part.Text)
	case s.demand == integer && !madeOf(strings.TrimPrefix(value, "-"), digits):
		return fmt.Errorf("%s stands in shell arithmetic, but %.80q is not a whole number; give whole numbers, or calculate with awk",
			s.part.Text, value)
	case s.demand == name && !madeOf(strings.TrimPrefix(value, "-"), nameChars):
		return fmt.Errorf("%s stands in a subscript or pattern, where %.80q is not safe; assign it first, as in v=%[1]s, and use \"$v\" there",
			s.part.Text, value)
	}
	return nil
}

// inline returns the text that gives value here, unless that takes a variable.
func (s site) inline(value string) (string, bool) {
	switch {
	case s.quoting == comment:
		return s.part.Text, true
	case s.demand != anything:
		// A minus sign could join an operator, as in ${text:-1}.
		return value, !s.afterVariable && value[0] != '-'
	case s.nested:
		return "", false
	case s.quoting == singleQuotes:
		return escapeSingleQuotes(value), true
	case s.quoting == dollarQuotes:
		return "'" + singleQuote(value) + "$'", true
	case s.quoting == doubleQuotes && s.afterVariable:
		return `""` + doubleQuoteEscaper.Replace(value), true
	case s.quoting == doubleQuotes:
		return doubleQuoteEscaper.Replace(value), true
	case madeOf(value, s.unquoted) && !s.afterVariable:
		return value, true
	default:
		return singleQuote(value), true
	}
}

// reference returns the text that gives a variable's value here.
func (s site) reference(variable string) string {
	expansion := "${" + variable + "}"
	switch {
	case s.quoting == singleQuotes:
		return `'"` + expansion + `"'`
	case s.quoting == dollarQuotes:
		return `'"` + expansion + `"$'`
	case s.quoting == bare && s.demand == anything:
		return `"` + expansion + `"`
	default:
		return expansion
	}
}
