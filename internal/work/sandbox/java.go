package sandbox

import "strings"

// JavaVariable is the only way to give options to every JVM. A JVM that finds it
// says so on stderr, which would end up in the outputs of a command with 2>&1.
const JavaVariable = "JAVA_TOOL_OPTIONS"

const (
	// javaNotice starts what it says about the options of [JavaOptions].
	javaNotice = "Picked up " + JavaVariable + ": " + javaLenience
	// Java 8 before update 191 would refuse to start.
	javaLenience = "-XX:+IgnoreUnrecognizedVMOptions"
	// javaNoticeLength is the length of the line. It is unusual, since the guard
	// is asked about each write to stderr of that length.
	javaNoticeLength = 997
)

// JavaOptions returns a value for [JavaVariable] that the sandboxes keep a JVM from announcing.
func JavaOptions(options ...string) string {
	var rest strings.Builder
	for _, option := range options {
		quote := `"`
		if strings.Contains(option, quote) {
			quote = "'"
		} else if !strings.ContainsAny(option, " \t\n'") {
			quote = ""
		}
		rest.WriteString(" " + quote + option + quote)
	}
	return javaLenience + rest.String() + strings.Repeat(" ", max(javaNoticeLength-len(javaNotice)-rest.Len()-len("\n"), 0))
}
