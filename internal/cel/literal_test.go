package cel

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALiteralGivesTheValueThatItWasMadeFrom(t *testing.T) {
	scope, err := NewScope(nil)
	require.NoError(t, err)
	for _, source := range []string{
		`"a\"b\\c\n\u2028é😀\x00"`, "-9223372036854775807 - 1", "1.0", "-2.5e-30", "3u", "true", "null", `b""`, `b"\x00\xff"`, `duration("90s")`, `timestamp("2000-01-01T00:00:00Z")`,
		"optional.none()", `optional.of([1, "a"])`, `{"b": {1: [], 2: {}}, "a": 0.5}`,
	} {
		e, err := scope.Compile(source)
		require.NoError(t, err, source)
		literal, _, err := e.Literal(t.Context(), map[string]any{})
		require.NoError(t, err, source)
		same, err := valueOf(t, "cel.bind(a, dyn("+literal.(string)+"), cel.bind(b, dyn("+source+"), a == b && type(a) == type(b)))")
		require.NoError(t, err, literal)
		assert.Equal(t, true, same, "%s is written as %s", source, literal)
	}
}

func TestRewriteLeavesTheVariablesOfMacros(t *testing.T) {
	for source, want := range map[string]string{
		"a.b + a['c']":                       `A.b + A["c"]`,
		"a.map(a, a.x) + [has(a.?y.z), 'a']": `A.map(a, a.x) + [has(A.?y.z), "a"]`,
		"cel.bind(a, a, a)":                  "cel.bind(a, A, a)",
		"x.map(i, a, a)":                     "x.map(i, A, A)",
		"x.all(k, a, a > k) ? (a - 1) * 2 : {?'k': a.`my-key`}": "(x.all(k, a, a > k)) ? ((A - 1) * 2) : {?\"k\": A.`my-key`}",
	} {
		got, err := Rewrite(source, func(t Term) (string, bool) { return "A", strings.Join(t.Path(), ".") == "a" })
		require.NoError(t, err, source)
		assert.Equal(t, want, got)
	}
}
