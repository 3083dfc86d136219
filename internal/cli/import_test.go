package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const definition = `apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: boards}
spec:
  schema:
    apiVersion: v1beta1
    kind: Boards
    shortNames: [bd]
    additionalPrinterColumns:
    - {name: State, type: string, jsonPath: .status.state}
    - {name: Lanes, type: integer, jsonPath: .status.lanes, priority: 1}
    types:
      Lane: {title: 'string | required=true', limit: 'integer | default=3 minimum=1 maximum=9'}
    spec:
      key: string | required=true description="Names the \"key\"."
      motto: string | default=Ship it now
      size: string | enum="s, m" default=s immutable=true
      lanes: '[]Lane | default=[{"title": "a b"}] maxItems=5'
      tags: map[string][]float
      public: {enabled: boolean | default=false}
    status:
      lanes: ${size(lanes)}
      where: {door: "${door.metadata.name}"}
  resources:
  - id: key
    externalRef: {apiVersion: v1, kind: Secret, metadata: {name: "${schema.spec.key}"}}
  - id: board
    readyWhen: ["${has(board.data)}", "${board.data.size != ''}"]
    template:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: "${schema.metadata.name}-board"}
      data:
        size: ${schema.spec.size}
        motto: ${schema.spec.motto}!${schema.kind}
        script: echo ${"${HOME}"} !{text}
        extra: '${schema.spec.public.enabled ? "yes" : omit()}'
  - id: lanes
    forEach: [{lane: "${schema.spec.lanes}"}]
    template:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: "lane-${lane.title.replace(' ', '-')}"}
      data: {limit: "${string(lane.limit) + board.data.size}"}
  - id: door
    includeWhen: ["${schema.spec.public.enabled}"]
    template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${board.metadata.name}-door"}}
  - id: sign
    template: {apiVersion: v1, kind: ConfigMap, metadata: {name: sign}, data: {door: "${door.metadata.name}"}}
`

func TestAnImportedDefinitionGivesItsObjects(t *testing.T) {
	t.Parallel()
	imported := run(t, definition, "sheaf", "import", "kro", "-f", "-")
	require.Zero(t, imported.code, imported.stderr)
	for _, want := range []string{"plural: boards", "version: v1beta1", "group: kro.run", "wide: true", `Names the "key".`, "maximum: 9", "rule: self == oldSelf", "type: number",
		`readyWhen: (has(self.data)) && (self.data.size != "")`, "# spec.schema.spec.key: as in kro", "# spec.schema.additionalPrinterColumns[0]"} {
		assert.Contains(t, imported.stdout, want)
	}
	assert.Contains(t, imported.stderr, "can choose any Secret")
	assert.Zero(t, run(t, imported.stdout, "sheaf", "validate", "-f", "-").code)

	render := func(spec string) string {
		r := run(t, imported.stdout+"---\n{apiVersion: kro.run/v1beta1, kind: Boards, metadata: {name: x}, spec: {key: k"+spec+"}}", "sheaf", "render", "--objects", "-f", "-")
		require.Zero(t, r.code, r.stderr)
		return r.stdout
	}
	private := render("")
	for _, want := range []string{"motto: Ship it now!Boards", "script: echo ${HOME} !{text}", "name: lane-a-b", "limit: 3s"} {
		assert.Contains(t, private, want)
	}
	assert.NotRegexp(t, "extra|door|sign", private)
	assert.Regexp(t, `(?s)extra: "yes".*name: x-board-door.*door: x-board-door`, render(", public: {enabled: true}"))
}

func TestWhatCannotBeImportedNamesItsPlace(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ from, to, want string }{
		{"${schema.spec.size}", "${random.seededString(3, 'a')}", "stdin:34: spec.resources[1].template.data.size: templates have no random values"},
		{"${schema.spec.size}", "${schema.metadata.uid}", "stdin:34: spec.resources[1].template.data.size: a template cannot read schema.metadata.uid"},
		{"${schema.spec.size}", "${schema.spec.sise}", `stdin:34: spec.resources[1].template.data.size: size: expression "inputs.sise"`},
		{"${schema.spec.size}", "${1 +}", "stdin:34: "},
		{`"${schema.spec.public.enabled}"]`, `"${board.data.size == 's'}"]`, "stdin:46: spec.resources[3].includeWhen: "},
		{"${board.metadata.name}-door", "${board.data.size}", "stdin:47: spec.resources[3].template.metadata.name: "},
		{`name: "${schema.spec.key}"`, "selector: {}", "stdin:26: spec.resources[0].externalRef.metadata.selector: "},
		{"shortNames: [bd]", "scope: Cluster", "stdin:8: spec.schema.scope: "},
		{"shortNames: [bd]", "shortName: [bd]", `stdin:8: Schema has no field "shortName"`},
		{"maxItems=5", "most=5", "stdin:18: spec.schema.spec.lanes: marker most"},
		{"default=3", "default=30", "spec.schema.spec.lanes"},
		{"[]Lane", "[]Lain", `there is no type "Lain"`},
		{"'string | required=true'", "Lane", "the type Lane contains itself"},
		{"lanes: ${size", "conditions: ${size", "stdin:22: spec.schema.status.conditions: "},
	} {
		require.Contains(t, definition, c.from)
		r := run(t, strings.Replace(definition, c.from, c.to, 1), "sheaf", "import", "kro", "-f", "-")
		assert.Equal(t, 1, r.code, c.to)
		assert.Empty(t, r.stdout, c.to)
		assert.Contains(t, r.stderr, c.want, c.to)
	}
}
