// Package suggest finds what a person probably meant to type.
package suggest

import (
	"fmt"
	"strings"
)

// Closest returns the known word that is fewest slips of the finger away from
// word, if one is near enough to be meant. Case does not count.
func Closest(word string, known []string) (string, bool) {
	typed := []rune(strings.ToLower(word))
	best, limit := "", min(1+len(typed)/4, 3)
	for _, candidate := range known {
		meant := []rune(strings.ToLower(candidate))
		if max(len(typed)-len(meant), len(meant)-len(typed)) > limit {
			continue
		}
		if d := distance(typed, meant); d <= limit && d < len(meant) {
			best, limit = candidate, d-1
		}
	}
	return best, best != ""
}

// distance counts insertions, deletions, changes and swaps of neighbours.
func distance(a, b []rune) int {
	before, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range a {
		row[0] = i + 1
		for j := range b {
			change := last[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, last[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], before[j-1]+1)
			}
		}
		before, last, row = last, row, before
	}
	return last[len(b)]
}

// OneOf is the remedy for a word that should have been one of known.
func OneOf(word string, known []string) string {
	if meant, ok := Closest(word, known); ok {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return "use one of: " + strings.Join(known, ", ")
}
