package placeholder

import "strings"

// EscapeGlob returns the doublestar pattern that matches only s.
func EscapeGlob(s string) string { return escape(s, `\*?[]{}`) }

func escape(s, special string) string {
	if !strings.ContainsAny(s, special) {
		return s
	}
	var escaped strings.Builder
	for i := range len(s) {
		if strings.IndexByte(special, s[i]) >= 0 {
			escaped.WriteByte('\\')
		}
		escaped.WriteByte(s[i])
	}
	return escaped.String()
}

// IsGlob reports whether the literal text holds a wildcard. Values never do.
func (t Template) IsGlob() bool {
	for _, part := range t.Parts {
		if part.Kind == Literal && hasWildcard(part.Text) {
			return true
		}
	}
	return false
}

func hasWildcard(text string) bool {
	_, class, _ := strings.Cut(text, "[")
	return strings.ContainsAny(text, "*?") || strings.Index(class, "]") > 0
}

// literalPattern keeps the wildcards of a literal text. Braces are no
// wildcards in a job file, though they are to doublestar.
func literalPattern(text string) string {
	if !hasWildcard(text) {
		return EscapeGlob(text)
	}
	return escape(text, `\{}`)
}

// FillGlob returns a doublestar pattern in which the values match only themselves.
func (t Template) FillGlob(v Values) string {
	var pattern strings.Builder
	for _, part := range t.Parts {
		if part.Kind == Literal {
			pattern.WriteString(literalPattern(part.Text))
		} else {
			pattern.WriteString(EscapeGlob(part.Value(v)))
		}
	}
	return pattern.String()
}

// Glob returns a doublestar pattern that matches every path that the template
// can be filled in to, and may match others.
func (t Template) Glob() string {
	var (
		done string // whole segments, and a final slash
		open string // the segment being read
		deep bool   // a value may have held slashes
	)
	for _, part := range t.Parts {
		switch part.Kind {
		case Literal:
			open = joinPatterns(open, literalPattern(part.Text))
		case Fixed:
			open += EscapeGlob(part.Text)
		case Base, BaseNoExt, Number, CPUs:
			open = joinPatterns(open, "*")
		default:
			if !deep {
				done += "**/"
			}
			deep, open = true, "*"
		}
		if slash := strings.LastIndexByte(open, '/'); slash >= 0 {
			if !deep {
				done += open[:slash+1]
			}
			open = open[slash+1:]
		}
	}
	return done + open
}

// joinPatterns keeps two stars from meeting, since ** means something else.
func joinPatterns(left, right string) string {
	if stem, ok := strings.CutSuffix(left, "*"); ok {
		if backslashes := len(stem) - len(strings.TrimRight(stem, `\`)); backslashes%2 == 0 {
			right = strings.TrimLeft(right, "*")
		}
	}
	return left + right
}
