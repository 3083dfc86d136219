package verdict

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestShortenKeepsBothEndsInWholeWordsAndCharacters(t *testing.T) {
	middle := strings.Repeat(" and so on", 20)
	for name, c := range map[string]struct{ message, want string }{
		"short":          {"it fits", "it fits"},
		"words":          {"the migration has failed twice" + middle + " apply a new spec or retry it", "the migration has failed … a new spec or retry it"},
		"one long word":  {"a " + strings.Repeat("x", 100) + " z", "a " + strings.Repeat("x", 25) + " … " + strings.Repeat("x", 25) + " z"},
		"two-byte runes": {strings.Repeat("é", 100), strings.Repeat("é", 13) + " … " + strings.Repeat("é", 13)},
	} {
		assert.Equal(t, c.want, Shorten(c.message, 60), name)
	}
}
