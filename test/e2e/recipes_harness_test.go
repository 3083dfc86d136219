package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "sheaf.dev/sheaf/test/kit"
)

// kitchen is a folder with a chart and its Recipe, both named app.
type kitchen struct {
	*world
	folder string
}

func newKitchen(t *testing.T, templates ...string) kitchen {
	t.Helper()
	t.Parallel()
	HelmPath(t)
	k := kitchen{running(t), filepath.Join(t.TempDir(), "a folder, with commas")}
	k.version("1.0.0")
	for i, text := range templates {
		k.file(filepath.Join("chart", "templates", string(rune('a'+i))+".yaml"), text)
	}
	return k
}

func (k kitchen) file(name, text string) string {
	k.T.Helper()
	path := filepath.Join(k.folder, name)
	require.NoError(k.T, os.MkdirAll(filepath.Dir(path), 0o750))
	require.NoError(k.T, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (k kitchen) version(number string) {
	k.file("chart/Chart.yaml", "{apiVersion: v2, name: demo, version: "+number+"}")
}

func (k kitchen) install(flags ...string) {
	k.T.Helper()
	k.helm(append([]string{"install", "app", filepath.Join(k.folder, "chart"), "--wait"}, flags...)...)
}

// recipe writes the Recipe, and returns its path. more are further lines of its spec.
func (k kitchen) recipe(values string, more ...string) string {
	text := "apiVersion: sheaf.dev/v1\nkind: Recipe\nmetadata: {name: app}\nspec:\n  helm: {chart: ./chart, values: {" + values + "}}\n  bundle: {adopt: true, history: {}}\n"
	for _, line := range more {
		text += "  " + line + "\n"
	}
	return k.file("recipe.yaml", text)
}

func (k kitchen) apply(values string, more ...string) CommandResult {
	k.T.Helper()
	r := k.Sheaf(0, "apply", "-f", k.recipe(values, more...))
	k.AwaitReady("app")
	return r
}

// assertSettled checks that the Recipe, as it stands, changes nothing.
func (k kitchen) assertSettled() {
	k.T.Helper()
	recipe, generation := filepath.Join(k.folder, "recipe.yaml"), k.Field("Bundle/app", ".metadata.generation")
	assert.Equal(k.T, "Bundle app unchanged\n", k.Sheaf(0, "apply", "-f", recipe).Stdout)
	assert.Equal(k.T, generation, k.Field("Bundle/app", ".metadata.generation"))
	assert.Empty(k.T, k.Sheaf(0, "diff", "-f", recipe).Stdout)
}

// created lists what the controller has created of some resources, in order.
func (k kitchen) created(resources ...string) []string {
	return k.Requests().On(resources...).Created().Names()
}

// advisedRules returns the lines of spec.resources that an error advises.
func advisedRules(stderr string) []string {
	return append([]string{"resources:"}, regexp.MustCompile(`- \{"match".*`).FindAllString(stderr, -1)...)
}

const appTemplate = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      containers: [{name: app, image: "app:{{ .Values.tag | default 1 }}", envFrom: [{configMapRef: {name: script}}, {secretRef: {name: login, optional: true}}]}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: script}, data: {run: "{{ .Values.script | default "a" }}"}}
`

// hookTemplate is a Job that reads the ConfigMap of appTemplate.
func hookTemplate(name, annotations string) string {
	return `
apiVersion: batch/v1
kind: Job
metadata:
  name: ` + name + `
  annotations: {` + annotations + `}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: c, image: "tool:1", envFrom: [{configMapRef: {name: script, optional: true}}]}]
`
}
