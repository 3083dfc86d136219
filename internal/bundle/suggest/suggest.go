// Package suggest finds what a misspelt name was meant to be.
package suggest

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Near returns words for the end of a message, naming the closest of the known names; or "" if none is close.
func Near(name string, known iter.Seq[string]) string {
	best, least := "", min(len(name)/2, 2+len(name)/8)+1
	for _, candidate := range slices.Sorted(known) {
		d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
		if d == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(name))), slices.Sorted(slices.Values([]byte(candidate)))) {
			d = 1 // Two letters have swapped places.
		}
		if d < least && candidate != name {
			best, least = candidate, d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
