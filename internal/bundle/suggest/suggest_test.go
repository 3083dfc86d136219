package suggest_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/bundle/suggest"
)

func TestOnlyACloseNameIsSuggested(t *testing.T) {
	t.Parallel()
	known := slices.Values([]string{"web", "db", "readyWhen"})
	for name, want := range map[string]string{"wbe": "web", "readywhen": "readyWhen", "redyWhen": "readyWhen"} {
		assert.Equal(t, `; did you mean "`+want+`"?`, suggest.Near(name, known))
	}
	for _, name := range []string{"", "cache", "x"} {
		assert.Empty(t, suggest.Near(name, known), name)
	}
}
