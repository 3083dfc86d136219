package reference

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func source(t testing.TB) (obj map[string]any) {
	require.NoError(t, yaml.Unmarshal([]byte(`
metadata: {name: db, labels: {app.kubernetes.io/name: pg}}
data: {password: aHVudGVyMg==}
status:
  host: db.internal
  port: 5432
  nothing: null
  ports: [{name: a, port: 1}, {name: b, port: 2}]`), &obj))
	return obj
}

func TestAPathSelectsOneValue(t *testing.T) {
	for path, want := range map[string]any{
		"status.host":                              "db.internal",
		".status.host":                             "db.internal",
		"$.status.host":                            "db.internal",
		"{$.status.host}":                          "db.internal",
		"{ .status.port }":                         int64(5432),
		"status.ports[-1].name":                    "b",
		`status.ports[?(@.name=="a")].port`:        int64(1),
		`metadata.labels.app\.kubernetes\.io/name`: "pg",
		"status.ports[0]":                          map[string]any{"name": "a", "port": int64(1)},
	} {
		p, err := ParsePath(path)
		require.NoError(t, err, path)
		got, err := p.Find(source(t))
		require.NoError(t, err, path)
		assert.Equal(t, want, got, path)
	}
}

func TestAPathThatMissesSaysHow(t *testing.T) {
	for path, want := range map[string]string{
		"status.absent":                     "no value",
		"status.nothing":                    "no value",
		"status.nothing.deeper":             "no value",
		"status.ports[7].name":              "no value",
		`status.ports[?(@.name=="z")].port`: "no value",
		"status.ports[*].name":              "matches 2 values",
		`data.password[?(@.a=="b")]`:        "another type",
	} {
		p, err := ParsePath(path)
		require.NoError(t, err, path)
		_, err = p.Find(source(t))
		require.ErrorContains(t, err, want, path)
		assert.NotContains(t, err.Error(), "aHVu", path)
	}
}

func TestAMalformedPathIsRefused(t *testing.T) {
	for _, path := range []string{"{}", "status[", "status.", "{.a}{.b}", "{.a} x", "a[0,1]", "..a..b", `a "b"`, "{range .a}{end}"} {
		_, err := ParsePath(path)
		assert.Error(t, err, path)
	}
}

func TestOnlyASecretsNamesAndLabelsArePublic(t *testing.T) {
	for path, secret := range map[string]bool{
		"metadata.name": false, "metadata.namespace": false, "metadata.uid": false, "metadata.labels.a": false,
		"metadata": true, "metadata.annotations.a": true, "metadata.*": true, "data.password": true, "..password": true,
	} {
		r, err := Compile(v1.Reference{Name: "x", Path: path}, true)
		require.NoError(t, err, path)
		assert.Equal(t, secret, r.Secret, path)
	}
}

func TestSubstitution(t *testing.T) {
	values := map[string]any{"n": int64(9007199254740993), "f": 1e21, "yes": true, "s": "!{n}", "list": []any{"a"}}
	for text, want := range map[string]any{
		"!{n}":             int64(9007199254740993),
		"!{list}":          []any{"a"},
		"!{n}:!{yes}":      "9007199254740993:true",
		"f=!{f}":           "f=1000000000000000000000",
		"!{s}":             "!{n}",
		"<!{s}>":           "<!{n}>",
		"!!{n}":            "!{n}",
		"if !{ a; }; !{b}": "if !{ a; }; !{b}",
	} {
		got, err := Substitute(map[string]any{"!{n}": []any{text}}, values)
		require.NoError(t, err, text)
		assert.Equal(t, map[string]any{"!{n}": []any{want}}, got, text)
	}

	_, err := Substitute(map[string]any{"a": map[string]any{"b": "x!{list}"}}, values)
	assert.ErrorContains(t, err, "a.b: !{list} is a list or a map")
}

func TestAnyTextSurvivesAsAValueAndWhenEscaped(t *testing.T) {
	pieces := []string{"!", "{", "}", "!{", "!{v}", "v", `"`, "\n", "$1", "007", "é"}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var text string
		for range rng.IntN(8) {
			text += pieces[rng.IntN(len(pieces))]
		}
		escaped := strings.ReplaceAll(text, "!{", "!!{")
		got, err := Substitute(map[string]any{"whole": "!{v}", "part": "<!{v}>", "escaped": escaped}, map[string]any{"v": text})
		require.NoError(t, err)
		require.Equal(t, map[string]any{"whole": text, "part": "<" + text + ">", "escaped": text}, got)
		require.Empty(t, Uses(map[string]any{"escaped": escaped}))
	}
}
