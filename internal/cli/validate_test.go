package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const faulty = `apiVersion: sheaf.dev/v1
kind: Bundle
metadata: {name: shop}
spec:
  comonLabels: {a: b}
  resources:
  - name: settings
    deletionPolicy: Retian
    spec:
      object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {port: 80}}
  - name: web
    readyWhen: "self.("
    references:
    - {resource: setings}
    - {name: host, resource: settings, path: data.host}
    spec:
      object:
        apiVersion: v1
        kind: Service
        metadata: {name: a}
        spec:
          externalName: "!{hots}"
          selectr: {}
  - name: other
    spec:
      object: {apiVersion: apps/v1, kind: Deploymnt, metadata: {name: a}}
  disruptionBudget: {maxUnavailable: -1}
`

func TestValidateReportsEveryFaultWithItsLineAndTheNearMatch(t *testing.T) {
	t.Parallel()
	r := run(t, faulty, "sheaf", "validate", "-f", "-")
	assert.Equal(t, 1, r.code)
	want := []string{
		`5: .*did you mean "commonLabels"`, `8: .*did you mean "Retain"`, `10: .*data.port must be a string`, `12: .*readyWhen`,
		`14: .*did you mean "settings"`, `22: .*did you mean "host"`, `23: .*did you mean "selector"`, `26: .*did you mean "Deployment"`,
		`27: .*maxUnavailable should be greater than or equal to 0`,
	}
	lines := strings.Split(strings.TrimSpace(r.stderr), "\n")
	require.Len(t, lines, len(want), r.stderr)
	for i, line := range lines {
		assert.Regexp(t, "^stdin:"+want[i], line)
	}
}

func TestValidateGoesOnPastABrokenFileInAFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, content := range map[string]string{"a.yaml": "a: [", "b.yml": faulty, "c.txt": "not read"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	r := run(t, "", "sheaf", "validate", "-f", dir)
	assert.Equal(t, 1, r.code)
	assert.Contains(t, r.stderr, "a.yaml:1: ")
	assert.Contains(t, r.stderr, "b.yml:5: ")
	assert.NotContains(t, r.stderr, "c.txt")
}

func TestTheExamplesAreValid(t *testing.T) {
	t.Parallel()
	r := run(t, "", "sheaf", "validate", "-f", "../../examples/webapp", "-f", "../../examples/chain", "-f", "../../examples/shop")
	assert.Zero(t, r.code, r.stderr)
	assert.Equal(t, 3, strings.Count(r.stdout, "is valid"))
}

func TestValidateNeverQuotesASecret(t *testing.T) {
	t.Parallel()
	r := run(t, `{apiVersion: sheaf.dev/v1, kind: Bundle, metadata: {name: a}, spec: {resources: [
  {name: a, spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: a}, data: {key: correct-horse}}}}]}}`, "sheaf", "validate", "-f", "-")
	assert.Contains(t, r.stderr, "data.key must be text in base64")
	assert.NotContains(t, r.stderr, "horse")
}

func TestOtherKindsBesideABundleArePassedOver(t *testing.T) {
	t.Parallel()
	clean, err := os.ReadFile(example)
	require.NoError(t, err)
	mixed := "{apiVersion: v1, kind: Namespace, metadata: {name: a}}\n---\n" + string(clean) +
		"---\n{apiVersion: trust.cert-manager.io/v1alpha1, kind: Bundle, metadata: {name: roots}}\n"
	for _, command := range []string{"validate", "graph"} {
		assert.Equal(t, run(t, "", "sheaf", command, "-f", example), run(t, mixed, "sheaf", command, "-f", "-"))
	}
}

// multiplying is 250 KB long, and would be 2.5 GB with its example in each place.
var multiplying = `{apiVersion: sheaf.dev/v1, kind: Bundle, metadata: {name: a}, spec: {resources: [
  {name: a, spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}},
  {name: b, references: [{name: v, resource: a, path: data.key, example: ` + strings.Repeat("x", 50_000) + `}],
   spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {key: "` + strings.Repeat("!{v}", 50_000) + `"}}}}]}}`

func TestValidateRefusesFilesThatWouldTakeGigabytes(t *testing.T) {
	t.Parallel()
	for text, limit := range map[string]string{multiplying: "MiB", "[" + strings.Repeat("1,", 4_000_000) + "1]": "values"} {
		r := run(t, text, "sheaf", "validate", "-f", "-")
		assert.Equal(t, 1, r.code)
		assert.Contains(t, r.stderr, limit)
	}
}

func TestValidateShowsACharacterThatCannotBeSeenAndNoValue(t *testing.T) {
	t.Parallel()
	for blank, shown := range map[string]string{"\t": `"\tpassword:"`, "\u00a0\u00a0": `"\u00a0\u00a0password:"`} {
		r := run(t, "apiVersion: v1\nkind: Secret\nstringData:\n"+blank+"password: hunter2\n  user: a\n", "sheaf", "validate", "-f", "-")
		assert.NotZero(t, r.code)
		assert.Contains(t, r.stdout+r.stderr, "line 4 starts with "+shown)
		assert.NotContains(t, r.stdout+r.stderr, "hunter2")
	}
}

func TestValidateKnowsTheLimitOfOutputs(t *testing.T) {
	t.Parallel()
	for size, tooLarge := range map[int]bool{31 << 10: false, 34 << 10: true} {
		r := run(t, `{apiVersion: sheaf.dev/v1, kind: Bundle, metadata: {name: app}, spec: {outputs: [{name: text, resource: a, path: data.text}],
  resources: [{name: a, spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {text: `+strings.Repeat("x", size)+`}}}}]}}`, "sheaf", "validate", "-f", "-")
		assert.Equal(t, tooLarge, r.code != 0, r.stdout+r.stderr)
		assert.Equal(t, tooLarge, strings.Contains(r.stdout+r.stderr, "the limit of 32 KiB"))
	}
}
