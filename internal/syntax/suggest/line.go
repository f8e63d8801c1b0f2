package suggest

import "strings"

// ForLine names what an editor, a chat or an input method has put into a line
// of YAML, or the line above it, and how to mend that. It may find nothing.
func ForLine(above, line string) string {
	switch {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "indent with spaces, not tabs"
	case strings.HasPrefix(line, "```"):
		return "remove the lines of backquotes, which came with the text from a chat or a web page"
	case strings.ContainsAny(above+line, "\u00a0\u3000"):
		return "there is a no-break or full-width space here or on the line above; type a plain one in its place"
	}
	return ""
}
