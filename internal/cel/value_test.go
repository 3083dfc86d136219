package cel

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func valueOf(t *testing.T, source string) (any, error) {
	program, err := Compile(source)
	require.NoError(t, err, source)
	value, _, err := program.Value(t.Context(), map[string]any{"big": int64(1<<53 + 1), "list": make([]any, 500), "text": strings.Repeat("a", 1<<20)})
	return value, err
}

func TestAResultBecomesJSONExactly(t *testing.T) {
	for source, want := range map[string]any{
		`self.big + 2`:                int64(1<<53 + 3),
		`1u`:                          int64(1),
		`0.5`:                         0.5,
		`b"text"`:                     "text",
		`null`:                        nil,
		`self.?absent`:                nil,
		`duration("1m")`:              "60s",
		`{"a": [true]}`:               map[string]any{"a": []any{true}},
		`quantity("1Ki").asInteger()`: int64(1024),
	} {
		got, err := valueOf(t, source)
		assert.NoError(t, err, source)
		assert.Equal(t, want, got, source)
	}
}

func TestWhatJSONCannotHoldOrCostsTooMuchIsAnError(t *testing.T) {
	for source, want := range map[string]string{
		`1.0 / 0.0`:                   "not finite",
		`b"\xff"`:                     "not text",
		`18446744073709551615u`:       "JSON cannot hold",
		`[quantity("1")]`:             "JSON cannot hold",
		`self.absent`:                 ErrMissing.Error(),
		`self.list.map(i, self.list)`: "more than the limit of 3 MiB",
		`self.list.all(i, self.list.all(j, self.list.all(k, true)))`: "cost limit",
	} {
		_, err := valueOf(t, source)
		assert.ErrorContains(t, err, want, source)
	}
}
