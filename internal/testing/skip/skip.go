// Package skip is the one way for a test to skip, so that CI can forbid it.
package skip

import (
	"fmt"
	"os"
	"testing"
)

// variable is set by .ci/run, whose machine must have all that the tests need.
const variable = "MOYAI_TEST_NO_SKIP"

// Allowed reports whether a test may skip.
func Allowed() bool { return os.Getenv(variable) == "" }

// OutsideCI ends a test that cannot run on this machine. In CI that is a failure.
func OutsideCI(tb testing.TB, format string, args ...any) {
	tb.Helper()
	reason := fmt.Sprintf(format, args...)
	if !Allowed() {
		tb.Fatalf("%s\nno test may skip while %s is set", reason, variable)
	}
	tb.Skip(reason)
}
