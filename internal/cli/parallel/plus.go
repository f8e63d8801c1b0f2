package parallel

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moyai-net/moyai/internal/syntax/lazy"
)

// plusPieces are the pieces of a path that --plus adds. Each is the first group of its pattern, or else
// empty if its name has a plus, and otherwise all of the path or its base name.
var plusPieces = map[string]string{
	"+/":   `^(.*)/[^/]*$`,
	"+.":   `^.*\.(.*)$`,
	"+..":  `^.*\.([^/.]*\.[^/.]*)$`,
	"+...": `^.*\.([^/.]*\.[^/.]*\.[^/.]*)$`,
	"..":   `^(.*)\.[^/.]*\.[^/.]*$`,
	"...":  `^(.*)\.[^/.]*\.[^/.]*\.[^/.]*$`,
}

var (
	leadingPosition = lazy.Regexp(`^(-?\d+) *`)
	substring       = lazy.Regexp(`^:(\d{1,9})(?::(\d{1,9}))?$`)
	replacement     = lazy.Regexp(`^(/[/#%]?)([^/]+)/(.*)$`)
	trimOrCase      = lazy.Regexp(`^(##?|%%?|\^\^?|,,?)(.+)$`)
)

// plus reads the placeholders that --plus adds.
func (s *Syntax) plus(name string) (token, error) {
	switch name {
	case "##":
		return token{kind: total}, nil
	case "0#":
		return token{kind: paddedNumber}, nil
	case "slot":
		return token{kind: slot}, nil
	case "0%", "host", "sshlogin", "hgrp", "agrp":
		return token{}, errors.New("is not supported; a task has $PARALLEL_JOBSLOT and $MOYAI_PEER")
	case "choose_k":
		return token{kind: value, skips: func(values []string) bool { return !slices.IsSorted(values) || repeats(values) }}, nil
	case "uniq":
		return token{kind: value, skips: repeats}, nil
	}
	found := token{kind: value}
	if match := leadingPosition().FindStringSubmatch(name); match != nil {
		found.position, _ = s.position(match[1])
		if name = name[len(match[0]):]; found.position == 0 {
			return token{}, nil
		}
	} else if at := strings.IndexAny(name, "+./:#%^,"); at > 0 {
		if found.position, _ = s.position(name[:at]); found.position > 0 {
			name = name[at:]
		}
	}
	var err error
	if found.edit, err = plusEdit(name); found.edit == nil {
		return token{}, err
	}
	return found, nil
}

func repeats(values []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(values)))) < len(values)
}

// plusEdit gives nil for a name that is no placeholder.
func plusEdit(name string) (func(string) string, error) {
	if rest, ofBase := strings.CutPrefix(name, "/"); plusPieces[rest] != "" && (!ofBase || rest[0] == '.') {
		pattern := regexp.MustCompile("(?s)" + plusPieces[rest])
		return func(v string) string {
			if ofBase {
				v = v[strings.LastIndexByte(v, '/')+1:]
			}
			if match := pattern.FindStringSubmatch(v); match != nil {
				return match[1]
			} else if rest[0] == '+' {
				return ""
			}
			return v
		}, nil
	}
	if fallback, found := strings.CutPrefix(name, ":-"); found && fallback != "" {
		return func(v string) string {
			if v == "0" { // false to Perl, as the empty text is
				v = ""
			}
			return cmp.Or(v, fallback)
		}, nil
	}
	if match := substring().FindStringSubmatch(name); match != nil {
		from, _ := strconv.Atoi(match[1])
		length, _ := strconv.Atoi(cmp.Or(match[2], "999999999"))
		return func(v string) string { return v[min(from, len(v)):min(from+length, len(v))] }, nil
	}
	if match := replacement().FindStringSubmatch(name); match != nil {
		return substitution(match[1], match[2], match[3])
	}
	if match := trimOrCase().FindStringSubmatch(name); match != nil {
		return substitution(match[1], match[2], "")
	}
	return nil, nil
}

// substitutions has, for each operator of bash's that GNU parallel imitates, a pattern whose first group is replaced.
var substitutions = map[string]string{
	"#": `^((?U:%s))`, "##": `^(%s)`, "%": `^.*((?U:%s))$`, "%%": `(%s)$`,
	"/": `(%s)`, "//": `(%s)`, "/#": `^(%s)`, "/%": `(%s)$`,
	"^": `^(%s)`, "^^": `(%s)`, ",": `^(%s)`, ",,": `(%s)`,
}

func substitution(operator, pattern, with string) (func(string) string, error) {
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, fmt.Errorf("has a pattern that is not RE2: %w", err)
	}
	compiled, err := regexp.Compile(fmt.Sprintf(substitutions[operator], pattern))
	if err != nil {
		return nil, err
	}
	replace, count := func(string) string { return with }, 1
	switch operator[0] {
	case '^':
		replace = strings.ToUpper
	case ',':
		replace = strings.ToLower
	}
	if operator == "//" || operator == "^^" || operator == ",," {
		count = -1
	}
	return func(v string) string {
		for _, at := range slices.Backward(compiled.FindAllStringSubmatchIndex(v, count)) {
			v = v[:at[2]] + replace(v[at[2]:at[3]]) + v[at[3]:]
		}
		return v
	}, nil
}
