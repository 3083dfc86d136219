package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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

// templateOf has these inputs, and one object.
func templateOf(inputs, object string) string {
	return "{apiVersion: sheaf.dev/v1, kind: BundleTemplate, metadata: {name: v}, spec: {api: {kind: V}, inputs: {" + inputs + "},\nbundle: {resources: [{name: a, spec: {object: {" + object + "}}}]}}}"
}

func TestValidateNeedsNoInstance(t *testing.T) {
	t.Parallel()
	const (
		text       = "properties: {x: {type: string}}, required: [x]"
		configMap  = "apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: "
		autoscaler = "apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: "
	)
	for _, c := range []struct {
		inputs, object string
		code           int
		want           string
	}{
		{text, autoscaler + `{minReplicas: "!{inputs.x}"}`, 1, "spec.minReplicas must be a whole number"},
		{text, autoscaler + `{metrics: "a-!{inputs.x}"}`, 1, "spec.metrics must be a list"},
		{text, configMap + `{a: "!{inputs.x.size()}"}`, 1, "data.a must be a string"},
		{text, configMap + `{a: "${schema.spec.x}", b: "${HOME}"}`, 0, "warning: ${schema.spec.x} stays as it is"},
		{"properties: {x: {type: string}, z: {type: string}}", configMap + `{a: "!{inputs.x}", b: "!{inputs.z}"}`, 0, "may leave out spec.z"},
		{"properties: {x: {type: array, uniqueItems: true, items: {type: string}}}", configMap + "{}", 1, "uniqueItems"},
		{`x-kubernetes-validations: [{rule: "self.x =="}]`, configMap + "{}", 1, "compilation failed"},
		{"properties: {x: {type: string, default: A_}}", `apiVersion: v1, kind: Service, metadata: {name: "!{inputs.x}"}`, 1, "not a valid name for a Service"},
		{"properties: {x: {type: string}}", configMap + `{a: "!{has(inputs.x) ? inputs.x : ''}", b: "!{inputs.?x}"}`, 0, ""},
		{text, `apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {cpu: "!{inputs.x.size()}", memory: "!{inputs.x.size()}Mi"}}`, 0, ""},
	} {
		r := run(t, templateOf(c.inputs, c.object), "sheaf", "validate", "-f", "-")
		assert.Equal(t, c.code, r.code, "%s: %s", c.object, r.stderr)
		assert.Contains(t, r.stderr, c.want, c.object)
		assert.Equal(t, c.want == "", r.stderr == "", r.stderr)
	}
}

func TestValidateFindsBrokenRulesAndRecursionInATemplate(t *testing.T) {
	t.Parallel()
	const (
		first   = "{name: a, spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}}, "
		other   = "spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}}}"
		ownKind = `spec: {object: {apiVersion: apps.sheaf.dev/v1, kind: V, metadata: {name: "!{instance.metadata.name}`
	)
	for _, c := range []struct {
		resources string
		code      int
		want      string
	}{
		{first + `{name: b, references: [{name: r, resource: a, expression: "nonsense(("}], ` + other, 1, `references\[0\]\.expression: .*Syntax error`},
		{first + `{name: b, readyWhen: "self.data ==", ` + other, 1, `readyWhen: .*Syntax error`},
		{`{name: a, ` + ownKind + `a"}}}}, {name: b, ` + ownKind + `b"}}}}`, 1, `(?s)without end.*without end`},
		{`{name: a, when: "true", ` + ownKind + `a"}}}}, {name: b, when: "true", ` + ownKind + `b"}}}}`, 0, `(?s)(warning: it declares an instance of this same template.*){2}`},
		{`{name: a, adopt: true, ` + ownKind + `"}}}}`, 1, `without end`},
		{`{name: a, adopt: true, when: "true", ` + ownKind + `"}}}}`, 0, `warning: it declares an instance of this same template`},
	} {
		template := "{apiVersion: sheaf.dev/v1, kind: BundleTemplate, metadata: {name: v}, spec: {api: {kind: V}, bundle: {resources: [" + c.resources + "]}}}"
		r := run(t, template, "sheaf", "validate", "-f", "-")
		assert.Equal(t, c.code, r.code, "%s: %s", c.resources, r.stderr)
		assert.Regexp(t, c.want, r.stderr, c.resources)
	}
}

func TestValidateChecksCustomObjectsAndPaths(t *testing.T) {
	t.Parallel()
	const crds = "../../examples/webapp/crd.yaml"
	template, err := os.ReadFile(templates + "/webapp.yaml")
	require.NoError(t, err)
	assert.Empty(t, run(t, "", "sheaf", "validate", "-f", templates, "-f", example, "--crds", crds).stderr)
	for change, want := range map[[2]string]string{
		{"size: 10Gi", "sise: 10Gi"}:                           "Database has no field spec.sise",
		{"size: 10Gi", `size: "!{inputs.replicas}"`}:           "spec.size: Invalid value: spec.size must be of type string",
		{"db.status.host}/", "db.status.hots}/"}:               `Database has no field status.hots; did you mean "host"`,
		{"path: status.host", "path: spec.host"}:               "Database has no field spec.host",
		{"db.example.com/v1", "db.example.com/v2"}:             "serves only v1",
		{"size: 10Gi", `size: "!{string(inputs.replicas)}Gi"`}: "",
	} {
		changed := strings.Replace(string(template), change[0], change[1], 1)
		assert.Zero(t, run(t, changed, "sheaf", "validate", "-f", "-").code)
		r := run(t, changed, "sheaf", "validate", "-f", "-", "--crds", crds)
		assert.Contains(t, r.stderr, want)
		assert.Equal(t, want == "", r.code == 0, r.stderr)
	}
	parent := templateOf("", "apiVersion: apps.sheaf.dev/v1, kind: WebApp, metadata: {name: a}, spec: {replicas: 0}")
	assert.Regexp(t, `(?s)spec.image: Required|greater than or equal to 1`, run(t, parent, "sheaf", "validate", "-f", "-", "--crds", templates).stderr)
}
