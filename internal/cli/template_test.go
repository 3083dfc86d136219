package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const templates = "../../examples/templates"

const faultyTemplate = `apiVersion: sheaf.dev/v1
kind: BundleTemplate
metadata: {name: webapp}
spec:
  api: {kind: WebApp}
  inputs:
    properties:
      image: {type: string}
  rollout: {onFailure: Rollback}
  bundle:
    resources:
    - name: web
      when: inputs.image
      spec:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: "!{inputs.imgae}"}
          spec:
            serviceAccountName: "!{inputs.image}"
            contaners: []
`

func TestValidateTypeChecksATemplateAndGivesEachLine(t *testing.T) {
	t.Parallel()
	r := run(t, faultyTemplate, "sheaf", "validate", "-f", "-")
	assert.Equal(t, 1, r.code)
	assert.Regexp(t, `^stdin:9: .*Halt Revert.*
stdin:13: .*not true or false
stdin:18: .*did you mean "image".*
stdin:21: .*did you mean "containers".*
stdin:20: spec.serviceAccountName: inputs.image can be the whole name of a service account.*
$`, r.stderr)
	assert.Contains(t, run(t, strings.Replace(faultyTemplate, "type: string", "type: string, dflt: a", 1), "sheaf", "validate", "-f", "-").stderr, "stdin:8: dflt")

	assert.Contains(t, run(t, "{apiVersion: apps.sheaf.dev/v1, kind: Webapp, metadata: {name: a}}", "sheaf", "validate", "-f", "-", "-f", templates).stderr, `did you mean "WebApp"?`)

	r = run(t, "{apiVersion: apps.sheaf.dev/v1, kind: WebApp, metadata: {name: a},\nspec: {replcas: 1}}", "sheaf", "validate", "-f", "-", "-f", templates, "-o", "json")
	assert.Equal(t, 1, r.code)
	assert.Regexp(t, `(?s)"valid": false.*"line": 2.*replicas.*spec.image: Required`, r.stdout)
}

func TestTheExampleTemplatesRenderAndDraw(t *testing.T) {
	t.Parallel()
	r := run(t, "", "sheaf", "validate", "-f", templates)
	assert.Empty(t, r.stderr)
	assert.Equal(t, 4, strings.Count(r.stdout, "is valid"))

	bundles := run(t, "", "sheaf", "render", "-f", templates).stdout
	assert.Equal(t, 2, strings.Count(run(t, bundles, "sheaf", "validate", "-f", "-").stdout, "is valid"))
	objects := run(t, "", "sheaf", "render", "--objects", "-f", templates+"/webapp.yaml", templates+"/blog.yaml").stdout
	assert.Equal(t, 3, strings.Count(objects, "\nkind: Deployment"))
	assert.Contains(t, run(t, "", "sheaf", "graph", "-f", templates+"/webapp.yaml").stdout, `n0 -->|"resources.db.status.host"| n1`)
	assert.Contains(t, run(t, "", "sheaf", "render", "-f", templates+"/blog.yaml").stderr, "needs its template")
}
