package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheExampleTemplatesPassTheirTests(t *testing.T) {
	t.Parallel()
	r := run(t, "", "sheaf", "test", "-f", templates)
	assert.Zero(t, r.code, r.stdout+r.stderr)
	assert.Regexp(t, `(?s)ok   tenant: .*ok   webapp: .* 0 failed`, r.stdout)
}

// testFolder holds the template WebApp, and a test with these cases.
func testFolder(t *testing.T, cases string) string {
	dir := t.TempDir()
	template, err := os.ReadFile(templates + "/webapp.yaml")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "webapp.yaml"), template, 0o600))
	test := "apiVersion: sheaf.dev/v1\nkind: TemplateTest\nmetadata: {name: t}\nspec:\n  template: webapp.yaml\n  cases:\n  - " + cases
	require.NoError(t, os.WriteFile(filepath.Join(dir, "test.yaml"), []byte(test), 0o600))
	return dir
}

func TestACaseThatFailsSaysWhy(t *testing.T) {
	t.Parallel()
	for cases, want := range map[string]string{
		`{inputs: {image: a}, expect: ["objects.web.spec.replicas == 3"]}`: "test.yaml:7: objects.web.spec.replicas == 3 is not true; objects.web.spec.replicas is 2",
		`{inputs: {image: a}, expect: ["objects.web.spec.replicas"]}`:      "is not true",
		`{inputs: {image: a}, expect: ["objects.route.kind == 'a'"]}`:      "no such key: route",
		`{inputs: {image: a}, expectError: image}`:                         "there is no error",
		`{inputs: {}, expectError: replicas}`:                              "spec.image: Required",
		`{inputs: {image: a, replcas: 1}}`:                                 `did you mean "replicas"`,
		`{inputs: {image: a}, metadata: {name: my.app}}`:                   "not a valid name for a Service",
		`{inputs: {image: a}, observed: {bd: {}}}`:                         `no resource "bd"`,
		`{inputs: {image: a}, expects: []}`:                                `did you mean "expect"`,
		`{inputs: {image: a}, golden: new.yaml}`:                           "--update",
		`{inputs: {image: a}, golden: ../new.yaml}`:                        "in the test's folder",
	} {
		r := run(t, "", "sheaf", "test", "-f", testFolder(t, cases))
		assert.Equal(t, 1, r.code, cases)
		assert.Contains(t, r.stdout+r.stderr, want, cases)
	}
	assert.Contains(t, run(t, "", "sheaf", "test", "-f", templates+"/blog.yaml").stderr, "there is no TemplateTest")
}

func TestUpdateWritesGoldenFilesAndNoOther(t *testing.T) {
	t.Parallel()
	dir := testFolder(t, "{inputs: {image: a}, golden: golden/a.yaml}")
	golden := filepath.Join(dir, "golden", "a.yaml")
	assert.Contains(t, run(t, "", "sheaf", "test", "-f", dir, "--update").stdout, "wrote "+golden)
	written, err := os.ReadFile(golden)
	require.NoError(t, err)

	require.NoError(t, os.WriteFile(golden, []byte("\uFEFF# saved on Windows\r\n"+strings.ReplaceAll(string(written), "\n", "\r\n")), 0o600))
	assert.Zero(t, run(t, "", "sheaf", "test", "-f", dir).code)
	require.NoError(t, os.WriteFile(golden, []byte(strings.Replace(string(written), "cpu: 100m", "cpu: 50m", 1)), 0o600))
	assert.Regexp(t, `- +cpu: 50m\n +\+ +cpu: 100m`, run(t, "", "sheaf", "test", "-f", dir).stdout)

	dir = testFolder(t, "{inputs: {image: a}, golden: webapp.yaml}")
	assert.Contains(t, run(t, "", "sheaf", "test", "-f", dir, "--update").stdout, "is not replaced")
	assert.Zero(t, run(t, "", "sheaf", "validate", "-f", dir).code)
}
